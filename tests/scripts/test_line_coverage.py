"""scripts/line_coverage, on a small project of its own."""

import subprocess
import sys
from pathlib import Path

import coverage
import pytest

MEASURE = Path(__file__).parents[2] / "scripts/line_coverage/measure.py"
EVERY_KIND = '''\
"""The docstring."""

from __future__ import annotations

import functools


@functools.cache
@functools.wraps(
    abs,
)
def sign(number):
    if number > 0:
        return 1
    elif number < 0:
        return -1
    else:
        return 0


class Box:
    """Its docstring."""

    __private = [
        sign(each) for each in (-2, 0)
    ]


assert (__doc__, Box.__doc__) == ("The docstring.", "Its docstring.")
for item in ("a", (1, 2)):
    try:
        number = int(item[0])
    except ValueError:
        continue
    finally:
        last = item
    match item:
        case (1, second):
            break
        case _:
            last = None
else:
    last = None
'''
KILLED = """\
import os, signal
if not os.fork():
    os.closerange(3, 1024)
    os.kill(os.getpid(), signal.SIGKILL)
    print("never")
os.wait()
os._exit(3)
"""


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "a project"
    (folder / "real").mkdir(parents=True)
    (folder / "link").symlink_to("real")
    (folder / "pyproject.toml").write_text('[tool.coverage.run]\nsource_dirs = ["real"]')
    for name, text in {"every_kind": EVERY_KIND, "killed": KILLED, "broken_import": "import broken"}.items():
        (folder / "real" / f"{name}.py").write_text(text)
    return folder


def python(project, *arguments):
    return subprocess.run([sys.executable, *arguments], cwd=project, capture_output=True, text=True)


def measure(project, module):
    return python(project, MEASURE, sys.executable, "-m", module)


def missed(project):
    data = coverage.Coverage(project / ".coverage", config_file=False)
    data.load()
    return {Path(file).stem: data.analysis2(file)[3] for file in data.get_data().measured_files()}


def test_it_misses_the_lines_that_coverage_run_misses(project):
    assert python(project, "-m", "coverage", "run", "-m", "real.every_kind").returncode == 0
    expected = missed(project)["every_kind"]
    (project / ".coverage").unlink()
    assert measure(project, "real.every_kind").returncode == 0
    assert missed(project)["every_kind"] == expected == [14, 40, 41, 43]


def test_a_killed_fork_counts_an_unused_file_does_not_and_runs_add_up(project):
    assert measure(project, "link.killed").returncode == 3
    measure(project, "real.every_kind")
    assert missed(project) == {"killed": [5], "every_kind": [14, 40, 41, 43], "broken_import": [1]}


def test_a_traceback_is_as_it_would_be(project):
    (project / "broken.py").write_text("def")
    plain = python(project, "-m", "real.broken_import").stderr
    assert "SyntaxError" in plain
    assert measure(project, "real.broken_import").stderr == plain
