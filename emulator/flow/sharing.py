"""Max-min fair sharing of links between flows. Pure; sizes are in bytes and rates in bytes a second."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np

from hbdlab.core.arrays import Flags, Floats, Ints

EXACT_FLOWS = 256
"""Up to this many flows, every finish hands its bandwidth on at once."""
SLACK = 0.005
"""With more flows, freed bandwidth may lie idle for this share of the time that has passed."""
WINDOW_BYTES = 4 << 20
"""The most that a flow has in flight: Linux's largest send buffer, by default."""
_SHORT_PATH = 64
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Paths:
    """Flow ``flow[i]`` crosses link ``link[i]``. A flow that crosses a link twice takes two shares of it."""

    flow: Ints
    link: Ints
    times: Floats | None = None
    """How often it crosses that link; None for once."""

    @classmethod
    def of(cls, paths: Sequence[Sequence[int]]) -> Paths:
        """From the links of each flow in turn."""
        flow = np.repeat(np.arange(len(paths)), [len(path) for path in paths])
        return cls(flow, np.fromiter(chain.from_iterable(paths), np.int64))

    @classmethod
    def joined(cls, parts: Sequence[Paths]) -> Paths:
        flow, link = np.concatenate([part.flow for part in parts]), np.concatenate([part.link for part in parts])
        if all(part.times is None for part in parts):
            return cls(flow, link)
        return cls(flow, link, np.concatenate([part.weighted(np.ones(part.flow.size)) for part in parts]))

    def only(self, flows: Flags) -> Paths:
        kept = flows[self.flow]
        return Paths(self.flow[kept], self.link[kept], None if self.times is None else self.times[kept])

    def weighted(self, amounts: Floats) -> Floats:
        """An amount for each crossing, as often as it is made."""
        return amounts if self.times is None else amounts * self.times

    def crossings(self, links: int) -> Floats:
        """How often each link is crossed."""
        return np.bincount(self.link, self.times, links).astype(np.float64, copy=False)

    def load(self, amounts: Floats, links: int) -> Floats:
        """For each link, the sum of its flows' ``amounts``."""
        return np.bincount(self.link, self.weighted(amounts[self.flow]), links).astype(np.float64, copy=False)


def fair_rates(paths: Paths, capacity: Floats, flows: int) -> Floats:
    """Water-filling. Each round fixes every link that is a bottleneck for all its flows, not just the tightest one."""
    rates = np.full(flows, np.inf)
    spare = capacity
    while paths.flow.size:
        offered = (spare / np.maximum(paths.crossings(spare.size), 1))[paths.link]
        least = np.full(flows, np.inf)
        np.minimum.at(least, paths.flow, offered)
        has_room = np.zeros(spare.size, bool)
        has_room[paths.link[least[paths.flow] < offered * (1 - _ROUNDING)]] = True
        fixed = np.zeros(flows, bool)
        fixed[paths.flow[~has_room[paths.link]]] = True
        rates[fixed] = least[fixed]
        if fixed[paths.flow].all():
            break
        spare = np.maximum(spare - paths.only(fixed).load(rates, spare.size), 0)
        paths = paths.only(~fixed)
    return rates


def queued_bytes(paths: Paths, capacity: Floats, left: Floats) -> Floats:
    """What waits at each link. A flow's bytes in flight wait, in equal parts, at the full links that it crosses.

    The flows themselves never feel these queues. They only say how late a small packet among them would be.
    """
    paths = paths.only(left > 0)
    load = paths.load(fair_rates(paths, capacity, left.size), capacity.size)
    at_a_full_link = paths.weighted((load >= capacity * (1 - 1e3 * _ROUNDING))[paths.link].astype(np.float64))
    full_links = np.bincount(paths.flow, at_a_full_link, left.size)
    part = np.minimum(left, WINDOW_BYTES) / np.maximum(full_links, 1)
    return np.bincount(paths.link, part[paths.flow] * at_a_full_link, capacity.size).astype(np.float64, copy=False)


class Drained(NamedTuple):
    seconds: float
    """Infinite if the flows wait on dead links for ever."""
    left: Floats
    ended_after: Floats
    """The seconds that each flow took; infinite if it has not ended. Only a ``timed`` drain is sure to know."""


def drain(
    paths: Paths, capacity: Floats, left: Floats, counts: list[int], seconds: float, slack: float, *, timed: bool
) -> Drained:
    """Run the flows for ``seconds``, or until all those of one owner have ended.

    The owners have ``counts`` of the flows, one after another, and each has bytes left.
    """
    if left.size == 1 and paths.link.size <= _SHORT_PATH:
        return _drain_one(paths, capacity, float(left[0]), seconds)
    elapsed, owners = 0.0, len(counts)
    firsts = np.cumsum([0, *counts[:-1]])
    ended_after = np.full(left.size, math.inf)
    while True:
        running = left > 0
        if not running.all():
            paths = paths.only(running)
        paths, capacity = _without_idle_links(paths, capacity)
        rest = _certain_end(paths, capacity, left) if owners == 1 and not timed else None
        if rest is not None and elapsed + rest <= seconds:
            return Drained(elapsed + rest, np.zeros_like(left), ended_after)
        rates = np.where(running, fair_rates(paths, capacity, left.size), 1.0)
        with np.errstate(divide="ignore"):
            needed = left / rates
        longest = np.maximum.reduceat(needed, firsts)
        stride = float(needed[running].min())
        if np.count_nonzero(running) > EXACT_FLOWS:
            stride = min(max(stride, slack * (elapsed + stride)), float(longest.min()))
        if min(stride, seconds) == math.inf:
            return Drained(math.inf, left, ended_after)
        out_of_time = stride >= seconds - elapsed
        stride = min(stride, seconds - elapsed)
        ended = needed <= stride * (1 + _ROUNDING)
        ended_after = np.where(ended & running, elapsed + needed, ended_after)
        left = np.where(ended, 0.0, left - np.where(ended, 0.0, rates) * stride)
        elapsed += stride
        if out_of_time or longest.min() <= stride * (1 + _ROUNDING):
            return Drained(elapsed, left, ended_after)


def _drain_one(paths: Paths, capacity: Floats, left: float, seconds: float) -> Drained:
    """One flow goes at the pace of its slowest link. Arrays would cost ten times as much as this arithmetic."""
    crossings: dict[int, float] = {}
    links = paths.link.tolist()
    for link, times in zip(links, [1.0] * len(links) if paths.times is None else paths.times.tolist(), strict=True):
        crossings[link] = crossings.get(link, 0.0) + times
    rate = min((capacity.item(link) / times for link, times in crossings.items()), default=math.inf)
    needed = left / rate if rate else math.inf
    if needed <= seconds * (1 + _ROUNDING) and rate:
        return Drained(min(needed, seconds), np.zeros(1), np.array([needed]))
    return Drained(seconds, np.array([left - rate * seconds if rate else left]), np.array([math.inf]))


def _certain_end(paths: Paths, capacity: Floats, left: Floats) -> float | None:
    """When the last flow ends, if that follows without playing out the ends of the others.

    No link is emptied sooner than its load allows, and no flow ever gets less than an equal share of its most crowded
    link. For flows of one size, as in a collective, those two bounds meet.
    """
    rate = capacity[paths.link]
    if not rate.all():
        return None
    earliest = float((paths.load(left, capacity.size)[paths.link] / rate).max(initial=0))
    latest = float((left[paths.flow] * paths.crossings(capacity.size)[paths.link] / rate).max(initial=0))
    return earliest if latest <= earliest * (1 + _ROUNDING) else None


def _without_idle_links(paths: Paths, capacity: Floats) -> tuple[Paths, Floats]:
    if 16 * paths.link.size < capacity.size:  # a few flows must not cost a pass over a whole data centre
        links, renumbered = np.unique(paths.link, return_inverse=True)
        return Paths(paths.flow, renumbered, paths.times), capacity[links]
    used = np.zeros(capacity.size, bool)
    used[paths.link] = True
    return Paths(paths.flow, (np.cumsum(used) - 1)[paths.link], paths.times), capacity[used]
