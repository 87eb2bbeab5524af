"""How the collectives of many ranks share a worker's one thread.

Each is a generator, which yields when it must wait, and is sent the descriptor that woke it.
"""

import select
import socket
import time
from collections.abc import Callable, Generator

Waiting = Generator[None, int, None]
_ALARM = -1
"""Stands in for a descriptor when a sleep ends."""


class Poller:
    def __init__(self) -> None:
        self.epoll = select.epoll()
        self.waiters: dict[int, Waiter] = {}
        """By descriptor."""
        self.alarms: dict[Waiter, float] = {}

    def turn(self) -> list[int]:
        """Wait, and let each collective that can go on do so. Returns the other descriptors that are ready."""
        timeout_s = max(0.0, min(self.alarms.values()) - time.monotonic()) if self.alarms else None
        waiters, others = self.waiters, []
        # One collective may close a descriptor and another open the same number, so the owners are looked up first.
        for waiter, descriptor in [(waiters.get(ready), ready) for ready, _ in self.epoll.poll(timeout_s)]:
            if waiter is None:
                others.append(descriptor)
            elif descriptor in waiter.watched:
                waiter.wake(descriptor)
        for waiter in [waiter for waiter, ends in self.alarms.items() if ends <= time.monotonic()]:
            del self.alarms[waiter]
            waiter.wake(_ALARM)
        return others


class Waiter:
    """One collective of one rank, and what it waits for."""

    def __init__(self, poller: Poller, work: Callable[["Waiter"], Waiting]) -> None:
        self._poller = poller
        self.watched: dict[int, int] = {}
        """The events, by descriptor."""
        self._work = work(self)
        self.ended = next(self._work, "ended") == "ended"

    def wake(self, descriptor: int) -> None:
        try:
            self._work.send(descriptor)
        except StopIteration:
            self.ended = True

    def cancel(self) -> None:
        self.forget()
        self._work.close()

    def pause(self) -> None:
        """Nothing wakes it until ``resume``."""
        self._poller.alarms.pop(self, None)
        for descriptor in self.watched:
            self._poller.epoll.unregister(descriptor)

    def resume(self) -> None:
        for descriptor, events in self.watched.items():
            self._poller.epoll.register(descriptor, events)
        if not self.watched and not self.ended:  # it was asleep
            self._poller.alarms[self] = time.monotonic()

    def watch(self, descriptor: int, events: int) -> None:
        self._poller.epoll.register(descriptor, events)
        self._poller.waiters[descriptor] = self
        self.watched[descriptor] = events

    def unwatch(self, descriptor: int) -> None:
        self._poller.epoll.unregister(descriptor)
        del self._poller.waiters[descriptor], self.watched[descriptor]

    def forget(self) -> None:
        self._poller.alarms.pop(self, None)
        for descriptor in list(self.watched):
            self.unwatch(descriptor)

    def until_ready(self, end: socket.socket, events: int) -> Waiting:
        self.watch(end.fileno(), events)
        yield
        self.forget()

    def sleep(self, seconds: float) -> Waiting:
        self._poller.alarms[self] = time.monotonic() + seconds
        yield
