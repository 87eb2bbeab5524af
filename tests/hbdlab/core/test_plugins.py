import pytest

from hbdlab.core.errors import InputError
from hbdlab.core.plugins import load_function

SOURCE = "# café\ndef answer():\n    return 42\n"


@pytest.mark.parametrize(
    "reference",
    [
        "my work/a.py:answer",
        " ./my work/a.py : answer ",
        "my work/a.py::answer",
        "my work/a.py:answer()",
        '"my work/a.py":answer',
        r".\my work\a.py:answer",
        "~/my work/a.py:answer",
    ],
)
def test_a_reference_is_read_as_people_type_it(tmp_path, monkeypatch, reference):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    (tmp_path / "my work").mkdir()
    (tmp_path / "my work/a.py").write_bytes(SOURCE.encode())
    assert load_function(reference, tmp_path)() == 42


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_loads(tmp_path, encoding):
    (tmp_path / "a.py").write_text(SOURCE, encoding=encoding, newline="\r\n")
    assert load_function("a.py:answer", tmp_path)() == 42


@pytest.mark.parametrize(
    ("reference", "source", "message"),
    [
        ("a.py", "", "write it as my.py:function"),
        ("a:answer", "", "write it as my.py:function"),
        ("b.py:answer", "", "cannot read .*b.py"),
        ("a.py:anwser", SOURCE, "did you mean answer"),
        ("a.py:answer", "\ndef answer(:", "SyntaxError.*line 2"),
        ("a.py:answer", "\nimport no_such_library", "at line 2: ModuleNotFoundError"),
        ("a.py:answer", "import sys\ndef answer():\n    sys.exit(0)", "at line 3: SystemExit"),
    ],
)
def test_a_mistake_is_bad_input_that_names_its_place(tmp_path, reference, source, message):
    (tmp_path / "a.py").write_bytes(source.encode())
    with pytest.raises(InputError, match=message):
        load_function(reference, tmp_path)()


def test_what_it_prints_stays_off_standard_output(tmp_path, capsys):
    (tmp_path / "a.py").write_text("print('loading')\ndef answer():\n    print('called')\n    yield 1")
    assert load_function("a.py:answer", tmp_path)() == [1]
    assert tuple(capsys.readouterr()) == ("", "loading\ncalled\n")


def test_it_may_import_its_neighbours_and_is_run_again_once_edited(tmp_path):
    (tmp_path / "beside_the_plugin.py").write_text("BASE = 40")
    for more in (1, 2):
        (tmp_path / "a.py").write_text(f"from beside_the_plugin import BASE\ndef answer(): return BASE + {more}")
        assert load_function("a.py:answer", tmp_path)() == 40 + more
