"""How a rank's collectives share its one thread.

Each is a generator, which yields when it must wait, and is sent the descriptor that woke it.
"""

import select
import socket
import time
from collections.abc import Generator
from itertools import count

from hbdlab.emulator.workloads.graph import Role

Waiting = Generator[None, int, None]


class Waits:
    """What each role is waiting for."""

    def __init__(self, control: socket.socket) -> None:
        self._poller = select.poll()
        self._poller.register(control, select.POLLIN)
        self.poll = self._poller.poll
        self.role_of: dict[int, Role] = {}
        self.alarms: dict[int, float] = {}
        """When each sleep ends. A sleep is known by a negative number, which stands in for a descriptor."""
        self._sleeps = count(-1, -1)

    def poll_with_alarms(self) -> list[tuple[int, int]]:
        """The descriptors that are ready, and the sleeps that have ended."""
        ready = self.poll(max(0.0, min(self.alarms.values()) - time.monotonic()) * 1e3)
        return ready + [(sleep, 0) for sleep, ends in self.alarms.items() if ends <= time.monotonic()]

    def watch(self, role: Role, end: socket.socket, events: int, wanted: bool) -> None:
        descriptor = end.fileno()
        if wanted and descriptor not in self.role_of:
            self._poller.register(descriptor, events)
            self.role_of[descriptor] = role
        elif not wanted and descriptor in self.role_of:
            self._poller.unregister(descriptor)
            del self.role_of[descriptor]

    def forget(self, role: Role) -> None:
        for descriptor in [descriptor for descriptor, owner in self.role_of.items() if owner == role]:
            del self.role_of[descriptor]
            if self.alarms.pop(descriptor, None) is None:
                self._poller.unregister(descriptor)

    def until_ready(self, role: Role, end: socket.socket, events: int) -> Waiting:
        self.watch(role, end, events, wanted=True)
        yield
        self.forget(role)

    def sleep(self, role: Role, seconds: float) -> Waiting:
        sleep = next(self._sleeps)
        self.role_of[sleep], self.alarms[sleep] = role, time.monotonic() + seconds
        yield
        self.forget(role)
