"""How the parties of a staged workload share the links.

A step has thousands of exchanges among a few dozen parties, so the same few of them meet again and again. While the
job has the DCN to itself, the rates for each such meeting are worked out once, and only on the links that can limit it.
"""

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import Protocol

import numpy as np

from hbdlab.core.arrays import Floats, Ints
from hbdlab.emulator.flow.clock import Clock
from hbdlab.emulator.flow.network import FluidNetwork
from hbdlab.emulator.flow.party_paths import PartyPath
from hbdlab.emulator.flow.sharing import Paths, fair_rates
from hbdlab.emulator.flow.transfers import FluidTransfer
from hbdlab.emulator.job.seating import Party

_ROUNDING = 1e-9
_MOST_MEETINGS = 1 << 16


class PartyLinks(Protocol):
    """A party has one transfer at a time. Sizes are those of one hop."""

    def take(self, paths: Mapping[Party, PartyPath]) -> None:
        """The routes or the rates have changed. Transfers under way go on with the new ones."""

    def start(self, party: Party, size: float) -> None: ...

    def cancel(self, party: Party) -> float:
        """Returns what was left to send."""

    def next_end(self) -> float:
        """When a transfer will end, unless the fluid network knows that."""

    def take_the_ended(self) -> list[Party]: ...

    def book(self) -> None:
        """Bring the network's count of bytes on each link up to date."""


class AmongOthers:
    """Transfers of the fluid network, where they meet all other traffic."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._paths: dict[Party, Paths] = {}
        self._transfers: dict[Party, FluidTransfer] = {}

    def take(self, paths: Mapping[Party, PartyPath]) -> None:
        self._paths = {party: Paths(np.zeros_like(path.links), path.links, path.times) for party, path in paths.items()}
        for party, transfer in self._transfers.items():
            self._clock.network.reroute(transfer, self._paths[party])

    def start(self, party: Party, size: float) -> None:
        self._transfers[party] = self._clock.network.start(self._paths[party], [size])

    def cancel(self, party: Party) -> float:
        transfer = self._transfers.pop(party)
        self._clock.network.cancel(transfer)
        return float(transfer.left[0])

    def next_end(self) -> float:
        return math.inf

    def take_the_ended(self) -> list[Party]:
        ended = [party for party, transfer in self._transfers.items() if transfer.done]
        for party in ended:
            del self._transfers[party]
        return ended

    def book(self) -> None:
        pass


class ByThemselves:
    """The same sharing, for a job that meets no other traffic."""

    def __init__(self, network: FluidNetwork) -> None:
        self._network = network
        self._paths: Mapping[Party, PartyPath] = {}
        self._left: dict[Party, float] = {}
        self._rates: Mapping[Party, float] = {}
        self._ends: dict[Party, float] | None = None
        """None if the rates are out of date."""
        self._next_end = math.inf
        self._since = network.now
        self._unbooked: dict[Party, float] = defaultdict(float)
        self._known: dict[frozenset[Party], Mapping[Party, float]] = {}

    def take(self, paths: Mapping[Party, PartyPath]) -> None:
        self.book()
        self._paths, self._known = paths, {}
        self._numbers = {party: number for number, party in enumerate(paths)}
        self._limits, self._capacity = _limiting_links(list(paths.values()), self._network.capacity)

    def start(self, party: Party, size: float) -> None:
        self._catch_up()
        self._left[party] = size

    def cancel(self, party: Party) -> float:
        self._catch_up()
        return self._left.pop(party)

    def next_end(self) -> float:
        if self._ends is None:
            rates = self._rates = self._rates_of(frozenset(self._left))
            self._ends = {
                party: self._since + left / rates[party] if rates[party] else math.inf
                for party, left in self._left.items()
            }
            self._next_end = min(self._ends.values(), default=math.inf)
        return self._next_end

    def take_the_ended(self) -> list[Party]:
        now = self._network.now
        if self.next_end() > now or not self._ends:
            return []
        ended = [party for party, ends in self._ends.items() if ends <= now]
        self._catch_up()
        for party in ended:
            self._unbooked[party] += self._left.pop(party)
        return ended

    def book(self) -> None:
        self._catch_up()
        for party, sent in self._unbooked.items():
            self._network.carried[self._paths[party].links] += sent * self._paths[party].times
        self._unbooked.clear()

    def _catch_up(self) -> None:
        if seconds := self._network.now - self._since:
            for party, left in self._left.items():
                sent = min(left, self._rates[party] * seconds)
                self._left[party] = left - sent
                self._unbooked[party] += sent
        self._since, self._ends = self._network.now, None

    def _rates_of(self, parties: frozenset[Party]) -> Mapping[Party, float]:
        if not parties:
            return {}
        if parties not in self._known:
            if len(self._known) == _MOST_MEETINGS:
                self._known.clear()
            sending = np.zeros(len(self._numbers), bool)
            sending[[self._numbers[party] for party in parties]] = True
            rates = fair_rates(self._limits.only(sending), self._capacity, sending.size)
            self._known[parties] = {party: float(rates[self._numbers[party]]) for party in parties}
        return self._known[parties]


def _limiting_links(paths: list[PartyPath], capacity: Floats) -> tuple[Paths, Floats]:
    """A much smaller network that gives the same rates.

    Each party gets one link of its own, with the rate that it has alone. Of the real links, only those are kept that
    could not carry all their parties at those rates, and of those that are alike, one.
    """
    count = len(paths)
    alone = np.array([(capacity[path.links] / path.times).min(initial=math.inf) for path in paths])
    every = Paths.joined([Paths(np.full(path.links.size, at), path.links, path.times) for at, path in enumerate(paths)])
    times = every.weighted(np.ones(every.link.size))
    contended = np.flatnonzero(every.load(alone, capacity.size) > capacity * (1 + _ROUNDING))
    kept = _one_of_each(contended, every, capacity)
    renumbered = np.full(capacity.size, -1)
    renumbered[kept] = count + np.arange(kept.size)
    crossings = renumbered[every.link] >= 0
    own = Paths(np.arange(count), np.arange(count))
    shared = Paths(every.flow[crossings], renumbered[every.link[crossings]], times[crossings])
    return Paths.joined([own, shared]), np.append(alone, capacity[kept])


def _one_of_each(links: Ints, every: Paths, capacity: Floats) -> Ints:
    """Links are alike if the same parties cross them equally often, at the same rate. A random sum tells them apart."""
    marks = np.random.default_rng(0).random(int(every.flow.max(initial=0)) + 1)
    _, firsts = np.unique(every.load(marks, capacity.size)[links] + 1j * capacity[links], return_index=True)
    return links[firsts]
