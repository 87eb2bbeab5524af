"""A fluid network: one-way links, and transfers whose flows share them max-min fairly."""

import heapq
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np
from numpy.typing import ArrayLike

from hbdlab.core.arrays import Flags, Floats, Ints
from hbdlab.emulator.flow.sharing import SLACK, WINDOW_BYTES, Paths, queued_bytes
from hbdlab.emulator.flow.tangle import Tangle, flows_of
from hbdlab.emulator.flow.transfers import FluidTransfer, TransferIndex

_ROUNDING = 1e-9


@dataclass
class _FluidLinks:
    capacity: Floats
    carried: Floats
    is_marked: bool = False
    carried_at_the_mark: Floats | None = None
    """None while it is the same. A copy of a data centre's counts costs more than most steps do."""

    def to_add_to(self) -> Floats:
        if self.is_marked and self.carried_at_the_mark is None:
            self.carried_at_the_mark = self.carried.copy()
        return self.carried


class FluidNetwork:
    """Flows are only played out when something depends on how far they have come, so time passes at no cost.

    A change concerns only the ``Tangle`` of transfers that share links with it. The others keep their rates and ends.
    """

    def __init__(self) -> None:
        self.now = 0.0
        self.speed = 1.0
        """What all its flows get of their fair rates. Call ``catch_up`` before changing it."""
        self._links = _FluidLinks(np.zeros(0), np.zeros(0))
        self._transfers = TransferIndex()
        self._tangle_of: dict[FluidTransfer, Tangle] = {}
        self._unsolved: dict[FluidTransfer, None] = {}
        """Those in no tangle. They have been played out until the last change."""
        self._ends: list[tuple[float, int, Tangle]] = []
        """A heap, which also holds tangles that have been undone."""
        self._order = count()
        self._changed_at = 0.0
        self._ended_unseen = False
        """Whether rounding ended a transfer while the next end was being sought. Then that end is now."""

    @property
    def idle(self) -> bool:
        return not self._transfers

    @property
    def transfers(self) -> Sequence[FluidTransfer]:
        return list(self._transfers)

    @property
    def carried(self) -> Floats:
        """Bytes on each link, up to the last start, end or change."""
        self._play(self._changed_at, [each for each, own in self._tangle_of.items() if own.since < self._changed_at])
        return self._links.to_add_to()

    @property
    def capacity(self) -> Floats:
        """Of each link, in bytes a second."""
        return self._links.capacity

    def branch(self, speed: float = 1.0) -> "FluidNetwork":
        """The same links for other flows, which do not meet these. All must ``catch_up`` before rates change."""
        branch = FluidNetwork()
        branch.now = branch._changed_at = self.now
        branch.speed, branch._links = speed, self._links
        return branch

    def hand_over(self, other: "FluidNetwork") -> None:
        """Its transfers go on in another branch, which has come to the same time."""
        self.catch_up()
        for transfer in self._transfers:
            other._add(transfer)
        self._transfers, self._unsolved = TransferIndex(), {}

    def add_links(self, rates_bps: ArrayLike) -> Ints:
        """The numbers of the new links."""
        self.catch_up()
        first = self.capacity.size
        self._links.capacity = np.append(self.capacity, np.asarray(rates_bps) / 8)
        self._links.carried = np.append(self._links.carried, np.zeros(self.capacity.size - first))
        return np.arange(first, self.capacity.size)

    def set_rates(self, links: Ints, rates_bps: ArrayLike) -> None:
        """Flows stall on a link whose rate is 0."""
        self.catch_up()
        self.capacity[links] = np.asarray(rates_bps) / 8

    def start(self, paths: Paths, sizes: ArrayLike, *, timed: bool = False) -> FluidTransfer:
        """Start one flow for each of ``sizes``, in bytes. Knowing when each ends takes longer than when all do."""
        amounts = np.array(sizes, np.float64)
        ended_at = np.where(amounts > 0, math.inf, self.now)
        transfer = FluidTransfer(paths, amounts, amounts, ended_at, timed, done=not np.count_nonzero(amounts))
        if not transfer.done:
            self._add(transfer)
        return transfer

    def started(self, since: float, paths: Paths, sizes: ArrayLike) -> FluidTransfer:
        """The same for flows that began a while ago, and have had the network to themselves."""
        assert self.idle
        transfer = self.start(paths, sizes)
        tangle = Tangle([transfer], since, self.capacity, self.speed)
        tangle.play_until(self.now, self._links.to_add_to())
        if transfer.done:
            self._remove(transfer)
        return transfer

    def reroute(self, transfer: FluidTransfer, paths: Paths) -> None:
        self._catch_up_with([transfer])
        transfer.paths = paths
        if transfer in self._transfers:
            self._transfers.rerouted(transfer)

    def cancel(self, transfer: FluidTransfer) -> None:
        # No time depends on how far a lone transfer had come, so a large one is not worth playing out finely.
        self._catch_up_with([transfer], slack=math.inf if len(self._transfers) == 1 else SLACK)
        if not transfer.done:
            self._remove(transfer)

    def cancel_flows(self, transfer: FluidTransfer, flows: Ints) -> None:
        """Their sizes become what they have sent, and the transfer's other flows go on."""
        self._catch_up_with([transfer])
        unsent = np.zeros_like(transfer.left)
        unsent[flows] = transfer.left[flows]
        transfer.sizes, transfer.left = transfer.sizes - unsent, transfer.left - unsent
        if not transfer.done and not transfer.left.any():
            transfer.done = True
            self._remove(transfer)

    def sent(self, transfer: FluidTransfer) -> Floats:
        """The bytes that each flow has sent by now."""
        if not transfer.done:
            self._catch_up_with([transfer])
        return transfer.sizes - transfer.left

    def mark(self) -> None:
        self._links.is_marked, self._links.carried_at_the_mark = True, None

    def repeat(self, copies: int) -> None:
        """Count what the links have carried since the mark so many times more."""
        if (before := self._links.carried_at_the_mark) is not None:
            self._links.carried += copies * (self._links.carried - before)

    def works(self, links: Ints) -> Flags:
        return self.capacity[links] > 0

    def queueing_s(self, links: Ints) -> Floats:
        """How long a small packet would wait now at each of these links, as ``queued_bytes`` models it."""
        self.catch_up()
        if self.idle:
            return np.zeros(links.size)
        paths, left = flows_of(self.transfers)
        return self._sending_s(queued_bytes(paths, self.capacity, left), links)

    def most_queueing_s(self, links: Ints) -> Floats:
        """A cheap bound on that, which holds until a transfer starts or a rate or a route changes."""
        if self.next_end() == math.inf:
            return np.zeros(links.size)
        paths, left = flows_of(self.transfers)
        return self._sending_s(paths.load(np.minimum(left, WINDOW_BYTES), self.capacity.size), links)

    def most_load(self) -> Floats:
        """The bytes a second on each link, if every flow went as fast as it could alone. It must not be idle."""
        paths, left = flows_of(self.transfers)
        alone = np.full(left.size, math.inf)
        np.minimum.at(alone, paths.flow, self.capacity[paths.link] / paths.weighted(np.ones(paths.link.size)))
        return paths.load(alone, self.capacity.size)

    def _sending_s(self, queued: Floats, links: Ints) -> Floats:
        seconds: Floats = np.divide(
            queued[links], self.capacity[links], out=np.zeros(links.size), where=self.works(links)
        )
        return seconds

    def next_end(self) -> float:
        """When the next transfer will be done if nothing changes; infinite if none will."""
        if self._unsolved:
            running = len(self._transfers)
            self._solve()
            self._ended_unseen |= len(self._transfers) < running
        if self._ended_unseen:
            return self.now
        ends = self._ends
        while ends and self._tangle_of.get(ends[0][2].transfers[0]) is not ends[0][2]:
            heapq.heappop(ends)
        return max(ends[0][0], self.now) if ends else math.inf

    def advance(self, until: float) -> None:
        """Let time pass, and mark the transfers that end by then as done."""
        while (ends := self.next_end()) <= until and ends < math.inf:
            self.now, self._ended_unseen = ends, False
            self._change_now()
        self.now = until

    def catch_up(self) -> None:
        """Play all the flows out until now."""
        self._catch_up_with(self.transfers)
        self._ends.clear()

    def _catch_up_with(self, transfers: Iterable[FluidTransfer], slack: float = SLACK) -> None:
        self._change_now()
        self._play(self.now, transfers, slack)

    def _change_now(self) -> None:
        if self._unsolved and self._changed_at < self.now:
            self._solve()
        # Those that only rounding keeps from ending now do so.
        latest = self.now + _ROUNDING * (self.now - self._changed_at)
        self._changed_at = self.now
        while self._ends and self._ends[0][0] <= latest:
            _, _, tangle = heapq.heappop(self._ends)
            if self._tangle_of.get(tangle.transfers[0]) is tangle:
                tangle.play_to_the_end(self._links.to_add_to())
                self._undo(tangle)

    def _play(self, until: float, transfers: Iterable[FluidTransfer], slack: float = SLACK) -> None:
        for transfer in transfers:
            if tangle := self._tangle_of.get(transfer):
                tangle.play_until(until, self._links.to_add_to(), slack)
                self._undo(tangle)

    def _add(self, transfer: FluidTransfer) -> None:
        self._change_now()
        self._transfers.add(transfer)
        self._unsolved[transfer] = None

    def _remove(self, transfer: FluidTransfer) -> None:
        self._transfers.remove(transfer)
        del self._unsolved[transfer]

    def _undo(self, tangle: Tangle) -> None:
        for transfer in tangle.transfers:
            del self._tangle_of[transfer]
            if transfer.done:
                self._transfers.remove(transfer)
            else:
                self._unsolved[transfer] = None

    def _solve(self) -> None:
        """Put each unsolved transfer in a tangle with those that it meets."""
        while self._unsolved:
            for transfer in list(self._unsolved):
                if transfer in self._unsolved:
                    self._tangle(self._transfers.meeting(transfer))

    def _tangle(self, transfers: list[FluidTransfer]) -> None:
        self._play(self._changed_at, transfers)
        if running := [transfer for transfer in transfers if not transfer.done]:
            tangle = Tangle(running, self._changed_at, self.capacity, self.speed)
            for transfer in running:
                del self._unsolved[transfer]
                self._tangle_of[transfer] = tangle
            if tangle.ends < math.inf:
                heapq.heappush(self._ends, (tangle.ends, next(self._order), tangle))
