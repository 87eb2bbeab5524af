"""How a rank's collectives share its one thread.

Each is a generator, which yields when it must wait, and is sent the descriptor that woke it.
"""

import select
import socket
import time
from collections.abc import Generator

from hbdlab.emulator.workloads.graph import Role

Waiting = Generator[None, int, None]
ALARM = -1
"""In place of a descriptor: a sleep has ended."""


class Waits:
    """What each role is waiting for."""

    def __init__(self, control: socket.socket) -> None:
        self._poller = select.poll()
        self._poller.register(control, select.POLLIN)
        self.role_of: dict[int, Role] = {}
        self._alarms: dict[Role, float] = {}

    def poll(self) -> list[tuple[int, int]]:
        """Until a descriptor is ready, or an alarm is due."""
        if not self._alarms:
            return self._poller.poll()
        return self._poller.poll(max(0.0, min(self._alarms.values()) - time.monotonic()) * 1e3)

    def due_alarms(self) -> list[Role]:
        return [role for role, at in self._alarms.items() if at <= time.monotonic()]

    def watch(self, role: Role, end: socket.socket, events: int, wanted: bool) -> None:
        descriptor = end.fileno()
        if wanted and descriptor not in self.role_of:
            self._poller.register(descriptor, events)
            self.role_of[descriptor] = role
        elif not wanted and descriptor in self.role_of:
            self._poller.unregister(descriptor)
            del self.role_of[descriptor]

    def forget(self, role: Role) -> None:
        self._alarms.pop(role, None)
        for descriptor in [descriptor for descriptor, owner in self.role_of.items() if owner == role]:
            self._poller.unregister(descriptor)
            del self.role_of[descriptor]

    def until_ready(self, role: Role, end: socket.socket, events: int) -> Waiting:
        self.watch(role, end, events, wanted=True)
        yield
        self.forget(role)

    def sleep(self, role: Role, seconds: float) -> Waiting:
        self._alarms[role] = time.monotonic() + seconds
        yield
        self.forget(role)
