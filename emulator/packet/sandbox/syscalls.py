"""The Linux calls that Python 3.11 has no wrapper for, and a process's own settings."""

import ctypes
import os
import signal
from contextlib import suppress
from functools import cache

CLONE_NEWNS = 0x00020000
CLONE_NEWUSER = 0x10000000
CLONE_NEWPID = 0x20000000
CLONE_NEWNET = 0x40000000
MS_LOCKED_DOWN = 0x2 | 0x4 | 0x8  # nosuid, nodev, noexec
MS_BIND = 0x1000
MS_REC = 0x4000
MS_PRIVATE = 0x40000
_PR_SET_PDEATHSIG = 1
_PR_SET_NAME = 15
_PR_CAP_AMBIENT, _PR_CAP_AMBIENT_RAISE = 47, 2
_CAPABILITY_VERSION_3 = 0x20080522
_MOST_OPEN_FILES = 1 << 16


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)


def _call(name: str, *arguments: object) -> None:
    if getattr(_libc(), name)(*arguments) != 0:
        number = ctypes.get_errno()
        raise OSError(number, f"{name}: {os.strerror(number)}")


def unshare(flags: int) -> None:
    _call("unshare", flags)


def enter_network(descriptor: int) -> None:
    _call("setns", descriptor, CLONE_NEWNET)


def mount(source: str, target: str, kind: str = "", flags: int = 0) -> None:
    _call("mount", os.fsencode(source), os.fsencode(target), kind.encode(), ctypes.c_ulong(flags), None)


def die_with_parent() -> None:
    _call("prctl", _PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL), 0, 0, 0)


def hand_down_capabilities() -> None:
    """Make this process's capabilities ambient, so that the programs it runs have them without being root."""
    header, sets = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION_3, 0), (ctypes.c_uint32 * 6)()
    _call("capget", header, sets)
    sets[2], sets[5] = sets[1], sets[4]  # (effective, permitted, inheritable) for the low half, then the high
    _call("capset", header, sets)
    for number in range((sets[4] << 32 | sets[1]).bit_length()):
        _call("prctl", _PR_CAP_AMBIENT, *map(ctypes.c_ulong, (_PR_CAP_AMBIENT_RAISE, number, 0, 0)))


def set_policy(policy: int, pid: int = 0) -> None:
    """Choose a scheduling policy. Where a container forbids that, the lab is only slower."""
    with suppress(OSError):
        os.sched_setscheduler(pid, policy, os.sched_param(0))


def open_files_allowed() -> int:
    """How far a lab's processes raise their soft limit."""
    import resource

    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    return _MOST_OPEN_FILES if most == resource.RLIM_INFINITY else min(most, _MOST_OPEN_FILES)


def name_process(name: str) -> None:
    """What ps and top show."""
    _call("prctl", _PR_SET_NAME, name.encode()[:15], 0, 0, 0)
