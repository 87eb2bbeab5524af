"""Sweep the ToRs from left to right, placing a block of groups side by side at each step.

The ring is folded into lanes, so that the nodes in one column share a ToR. A block has one group in each lane, and
costs a DP hop across ToRs for each column that it uses without filling. Leaving a healthy node idle buys alignment:

    lane 0   A A x A A | B B B B        x  faulty       .  idle
    lane 1   a a . a a | b b b b        A  a group, whose DP partner is a

The idle nodes that the job can afford are a budget. A beam search spends it at a price that rises when the sweep
spends faster than an even pace, and never takes a step after which the rest of the job would not fit.

Each step has two choices: which lanes take part and from which column (``_line_ups``), and how far the block may
reach (``_ends``). The further it reaches, the more columns all its lanes can share, and the more nodes it leaves idle.

A set of columns is an int, with one bit for each.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import pairwise, product
from typing import NamedTuple

from hbdlab.controllers.arcs.free_arcs import Line
from hbdlab.controllers.placement.lines import Lines
from hbdlab.topologies.hbd.khop import KHopRing

_PRICE = 0.7
"""The hops across ToRs that an idle node must save, when the budget is being spent at an even pace."""
_MOST_DOUBLINGS = 6
_SLACK = 3
"""How many columns past its tightest end a block may reach."""
_ALL_COLUMNS = -1


class SweepLane(NamedTuple):
    base: int
    """The place of column 0."""
    start: int
    limit: int
    """Its lines lie from the place ``start`` to just before this one."""


class _LaneLine(NamedTuple):
    """A lane's earliest line from some column on."""

    lane: int
    first: int
    end: int
    """The column after its last."""
    columns: int
    """Counted from ``first``."""


class _BeamState(NamedTuple):
    frontier: tuple[int, ...]
    """For each lane, the first column that is still free."""
    placed: int
    crossing: int
    """The DP hops across ToRs so far, which is the cost."""
    idle: int
    """The healthy nodes that are behind the frontier and in no group."""
    block: tuple[tuple[int, int], ...] = ()
    """The last step's groups, each as the place of its bit 0 and its columns."""
    before: _BeamState | None = None


class Sweep:
    """The search for ``count`` groups in these lanes."""

    def __init__(self, lines: Lines, lanes: Sequence[SweepLane], count: int) -> None:
        self._lines, self._lanes, self._count = lines, lanes, count
        self._is_shape = _shape_test(lines.ring)
        self._earliest = cache(self._find_earliest)
        self._remaining = cache(self._count_remaining)
        self._healthy = sum(lines.rank(lane.limit) - lines.rank(lane.start) for lane in lanes)

    def best(self, beam: int) -> list[Line] | None:
        """The job's lines, keeping ``beam`` states at each step. None if the lanes cannot hold them."""
        frontier = tuple(lane.start - lane.base for lane in self._lanes)
        if self._idle(frontier, 0) is None:
            return None
        states = [_BeamState(frontier, placed=0, crossing=0, idle=0)]
        finished = []
        while states:
            # Two states with the same frontier and as many groups have the same future, so only the better is kept.
            reached: dict[tuple[tuple[int, ...], int], _BeamState] = {}
            for state in states:
                for after in self._steps(state):
                    key = after.frontier, after.placed
                    if after.placed == self._count:
                        finished.append(after)
                    elif key not in reached or after.crossing < reached[key].crossing:
                        reached[key] = after
            price = self._price(states[0])
            states = sorted(reached.values(), key=lambda state: state.crossing + price * self._spent(state))[:beam]
        return _lines_up_to(min(finished, key=lambda state: state.crossing))

    def _spent(self, state: _BeamState) -> float:
        """The idle nodes so far, and those that it would take to bring the lanes level again."""
        width = len(self._lanes)
        to_level = width * max(state.frontier) - sum(state.frontier)
        # A lane that is over half a group ahead can wait for the others, which idles nothing.
        return state.idle + min(to_level, width * self._lines.size / 2)

    def _price(self, state: _BeamState) -> float:
        """What an idle node costs now, in hops across ToRs. It doubles or halves as spending leaves the even pace."""
        size, width = self._lines.size, len(self._lanes)
        budget = self._healthy - self._count * size
        overspent = self._spent(state) - budget * state.placed / self._count
        # Luck in the stretch ahead grows as the root of its length, and can make up for that much.
        luck = width + math.sqrt(width * size * (self._count - state.placed))
        doublings = round(max(-_MOST_DOUBLINGS, min(_MOST_DOUBLINGS, 2 * overspent / luck)))
        return math.ldexp(_PRICE, doublings)

    def _idle(self, frontier: tuple[int, ...], placed: int) -> int | None:
        """The healthy nodes behind the frontier that are in no group. None if the rest of the job no longer fits."""
        groups_ahead = healthy_ahead = 0
        for lane, column in enumerate(frontier):
            groups, healthy = self._remaining(lane, column)
            groups_ahead += groups
            healthy_ahead += healthy
        if placed + groups_ahead < self._count:
            return None
        return self._healthy - healthy_ahead - placed * self._lines.size

    def _count_remaining(self, index: int, column: int) -> tuple[int, int]:
        """The groups that fit, and the healthy nodes, in a lane from a column on."""
        lines, lane = self._lines, self._lanes[index]
        start = lane.base + column
        return lines.room(start, lane.limit), lines.rank(lane.limit) - lines.rank(start)

    def _find_earliest(self, index: int, column: int) -> _LaneLine | None:
        base, _, limit = self._lanes[index]
        line = self._lines.earliest(base + column, limit)
        if not line:
            return None
        columns = sum([1 << (place - line[0]) for place in line])
        return _LaneLine(index, line[0] - base, line[-1] + 1 - base, columns)

    def _line_ups(self, state: _BeamState) -> Iterator[list[_LaneLine]]:
        """The lanes that could make the next block, with where they start."""
        offered = [pick for lane, column in enumerate(state.frontier) if (pick := self._earliest(lane, column))]
        picks = sorted(offered, key=lambda pick: pick.first)[: self._count - state.placed]
        yield picks  # Each lane starts as early as it can.
        hindmost, foremost = picks[0].first, picks[-1].first
        if hindmost == foremost:
            return
        level = [later for pick in picks if (later := self._earliest(pick.lane, foremost))]
        if len(level) == len(picks):
            yield level  # All start level with the one that is furthest ahead.
        near = [pick for pick in picks if 2 * (pick.first - hindmost) <= self._lines.size]
        if len(near) < len(picks):
            yield near  # A lane that faults have thrown far ahead waits for the others.

    def _steps(self, state: _BeamState) -> Iterator[_BeamState]:
        """The states that one more block leads to."""
        for picks in self._line_ups(state):
            origin = min(pick.first for pick in picks)
            placed = state.placed + len(picks)
            # A block that lacks a lane finds its partners elsewhere, so even its filled columns cross ToRs.
            complete = len(picks) == len(self._lanes) or placed == self._count
            for end in _ends(picks):
                used, filled = 0, _ALL_COLUMNS  # the columns that any lane has, and those that every lane has
                frontier = list(state.frontier)
                block = []
                for pick, columns in zip(picks, self._choose(picks, origin, end), strict=True):
                    used |= columns
                    filled &= columns
                    frontier[pick.lane] = origin + columns.bit_length()
                    block.append((self._lanes[pick.lane].base + origin, columns))
                idle = self._idle(tuple(frontier), placed)
                if idle is None:
                    break
                crossing = used.bit_count() - filled.bit_count() if complete else used.bit_count()
                yield _BeamState(tuple(frontier), placed, state.crossing + crossing, idle, tuple(block), state)
                if used == filled:
                    break  # Reaching further could only idle more nodes.

    def _choose(self, picks: Sequence[_LaneLine], origin: int, end: int) -> list[int]:
        """For each lane, a line that stops before ``end`` if it can, on the columns that most other lanes have too.

        Each lane offers every node that it could use, and then drops the least shared until it has a group's worth.
        """
        offers = []
        in_one = in_two = 0  # the columns that at least so many lanes offer
        in_all = in_all_but_one = _ALL_COLUMNS
        for pick in picks:
            columns = self._extend(pick, end) if end > pick.end else pick.columns
            offer = columns << (pick.first - origin)
            offers.append(offer)
            in_two |= in_one & offer
            in_one |= offer
            in_all_but_one = in_all | (in_all_but_one & offer)
            in_all &= offer
        worst_first = (~in_two, ~in_all_but_one, ~in_all, _ALL_COLUMNS)
        for index, pick in enumerate(picks):
            for _ in range(offers[index].bit_count() - self._lines.size):
                offers[index] = self._drop_one(offers[index], worst_first, self._lanes[pick.lane].base + origin)
        return offers

    def _extend(self, pick: _LaneLine, end: int) -> int:
        """A line carried on through the healthy nodes before ``end``, as far as its fibres allow."""
        lines = self._lines
        base, _, limit = self._lanes[pick.lane]
        place = base + pick.first
        columns = pick.columns
        for node in lines.healthy[lines.rank(base + pick.end) : lines.rank(min(base + end, limit))]:
            longer = columns | (1 << (node - place))
            if self._is_line(longer, place):
                columns = longer
        return columns

    def _drop_one(self, columns: int, worst_first: Sequence[int], place: int) -> int:
        """The line without one node: the last that it can spare, from the worst tier that has one."""
        for tier in worst_first:
            choices = columns & tier
            while choices:
                last = 1 << (choices.bit_length() - 1)
                if self._is_line(columns ^ last, place):
                    return columns ^ last
                choices ^= last
        raise AssertionError("a line without its last node is still a line")

    def _is_line(self, columns: int, place: int) -> bool:
        lines = self._lines
        if not self._is_shape(columns):
            return False
        return not (lines.damage.fibres and any(lines.is_cut(*pair) for pair in pairwise(_places(place, columns))))


def _ends(picks: Sequence[_LaneLine]) -> list[int]:
    """The columns before which a block might stop: the tightest, and a few round the end of its longest line."""
    soonest = min(pick.end for pick in picks)
    latest = max(pick.end for pick in picks)
    return [soonest, *range(max(soonest + 1, latest - 1), latest + _SLACK + 1)]


def _lines_up_to(last: _BeamState) -> list[Line]:
    """The groups of every block on the way to this state."""
    lines = []
    state: _BeamState | None = last
    while state:
        lines += [_places(origin, columns) for origin, columns in state.block]
        state = state.before
    return lines


def _shape_test(ring: KHopRing) -> Callable[[int], bool]:
    """Whether nodes in these columns make a line, if no fibre is cut."""
    hops = [hop for hop in ring.paths if hop > 0]
    illegal_turns = [turn for turn in product(hops, hops) if not ring.can_pass(*turn)]

    @cache
    def is_shape(columns: int) -> bool:
        # Each node goes on to the nearest one after it. All nodes are tested at once, a hop at a time.
        stranded = columns
        leaving_by = {}
        for hop in range(1, ring.k + 1):
            leaving_by[hop] = stranded & (columns >> hop)
            if leaving_by[hop] and hop not in hops:
                return False
            stranded ^= leaving_by[hop]
        if stranded.bit_count() != 1:  # Only the last node may have nowhere to go.
            return False
        return not any((leaving_by[into] << into) & leaving_by[out] for into, out in illegal_turns)

    return is_shape


def _places(origin: int, columns: int) -> Line:
    return [origin + bit for bit in range(columns.bit_length()) if (columns >> bit) & 1]
