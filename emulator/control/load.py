"""How much a controller has run, and waited to run, so that a busy machine is not taken for a slow controller.

Linux says so in /proc. Elsewhere every process looks idle and never kept waiting, which leaves plain wall time.
"""

import os
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

_MAX_STRETCH = 20
"""However busy the machine, a time limit is stretched by no more than this factor."""


class Load(NamedTuple):
    runnable: bool = False
    ran_s: float = 0.0
    waited_s: float = 0.0
    """Time spent ready to run without a core."""


class FairLimit:
    """A time limit that does not count what the controller, or this process, spent waiting for a core."""

    def __init__(self, seconds: float, pids: list[int]) -> None:
        self._seconds, self._pids = seconds, [*pids, os.getpid()]
        self._began = time.monotonic()
        self._waited_before: float | None = None

    def passed(self) -> bool:
        elapsed = time.monotonic() - self._began
        if self._waited_before is None and elapsed > min(0.1, self._seconds / 4):  # most waits end before this
            self._waited_before = self._waited()
        if elapsed < self._seconds:
            return False
        excused = max(0.0, self._waited() - (self._waited_before or 0.0))
        return elapsed >= min(self._seconds + excused, self._seconds * _MAX_STRETCH)

    def _waited(self) -> float:
        return load_of(self._pids).waited_s


def family_of(pid: int | None) -> list[int]:
    """A process and its descendants. It reads all of /proc, so keep the answer."""
    children: dict[int, list[int]] = {}
    with suppress(OSError):
        for name in filter(str.isdigit, os.listdir("/proc")):
            with suppress(OSError, IndexError):
                children.setdefault(int(_status(f"/proc/{name}")[1]), []).append(int(name))
    family = [pid] if pid else []
    for member in family:
        family += children.pop(member, [])
    return family


def load_of(pids: Iterable[int]) -> Load:
    """Summed over the threads of these processes."""
    runnable, ran, waited = False, 0, 0
    for pid in pids:
        with suppress(OSError):
            for thread in os.listdir(f"/proc/{pid}/task"):
                folder = f"/proc/{pid}/task/{thread}"
                with suppress(OSError, IndexError):  # it has ended, or this kernel does not say
                    runnable |= _status(folder)[0] in b"RD"
                    times = _read(f"{folder}/schedstat").split()
                    ran, waited = ran + int(times[0]), waited + int(times[1])
    return Load(runnable, ran / 1e9, waited / 1e9)


def _status(folder: str) -> list[bytes]:
    """The fields after the name, which may hold anything: the state, the parent, and so on."""
    return _read(f"{folder}/stat").rpartition(b")")[2].split()


def _read(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.read(4096)
