"""One job's simulated time, which may lag behind the run's."""

import math
from collections.abc import Generator, Iterable
from types import coroutine

from hbdlab.emulator.extension import Task
from hbdlab.emulator.flow.clock import Clock
from hbdlab.emulator.flow.jobs.solo import SoloStep
from hbdlab.emulator.flow.transfers import FluidTransfer

_ROUNDING = 1e-14
"""A job that is woken for its last step must find that it fits."""


@coroutine
def _suspended() -> Generator[None, None, None]:
    yield


class JobClock(Clock):
    """It runs the job's coroutine. Its ``network`` is the job's own, or the run's while the job contends on that."""

    def __init__(self, main: Clock) -> None:
        super().__init__(main.network.branch())
        self._main = main
        self.solo: SoloStep | None = None
        self.contends = False
        self.network_speed = 1.0
        self.due = main.now
        """When the job next has something to do, but for the ends of its transfers on the run's network."""
        self._until = main.now
        self._work: Task | None = None
        self._sending: list[FluidTransfer] = []
        """Its transfers on the run's network."""
        self._coasting = self._catching_up = self._disturbed = self._must_look = False

    # For the job.

    async def pass_time(self, until: float) -> bool:
        self._until = until
        await _suspended()
        return True

    async def coast(self, seconds: float) -> None:
        """Fall behind by so many seconds, or until something is about to happen to the job."""
        if self._repeats and not self._catching_up:
            self._coasting = True
            await self.pass_time(self.now + seconds)
            self._coasting = False

    def mark(self) -> None:
        self._disturbed = False
        if self._shares and not self.contends:
            self.network, self._sending = self._main.network.branch(self.network_speed), []

    def undisturbed_s(self) -> float:
        return self._main.now * (1 + _ROUNDING) - self.now if self._repeats else 0.0

    def repeat(self, copies: int, seconds: float) -> None:
        if self.solo:
            self.network.carried[self.solo.links] += copies * self.solo.carried
        self.network.advance(min(self.now + seconds, self._main.now))

    # For the run.

    def start(self, work: Task) -> None:
        self._work = work

    def stop(self) -> None:
        work, self._work, self.due = self._work, None, math.inf
        if work and not work.cr_running:  # type: ignore[attr-defined]
            work.close()

    @staticmethod
    def those_due(clocks: Iterable["JobClock"], now: float) -> list["JobClock"]:
        return [clock for clock in clocks if clock.due <= now or (clock._sending and clock._has_sent)]

    def run(self) -> None:
        """Do all that the job has to do by now."""
        if self._must_look or self._has_sent:
            self._until, self._must_look = min(self._until, self._main.now), False
        self._run_until_now()

    def catch_up(self) -> None:
        """Come to the present, where something is about to change. The job looks at that when it is next ``run``."""
        if self._coasting:
            self._until = min(self._until, self._main.now)
        if not self._must_look:
            self._catching_up = True
            self._run_until_now()
            self._catching_up = False
        self.network.catch_up()
        self._disturbed = self._must_look = True
        self.due = self._main.now

    def contend(self) -> None:
        """From now on its flows meet the others'. Call ``catch_up`` first."""
        self.contends = True
        if not self._shares:
            self._sending = list(self.network.transfers)
            self.network.hand_over(self._main.network)
            self.network = self._main.network

    def set_speed(self, speed: float) -> None:
        """Of its own network. Call ``catch_up`` first."""
        self.network_speed = speed
        if not self._shares:
            self.network.speed = speed

    @property
    def _has_sent(self) -> bool:
        return any(transfer.done for transfer in self._sending)

    @property
    def _shares(self) -> bool:
        return self.network is self._main.network

    @property
    def _repeats(self) -> bool:
        return not self._disturbed and not self._shares and self.network.idle

    def _next(self) -> float:
        return self._until if self._shares else min(self._until, self.network.next_end())

    def _run_until_now(self) -> None:
        now = self._main.now
        while self._work and (due := self._next()) <= now:
            self._advance(due)
            self._resume(self._work)
        if self._work:
            self._advance(now)
            self.due = self._next()

    def _advance(self, time: float) -> None:
        if not self._shares and not self._coasting:
            self.network.advance(max(time, self.now))

    def _resume(self, work: Task) -> None:
        others = set(self._main.network.transfers).difference(self._sending) if self._shares else None
        try:
            work.send(None)
        except StopIteration:
            self._work = None
        if others is not None:
            self._sending = [transfer for transfer in self._main.network.transfers if transfer not in others]
