"""A command's first second goes on imports, so each leaves out the large ones that it can do without."""

import subprocess
import sys

import pytest

LISTING_ITS_MODULES = """
import atexit, sys
from hbdlab.cli import main
atexit.register(lambda: print(*sys.modules))
{}
"""
STOPPED_AT_THE_FIGURES = """
import os
from hbdlab.commands import run_output
run_output.print_result = lambda *_: print(*sys.modules, flush=True) or os._exit(0)
main()
"""


def imported(folder, program, *arguments):
    command = [sys.executable, "-Pc", LISTING_ITS_MODULES.format(program), *arguments]
    return set(subprocess.check_output(command, cwd=folder, text=True).split())


def test_a_flow_run_reaches_its_figures_without_plots_packets_or_other_commands(tmp_path):
    modules = imported(tmp_path, STOPPED_AT_THE_FIGURES, "run", "failover", "--engine", "flow")
    assert "hbdlab.emulator.flow.simulation" in modules
    unwanted = {
        "matplotlib",
        "scipy",
        "networkx",
        "asyncio",
        "os_ken",
        "hbdlab.emulator.packet",
        "hbdlab.commands.study",
    }
    assert not modules & unwanted


@pytest.mark.skipif(sys.platform != "linux", reason="the packet engine needs Linux")
def test_the_launcher_of_a_packet_run_leaves_numpy_and_mininet_to_the_sandbox(tmp_path):
    modules = imported(tmp_path, "import hbdlab.commands.run_output, hbdlab.emulator.packet.outside")
    assert "hbdlab.experiments.scenario" in modules
    assert not modules & {"numpy", "mininet", "hbdlab.emulator.flow"}
