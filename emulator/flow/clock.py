"""Simulated time: the fluid network, and an agenda of things that will happen."""

import heapq
import math
from collections.abc import Callable, Coroutine, Generator
from functools import partial
from itertools import count
from types import coroutine
from typing import Any

from hbdlab.emulator.extension import Task
from hbdlab.emulator.flow.network import FluidNetwork


@coroutine
def _suspended_until(time: float) -> Generator[float, None, None]:
    yield time


def run_to_end(work: Coroutine[Any, Any, object]) -> None:
    """Run a coroutine that moves the clock itself, and so is never suspended."""
    try:
        work.send(None)
    except StopIteration:
        return
    raise RuntimeError("only a task may sleep on the simulated clock")


class Clock:
    def __init__(self, network: FluidNetwork | None = None) -> None:
        self.network = network or FluidNetwork()
        self.started_at: float | None = 0.0
        self._acted_since_the_mark = False
        self.watchers: list[Callable[[], None]] = []
        """Called whenever time has moved on."""
        self.lookouts: list[Callable[[], None]] = []
        """Called before it moves on, when all the transfers of this moment have begun. They may add actions."""
        self._agenda: list[tuple[float, int, Callable[[], None]]] = []
        self._order = count()

    @property
    def now(self) -> float:
        return self.network.now

    @property
    def next_action(self) -> float:
        return self._agenda[0][0] if self._agenda else math.inf

    def at(self, time: float, action: Callable[[], None]) -> None:
        """Actions of the same moment run in the order in which they were added."""
        heapq.heappush(self._agenda, (max(time, self.now), next(self._order), action))

    def wait(self, until: float = math.inf) -> bool:
        """Go to the next action, the next end of a transfer or ``until``. False if none of them will ever come.

        Work that ends at the very moment of an action ends first.
        """
        for look in self.lookouts:
            look()
        until = min(until, self.network.next_end())
        if self.next_action < until:
            self.network.advance(self.next_action)
            while self.next_action <= self.now:
                self._acted_since_the_mark = True
                heapq.heappop(self._agenda)[2]()
        elif until < math.inf:
            self.network.advance(until)
        else:
            return False
        for watch in self.watchers:
            watch()
        return True

    async def pass_time(self, until: float) -> bool:
        """For a job. One that is alone moves the clock itself."""
        return self.wait(until)

    # These three are those of the job's ``Engine``.

    def mark(self) -> None:
        self._acted_since_the_mark = False
        self.network.mark()

    def undisturbed_s(self) -> float:
        return 0.0 if self._acted_since_the_mark or not self.network.idle else self.next_action - self.now

    def repeat(self, copies: int, seconds: float) -> None:
        self.network.repeat(copies)
        self.network.advance(min(self.now + seconds, self.next_action))

    def run_out(self) -> None:
        """Until nothing is left to happen."""
        while self.wait():
            pass

    def start_task(self, task: Task) -> None:
        """It runs at once, up to its first sleep."""
        try:
            wakes_at = task.send(None)
        except StopIteration:
            return
        self.at(wakes_at, partial(self.start_task, task))

    async def sleep_until(self, time: float) -> None:
        await _suspended_until(time)
