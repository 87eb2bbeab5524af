"""A fluid network: one-way links, and transfers whose flows share them max-min fairly."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from hbdlab.core.arrays import Floats, Ints
from hbdlab.emulator.flow.sharing import SLACK, Paths, drain


@dataclass(eq=False)
class FluidTransfer:
    """Flows that start together. It is done when the last of them has ended."""

    paths: Paths
    sizes: Floats
    left: Floats
    """Up to date once the transfer is done or cancelled."""
    done: bool = False


class FluidNetwork:
    """Flows are only played out when something depends on how far they have come, so time passes at no cost."""

    def __init__(self) -> None:
        self.now = 0.0
        self.carried: Floats = np.zeros(0)
        """Bytes on each link, up to the last start, end or change."""
        self._capacity: Floats = np.zeros(0)
        self._transfers: list[FluidTransfer] = []
        self._played_until = 0.0
        self._outlook: tuple[float, Floats] | None = None
        """When the next transfer ends, and what every flow then has left."""

    @property
    def idle(self) -> bool:
        return not self._transfers

    def add_links(self, rates_bps: ArrayLike) -> Ints:
        """The numbers of the new links."""
        first = self._capacity.size
        self._capacity = np.append(self._capacity, np.asarray(rates_bps) / 8)
        self.carried = np.append(self.carried, np.zeros(self._capacity.size - first))
        return np.arange(first, self._capacity.size)

    def set_rates(self, links: Ints, rates_bps: ArrayLike) -> None:
        """Flows stall on a link whose rate is 0."""
        self._catch_up()
        self._capacity[links] = np.asarray(rates_bps) / 8

    def start(self, paths: Paths, sizes: ArrayLike) -> FluidTransfer:
        """Start one flow for each of ``sizes``, in bytes."""
        self._catch_up()
        amounts = np.array(sizes, np.float64)
        transfer = FluidTransfer(paths, amounts, amounts, done=not amounts.any())
        if not transfer.done:
            self._transfers.append(transfer)
        return transfer

    def reroute(self, transfer: FluidTransfer, paths: Paths) -> None:
        self._catch_up()
        transfer.paths = paths

    def cancel(self, transfer: FluidTransfer) -> None:
        # No time depends on how far a lone transfer had come, so a large one is not worth playing out finely.
        self._catch_up(slack=math.inf if self._transfers == [transfer] else SLACK)
        if not transfer.done:
            self._transfers.remove(transfer)

    def next_end(self) -> float:
        """When the next transfer will be done if nothing changes; infinite if none will."""
        if self.idle:
            return math.inf
        if self._outlook is None:
            seconds, left = self._drain(math.inf, SLACK)
            self._outlook = self._played_until + seconds, left
        return max(self._outlook[0], self.now)

    def advance(self, until: float) -> None:
        """Let time pass, and mark the transfers that end by then as done."""
        while self.next_end() <= until and self._outlook:
            self._played_until, left = self._outlook
            self._record(left)
        self.now = until

    def _catch_up(self, slack: float = SLACK) -> None:
        while self._transfers and self._played_until < self.now:
            running = len(self._transfers)
            seconds, left = self._drain(self.now - self._played_until, slack)
            self._record(left)
            self._played_until += seconds
            if len(self._transfers) == running:
                break
        self._played_until, self._outlook = self.now, None

    def _drain(self, seconds: float, slack: float) -> tuple[float, Floats]:
        counts = [transfer.left.size for transfer in self._transfers]
        paths, left = self._transfers[0].paths, np.concatenate([transfer.left for transfer in self._transfers])
        if len(counts) > 1:
            firsts = zip(self._transfers, np.cumsum([0, *counts[:-1]]), strict=True)
            paths = Paths.joined([Paths(each.paths.flow + first, each.paths.link) for each, first in firsts])
        return drain(paths, self._capacity, left, np.repeat(np.arange(len(counts)), counts), seconds, slack)

    def _record(self, left: Floats) -> None:
        for transfer in self._transfers:
            own, left = left[: transfer.left.size], left[transfer.left.size :]
            np.add.at(self.carried, transfer.paths.link, (transfer.left - own)[transfer.paths.flow])
            transfer.left, transfer.done = own, not own.any()
        self._transfers = [transfer for transfer in self._transfers if not transfer.done]
        self._outlook = None
