"""Transfers that can slow one another, and so are played out together."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from hbdlab.core.arrays import Floats
from hbdlab.emulator.flow.sharing import SLACK, Drained, Paths, drain
from hbdlab.emulator.flow.transfers import FluidTransfer


def flows_of(transfers: Sequence[FluidTransfer]) -> tuple[Paths, Floats]:
    """Those of all these transfers, and what each has left."""
    if len(transfers) == 1:
        return transfers[0].paths, transfers[0].left
    firsts = np.cumsum([0, *(transfer.left.size for transfer in transfers[:-1])])
    paths = Paths.joined([transfer.paths for transfer in transfers])
    offsets = np.repeat(firsts, [transfer.paths.flow.size for transfer in transfers])
    return replace(paths, flow=paths.flow + offsets), np.concatenate([transfer.left for transfer in transfers])


class Tangle:
    """It holds until one of its transfers ends or changes, or a new one meets them."""

    def __init__(self, transfers: list[FluidTransfer], now: float, capacity: Floats, speed: float) -> None:
        self.transfers, self._capacity, self._speed = transfers, capacity, speed
        self.since = now
        self._paths, self._left = flows_of(transfers)

    @cached_property
    def ends(self) -> float:
        """When its first transfer does. Ask before playing it."""
        self._outlook = self._drain(math.inf, SLACK)
        return self.since + self._outlook.seconds

    def play_to_the_end(self, carried: Floats) -> None:
        self._record(self._outlook, carried)

    def play_until(self, time: float, carried: Floats, slack: float = SLACK) -> None:
        """It is of no use after this. Rounding may end a transfer that was about to."""
        running = self.transfers
        if self.since < time:
            self._record(self._drain(time - self.since, slack), carried)
            running = [transfer for transfer in running if not transfer.done]
        if 0 < len(running) < len(self.transfers):
            Tangle(running, self.since, self._capacity, self._speed).play_until(time, carried, slack)

    def _drain(self, seconds: float, slack: float) -> Drained:
        counts = [transfer.left.size for transfer in self.transfers]
        timed = any(transfer.timed for transfer in self.transfers)
        drained = drain(self._paths, self._capacity, self._left, counts, seconds * self._speed, slack, timed=timed)
        return Drained(drained.seconds / self._speed, drained.left, drained.ended_after)

    def _record(self, drained: Drained, carried: Floats) -> None:
        paths = self._paths
        np.add.at(carried, paths.link, paths.weighted((self._left - drained.left)[paths.flow]))
        first = 0
        for transfer in self.transfers:
            own = slice(first, first + transfer.left.size)
            first = own.stop
            transfer.left = drained.left[own]
            transfer.done = not np.count_nonzero(transfer.left)
            if transfer.timed:
                ended_at = self.since + drained.ended_after[own] / self._speed
                transfer.ended_at = np.minimum(transfer.ended_at, ended_at)
        self.since += drained.seconds
