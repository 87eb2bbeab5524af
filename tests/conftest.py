import gc
import os
import re
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import settings

from hbdlab.core.garbage import collect_garbage_rarely

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("seeded")
collect_garbage_rarely()

WITHOUT_PLOTS = """
import sys, types
from hbdlab.cli import main
sys.modules["hbdlab.experiments.report.plots"] = types.SimpleNamespace(pictures=lambda _: {}, warm_up=lambda: None)
main()
"""


def pytest_configure(config):
    # Linux shares the processors evenly between sessions. So a test of many processes cannot crowd out another, and
    # a shell's ranks, which run at idle priority, give way only to their own lab.
    if hasattr(config, "workerinput") and hasattr(os, "setsid"):
        os.setsid()


def pytest_collection_finish():
    gc.freeze()  # The tests and all that they import stay to the end, so no collection need visit them.


@pytest.fixture(scope="session")
def blank_pictures():
    """Within ``with blank_pictures():`` a plot is built and saved as an empty file. Its pixels are most of its cost."""
    return lambda: mock.patch("matplotlib.figure.Figure.savefig")


@pytest.fixture
def cli(tmp_path):
    """Run the real program in an empty folder: cli("run", "failover", status=0) gives the finished process.

    With ``plots=False`` a run leaves out its two plots, which are two thirds of the time of a short one.
    """

    def run(*arguments, status=0, plots=True, **options):
        program = ["-m", "hbdlab"] if plots else ["-c", WITHOUT_PLOTS]
        command = [sys.executable, "-P", *program, *map(str, arguments)]
        done = subprocess.run(command, **{"cwd": tmp_path, "capture_output": True, "text": True, **options})
        if isinstance(done.stderr, str):  # how many lines tell of a long wait depends on the machine
            done.stderr = re.sub(r"(?m)^\d+:\d\d:\d\d .*\n", "", done.stderr)
        assert done.returncode == status, done.stdout + done.stderr
        if status in (2, 3):
            assert "Traceback" not in done.stderr
        return done

    return run


@pytest.fixture(scope="session")
def public_trace():
    if "HBDLAB_TEST_TRACE" not in os.environ:
        pytest.skip("the public fault trace is not part of the project; name your copy in HBDLAB_TEST_TRACE")
    return Path(os.environ["HBDLAB_TEST_TRACE"]).resolve()
