"""How often a job's DP rings cross each link, kept up to date hop by hop.

While DP has the DCN to itself, that gives an all-reduce's time and its bytes on each link without a single flow.
"""

import math
from typing import NamedTuple

import numpy as np

from hbdlab.core.arrays import Floats, Ints
from hbdlab.emulator.flow.dcn import FluidDcn
from hbdlab.emulator.flow.dp_hops import DpHops, ring_factor
from hbdlab.emulator.flow.network import FluidNetwork
from hbdlab.emulator.flow.sharing import Paths, drain
from hbdlab.topologies.dcn.paths import NO_WAY

_ROUNDING = 1e-9


class _Link(NamedTuple):
    load: float
    """Its bytes, over the size of the all-reduce."""
    capacity: float


class _ShortSet(NamedTuple):
    """The one set that may lack some groups. Its rings send less than the others."""

    ways: Ints
    crossings: Ints
    factor: float
    hops: int
    hops_across_tors: int


class DpLoads:
    def __init__(self, hops: DpHops, network: FluidNetwork, dcn: FluidDcn) -> None:
        self._hops, self._network, self._dcn = hops, network, dcn
        self._ways = dcn.between_switches.stop - dcn.between_switches.start
        self._crossings = np.zeros(self._ways + 2)
        """Of each way, then of the one that leads nowhere, and last of ``NO_WAY``, which means nothing."""
        self._hops_across_tors = 0
        self._short: _ShortSet | None = None
        self._busiest: _Link | None = None
        self._rate_changes: int | None = None
        """The DCN's count when those two were worked out; None if the hops have changed since."""
        self._carried = np.zeros_like(self._crossings)
        self._counted = self._booked = self._counted_at_the_mark = 0
        """The sizes of the all-reduces so far, added up, and how much of that is in ``_carried``."""
        hops.listeners.append(self._hops_change)
        dcn.also_carried.append(self._book)

    def certain_s(self, size_bytes: int) -> float | None:
        """The time to send an all-reduce, by the two bounds of ``sharing.drain``. None if they do not meet."""
        self._hops.follow_the_routes()
        if self._rate_changes != self._dcn.rate_changes:
            self._rate_changes = self._dcn.rate_changes
            self._short = self._short_set()
            self._busiest = self._busiest_link()
        return self._busiest.load * size_bytes / self._busiest.capacity if self._busiest else None

    def count(self, size_bytes: int) -> tuple[float, float]:
        """One with a certain time is sent. Returns its bytes in all the hops, and in those across ToRs."""
        self._counted += size_bytes
        factor = ring_factor(self._hops.dp)
        sent, across = self._hops.count * factor, self._hops_across_tors * factor
        if short := self._short:
            sent += short.hops * (short.factor - factor)
            across += short.hops_across_tors * (short.factor - factor)
        return sent * size_bytes, across * size_bytes

    def count_a_part(self, size_bytes: int, seconds: float) -> tuple[float, float]:
        """The same for one that is given up after so many seconds. Each ring has come as far as its rate let it."""
        rings, dcn = self._hops.numbered_rings(), self._dcn
        count, port = rings.hops.size, self._network.capacity.item(dcn.from_gpu[0])
        capacity = self._network.capacity[dcn.between_switches]
        # Only a link that cannot carry all its rings at full rate matters, and one port stands for all of a ring's.
        is_limiting = np.append(self._crossings[: self._ways] * port > capacity, [False, False])
        own_ports = Paths(np.arange(count), np.arange(count))
        paths = Paths.joined([own_ports, rings.paths(is_limiting.take(rings.ways), first_link=count)])
        sizes, capacity = rings.bus_factors * size_bytes, np.append(np.full(count, port), capacity)
        sent = sizes - drain(paths, capacity, sizes, [count], seconds, math.inf, timed=True).left
        in_each_hop = sent.take(rings.of_row)
        for ways in rings.ways.T:
            np.add.at(self._carried, ways, in_each_hop)
        return float((sent * rings.hops).sum()), float(in_each_hop.sum())

    def mark(self) -> None:
        self._counted_at_the_mark = self._counted

    def repeat(self, copies: int) -> None:
        self._counted += copies * (self._counted - self._counted_at_the_mark)

    def _book(self) -> Floats:
        if size_bytes := self._counted - self._booked:
            factor = ring_factor(self._hops.dp)
            self._carried += self._crossings * (factor * size_bytes)
            if short := self._short:
                self._carried[short.ways] += short.crossings * ((short.factor - factor) * size_bytes)
            self._booked = self._counted
        return self._carried[: self._ways]

    def _hops_change(self, old: Ints, new: Ints) -> None:
        self._book()
        np.add.at(self._crossings, old.ravel(), -1.0)
        np.add.at(self._crossings, new.ravel(), 1.0)
        self._hops_across_tors += _across_tors(new) - _across_tors(old)
        self._rate_changes = None

    def _short_set(self) -> _ShortSet | None:
        for ranks, sets in self._hops.sets.items():
            if ranks < self._hops.dp:
                (nodes,) = sets.values()
                table = self._hops.ways_from(nodes)
                ways, crossings = np.unique(table[table != NO_WAY], return_counts=True)
                return _ShortSet(ways, crossings, ring_factor(ranks), table[..., 0].size, _across_tors(table))
        return None

    def _busiest_link(self) -> _Link | None:
        dcn, short = self._dcn, self._short
        crossings, capacity = self._crossings[: self._ways], self._network.capacity[dcn.between_switches]
        if not self._hops.sets or dcn.has_slow_ports or self._crossings[self._ways]:
            return None
        if dcn.rate_changes and not capacity.all():
            if crossings[capacity == 0].any():
                return None
            capacity = np.where(capacity > 0, capacity, np.inf)
        factor = ring_factor(max(self._hops.sets))
        port = _Link(factor, self._network.capacity.item(dcn.from_gpu[0]))
        # The latest end is that of a link's largest flow, if it had an equal share throughout.
        shares = crossings / capacity
        latest = max(shares.max() * factor, port.load / port.capacity)
        if short:
            shares[short.ways] += short.crossings * (short.factor / factor - 1) / capacity[short.ways]
        way = int(shares.argmax())
        load = crossings[way] * factor
        if short:
            load += short.crossings[short.ways == way].sum() * (short.factor - factor)
        busiest = max(_Link(float(load), float(capacity[way])), port, key=lambda link: link.load / link.capacity)
        return busiest if latest <= busiest.load / busiest.capacity * (1 + _ROUNDING) else None


def _across_tors(table: Ints) -> int:
    return int(np.count_nonzero(table[..., 0] != NO_WAY))
