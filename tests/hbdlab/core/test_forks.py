"""Each case is a program of its own, because pytest's workers have threads that a copy would lack."""

import os
import signal
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only there does a command copy itself")
IMPORTS = """
import multiprocessing, os, signal, time
from hbdlab.core.errors import HbdlabError, InputError
from hbdlab.core.forks import prepared_meanwhile, side_by_side
"""


def printed(program):
    """The output ends only when every copy has."""
    return subprocess.check_output([sys.executable, "-Pc", IMPORTS + program], text=True, timeout=60).strip()


def test_calls_run_at_once_and_answer_in_their_own_order():
    program = """
third_has_begun = multiprocessing.Event()
calls = [lambda: third_has_begun.wait() and "first", lambda: "second", lambda: third_has_begun.set() or "third"]
print(*side_by_side(calls, 2))
"""
    assert printed(program) == "first second third"


@pytest.mark.parametrize(
    ("trouble", "said"),
    [("raise InputError('too many')", "2 too many"), ("os.kill(os.getpid(), 9)", "3 one of this command's processes")],
)
def test_trouble_in_one_call_is_raised_and_ends_the_others(trouble, said):
    program = f"""
def fail():
    {trouble}
try:
    list(side_by_side([signal.pause, fail], 2))
except HbdlabError as error:
    print(error.exit_status, error)
"""
    assert printed(program).startswith(said)


def test_a_prepared_call_survives_ctrl_c_and_a_preparation_that_fails():
    program = """
done = []
def prepare():
    signal.raise_signal(signal.SIGINT)
    done.append("there")
    raise ValueError
with prepared_meanwhile(prepare, lambda: done, 2) as call:
    print(call(), done)
"""
    assert printed(program) == "['there'] []"


def test_no_copy_outlives_a_process_that_is_killed():
    program = """
def wait():
    os.write(1, b"waiting\\n")
    signal.pause()
with prepared_meanwhile(time.time, lambda: list(side_by_side([wait, wait], 2)), 2) as call:
    call()
"""
    with subprocess.Popen([sys.executable, "-Pc", IMPORTS + program], stdout=subprocess.PIPE) as process:
        assert [process.stdout.readline() for _ in range(2)] == [b"waiting\n"] * 2
        os.kill(process.pid, signal.SIGKILL)
        assert process.communicate(timeout=30)[0] == b""
