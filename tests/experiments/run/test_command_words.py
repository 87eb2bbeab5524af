import shlex
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hbdlab import InputError
from hbdlab.experiments.run import engines
from hbdlab.experiments.run.command_words import split_command


@pytest.mark.parametrize(
    ("command", "words"),
    [
        (r'"C:\Program Files\ctl.exe" --port {port}', [r"C:\Program Files\ctl.exe", "--port", "{port}"]),
        (r"'C:\Program Files\ctl.exe' {port}", [r"C:\Program Files\ctl.exe", "{port}"]),
        (r"  .\ctl.exe   \\server\share\a#1.cfg ", [r".\ctl.exe", r"\\server\share\a#1.cfg"]),
        (r"""ctl --in="C:\my files\" --out='D:\a b'""", ["ctl", "--in=C:\\my files\\", r"--out=D:\a b"]),
        (r"C:\Users\O'Neil\ctl.exe C:\Users\O'Neil\a", [r"C:\Users\O'Neil\ctl.exe", r"C:\Users\O'Neil\a"]),
        (r'''"C:\Pat O'Neil\py.exe" -c "print('a b')"''', [r"C:\Pat O'Neil\py.exe", "-c", "print('a b')"]),
        ('ctl "" last', ["ctl", "", "last"]),
    ],
)
def test_on_windows_a_word_loses_its_quotes_and_keeps_its_backslashes(command, words):
    assert split_command(command, windows=True) == words


@given(st.lists(st.text("a \\'\"=#", max_size=6), max_size=4), st.booleans())
def test_the_command_that_a_check_prints_for_its_replay_splits_into_the_same_words(words, windows):
    assert split_command(shlex.join(words), windows=windows) == words


@pytest.mark.parametrize("windows", [False, True])
@pytest.mark.parametrize("command", ['"my ctl {port}', "ctl 'a b", 'ctl --name=a"b'])
def test_an_open_quote_is_bad_input(command, windows):
    with pytest.raises(InputError, match="controller command: no closing quotation; close the quote"):
        split_command(command, windows=windows)


@pytest.mark.parametrize(("system", "argument"), [("nt", r"logs\today"), ("posix", "logstoday")])
def test_a_program_in_a_folder_with_a_space_is_found(tmp_path, monkeypatch, system, argument):
    program = tmp_path / "Program Files/ctl"
    program.parent.mkdir()
    program.touch(0o755)
    monkeypatch.setattr(engines, "os", SimpleNamespace(name=system))
    assert engines.controller_spec(None, "os-ken", rf'"{program}" logs\today').command == (str(program), argument)
