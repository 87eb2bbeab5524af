import pytest

from hbdlab.core.errors import ExperimentError, MachineError
from hbdlab.emulator.packet.sandbox.tools import run_tool


def test_a_tool_that_is_killed_is_not_taken_for_one_that_the_kernel_refused():
    with pytest.raises(MachineError, match=r"sh failed in the lab \(exit status 2\)"):
        run_tool(None, ["sh", "-c", "exit 2"])
    with pytest.raises(ExperimentError, match="sh in the lab was killed by signal 9"):
        run_tool(None, ["sh", "-c", "kill -9 $$"])
