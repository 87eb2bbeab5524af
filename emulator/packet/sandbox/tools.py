"""Running ip, tc and the like in a network namespace of the lab."""

import os
import signal
import subprocess
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from hbdlab.core.errors import ExperimentError, MachineError
from hbdlab.emulator.packet.sandbox.namespaces import inside

_Item = TypeVar("_Item")


def in_parallel(work: Callable[[_Item], Any], items: Iterable[_Item]) -> None:
    with ThreadPoolExecutor(2 * len(os.sched_getaffinity(0))) as pool:
        list(pool.map(work, items))


def run_tool(network: str | None, command: list[str], lines: list[str] | None = None) -> str:
    """Run a program in a network namespace; with ``lines``, ``ip`` or ``tc`` on all of them at once."""
    batch = [] if lines is None else ["-batch", "-"]
    text = "".join(f"{line}\n" for line in lines or ())
    with inside(network):
        done = subprocess.run([*command, *batch], input=text, capture_output=True, text=True, check=False)
    if done.returncode == -signal.SIGKILL:  # callers take a MachineError for something that the kernel refuses
        cure = "check that the machine has memory to spare"
        raise ExperimentError(f"{command[0]} in {network or 'the lab'} was killed by signal 9; {cure}")
    if done.returncode:
        cause = " ".join(done.stderr.split()) or f"exit status {done.returncode}"
        number = cause.rpartition("Command failed -:")[2]
        line = f" on '{lines[int(number) - 1]}'" if lines and number.isdecimal() else ""
        raise MachineError(f"{command[0]} failed in {network or 'the lab'}{line} ({cause}); run hbdlab doctor")
    return done.stdout
