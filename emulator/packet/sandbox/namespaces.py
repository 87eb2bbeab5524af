"""The sandbox's walls, and the network namespaces inside it."""

import os
import select
import signal
import socket
import struct
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import NoReturn

from hbdlab.emulator.packet.sandbox import syscalls
from hbdlab.emulator.packet.sandbox.syscalls import (
    CLONE_NEWNET,
    CLONE_NEWNS,
    CLONE_NEWPID,
    CLONE_NEWUSER,
    MS_BIND,
    MS_LOCKED_DOWN,
    MS_REC,
)

WIND_UP = signal.SIGUSR1
"""Passed on to the process inside, which it ends unless that has a handler."""

_OWN_NETWORK = "/proc/thread-self/ns/net"
_NAMED = Path("/run/netns")
_FRESH_PROC = "/run/proc"
_CALLS_A_MOUNT = 64
_sysctl_calls = count()
_SIOCSIFFLAGS = 0x8914
_ORDINARY = 1000


def isolate(*, as_user: bool = False) -> None:
    """Carry on inside new network, mount and PID namespaces, and a user namespace when not root.

    The calling process, which must have one thread, stays outside and exits with the status of the process that
    returns from this call. When it or its parent dies, by any signal, so does everything inside. SIGTERM makes it end
    the sandbox and wait until that is empty. Raises OSError where namespaces are not allowed.

    In a user namespace one is root, or with ``as_user`` an ordinary user who has root's capabilities there. That is
    for programs such as tcpdump: as root it changes to a user of its own, and the namespace has only one.
    """
    parent = os.getppid()
    _unshare(as_user)
    syscalls.die_with_parent()
    if os.getppid() != parent:
        os._exit(1)
    # PID 1 cannot see its parent's id, so a pipe tells whether the parent died before the signal was set.
    orphaned, alive = os.pipe()
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    if init := os.fork():
        signal.signal(signal.SIGTERM, lambda *_: os.kill(init, signal.SIGKILL))
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGTERM})
        _wait_for(init, "hbd-sandbox")
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGTERM})
    syscalls.die_with_parent()
    os.close(alive)
    watch = select.poll()
    watch.register(orphaned)
    if watch.poll(0):
        os._exit(1)
    os.close(orphaned)
    _private_mounts()
    _loopback_up()
    if worker := os.fork():
        _wait_for(worker, "hbd-init")


def _unshare(as_user: bool) -> None:
    walls, uid, gid = CLONE_NEWNET | CLONE_NEWNS | CLONE_NEWPID, os.geteuid(), os.getegid()
    if uid == 0:
        with suppress(PermissionError):  # root in a container may still have user namespaces
            syscalls.unshare(walls)
            return
    syscalls.unshare(walls | CLONE_NEWUSER)
    user, group = (uid or _ORDINARY, gid or _ORDINARY) if as_user else (0, 0)
    for name, text in (("setgroups", "deny"), ("uid_map", f"{user} {uid} 1"), ("gid_map", f"{group} {gid} 1")):
        Path("/proc/self", name).write_text(text)
    if as_user:
        syscalls.hand_down_capabilities()


def _wait_for(child: int, name: str) -> NoReturn:
    """Reap whatever ends, and exit as ``child`` did."""
    syscalls.name_process(name)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(WIND_UP, lambda *_: os.kill(child, WIND_UP))
    while (ended := os.wait())[0] != child:
        pass
    status = os.waitstatus_to_exitcode(ended[1])
    os._exit(status if status >= 0 else 128 - status)


def _private_mounts() -> None:
    syscalls.mount("none", "/", flags=MS_REC | syscalls.MS_PRIVATE)
    syscalls.mount("proc", "/proc", "proc", MS_LOCKED_DOWN)
    with suppress(OSError):  # only Open vSwitch and people read it, and some containers forbid it
        syscalls.mount("sysfs", "/sys", "sysfs", MS_LOCKED_DOWN)
    # A new /run hides the machine's own daemons, such as its Open vSwitch. Users' files may lie in these two.
    kept = {path: os.open(path, os.O_PATH) for path in ("/run/user", "/run/media") if os.path.isdir(path)}
    syscalls.mount("tmpfs", "/run", "tmpfs")
    for path, descriptor in kept.items():
        os.mkdir(path)
        syscalls.mount(f"/proc/self/fd/{descriptor}", path, flags=MS_BIND | MS_REC)
        os.close(descriptor)
    _NAMED.mkdir()
    os.mkdir(_FRESH_PROC)


def _loopback_up() -> None:
    import fcntl

    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as handle:
        fcntl.ioctl(handle, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", 1))


def set_sysctls(settings: Mapping[str, object]) -> None:
    """Write net.* settings of the current network namespace. A key that ends in ? may be absent from the kernel."""
    # One mount of /proc compares a name with its twin in every namespace that it has seen, which takes quadratic time.
    if next(_sysctl_calls) % _CALLS_A_MOUNT == 0:
        syscalls.mount("proc", _FRESH_PROC, "proc", MS_LOCKED_DOWN)
    for key, value in settings.items():
        try:
            with open(f"{_FRESH_PROC}/sys/net/{key.rstrip('?')}", "wb", buffering=0) as setting:
                setting.write(str(value).encode())
        except OSError:
            if not key.endswith("?"):
                raise


@contextmanager
def _coming_back() -> Iterator[None]:
    home = os.open(_OWN_NETWORK, os.O_RDONLY)
    try:
        yield
    finally:
        syscalls.enter_network(home)
        os.close(home)


def create_network(name: str, sysctls: Mapping[str, object]) -> None:
    """A new network namespace that ``ip netns`` knows by name. No process has to hold it."""
    with _coming_back():
        syscalls.unshare(CLONE_NEWNET)
        (_NAMED / name).touch()
        syscalls.mount(_OWN_NETWORK, str(_NAMED / name), flags=MS_BIND)
        set_sysctls(sysctls)
        _loopback_up()


@contextmanager
def network_descriptor(name: str | None) -> Iterator[int]:
    """An open descriptor of a named network namespace; None is this thread's own."""
    descriptor = os.open(_OWN_NETWORK if name is None else f"{_NAMED}/{name}", os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def inside(name: str | None) -> Iterator[None]:
    """Move this thread into a network namespace. Sockets and processes made there stay there."""
    with _coming_back(), network_descriptor(name) as descriptor:
        syscalls.enter_network(descriptor)
        yield
