"""Sweep the ToRs from left to right, placing a block of groups side by side at each step.

The ring is folded into lanes, so that the nodes in one column share a ToR. A block has one group in each lane, and
costs a DP hop across ToRs for each column that it uses without filling. Leaving a healthy node idle buys alignment:

    lane 0   A A x A A | B B B B        x  faulty       .  idle
    lane 1   a a . a a | b b b b        A  a group, whose DP partner is a

The idle nodes that the job can afford are a budget. A beam search spends it at a price that rises when the sweep
spends faster than an even pace, and never takes a step after which the rest of the job would not fit.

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
_SLACK = 3
"""How many columns past its tightest end a block may reach."""


class SweepLane(NamedTuple):
    base: int
    """The place of column 0."""
    start: int
    limit: int


class _Pick(NamedTuple):
    """A lane's earliest line from some column on."""

    lane: int
    first: int
    end: int
    """The column after its last."""
    columns: int
    """Counted from ``first``."""


class _State(NamedTuple):
    frontier: tuple[int, ...]
    """For each lane, the first column that is still free."""
    placed: int
    crossing: int
    idle: int
    """The healthy nodes that are behind the frontier and in no group."""
    block: tuple[tuple[int, int], ...] = ()
    """The last step's groups, each as the place of its bit 0 and its columns."""
    before: _State | None = None


class Sweep:
    def __init__(self, lines: Lines, lanes: Sequence[SweepLane], count: int) -> None:
        self._lines, self._lanes, self._count = lines, lanes, count
        self._is_shape = _shape_test(lines.ring)
        self._pick = cache(self._earliest)
        self._ahead = cache(self._remaining)
        self._healthy = sum(lines.rank(lane.limit) - lines.rank(lane.start) for lane in lanes)

    def best(self, beam: int) -> list[Line] | None:
        """The job's lines; None if the lanes cannot hold them."""
        frontier = tuple(lane.start - lane.base for lane in self._lanes)
        if self._idle(frontier, 0) is None:
            return None
        states, done = [_State(frontier, 0, 0, 0)], []
        while states:
            reached: dict[tuple[tuple[int, ...], int], _State] = {}
            for after in (after for state in states for after in self._steps(state)):
                key = after.frontier, after.placed
                if after.placed == self._count:
                    done.append(after)
                elif key not in reached or after.crossing < reached[key].crossing:
                    reached[key] = after
            price = self._price(states[0])
            states = sorted(reached.values(), key=lambda state: state.crossing + price * self._spent(state))[:beam]
        last: _State | None = min(done, key=lambda state: state.crossing)
        found = []
        while last:
            found += [_places(*group) for group in last.block]
            last = last.before
        return found

    def _spent(self, state: _State) -> float:
        """The idle nodes so far, and those that it would take to bring the lanes level again."""
        width = len(self._lanes)
        return state.idle + min(width * max(state.frontier) - sum(state.frontier), width * self._lines.size / 2)

    def _price(self, state: _State) -> float:
        size, width = self._lines.size, len(self._lanes)
        overspent = self._spent(state) - (self._healthy - self._count * size) * state.placed / self._count
        # Luck in the stretch ahead grows as the root of its length, and can make up for that much.
        luck = width + math.sqrt(width * size * (self._count - state.placed))
        return math.ldexp(_PRICE, round(max(-6, min(6, 2 * overspent / luck))))

    def _idle(self, frontier: tuple[int, ...], placed: int) -> int | None:
        """None if the rest of the job no longer fits."""
        room, healthy = map(sum, zip(*map(self._ahead, range(len(frontier)), frontier), strict=True))
        return self._healthy - healthy - placed * self._lines.size if placed + room >= self._count else None

    def _remaining(self, index: int, column: int) -> tuple[int, int]:
        """The groups that fit, and the healthy nodes, in a lane from a column on."""
        (base, _, limit), lines = self._lanes[index], self._lines
        return lines.room(base + column, limit), lines.rank(limit) - lines.rank(base + column)

    def _earliest(self, index: int, column: int) -> _Pick | None:
        base, _, limit = self._lanes[index]
        if not (line := self._lines.earliest(base + column, limit)):
            return None
        return _Pick(index, line[0] - base, line[-1] + 1 - base, sum([1 << place - line[0] for place in line]))

    def _crews(self, state: _State) -> Iterator[list[_Pick]]:
        """The lanes that could make the next block, with where they start."""
        picks = [pick for index, column in enumerate(state.frontier) if (pick := self._pick(index, column))]
        crew = sorted(picks, key=lambda pick: pick.first)[: self._count - state.placed]
        yield crew
        if crew[0].first < crew[-1].first:
            level = [pick for old in crew if (pick := self._pick(old.lane, crew[-1].first))]
            if len(level) == len(crew):
                yield level
            near = [pick for pick in crew if 2 * (pick.first - crew[0].first) <= self._lines.size]
            if len(near) < len(crew):  # a lane that faults have thrown far ahead waits for the others
                yield near

    def _steps(self, state: _State) -> Iterator[_State]:
        for crew in self._crews(state):
            origin, placed = min(pick.first for pick in crew), state.placed + len(crew)
            soonest, latest = min(pick.end for pick in crew), max(pick.end for pick in crew)
            whole = len(crew) == len(self._lanes) or placed == self._count
            for end in [soonest, *range(max(soonest + 1, latest - 1), latest + _SLACK + 1)]:
                used, filled, frontier, block = 0, -1, list(state.frontier), []
                for pick, columns in zip(crew, self._choose(crew, origin, end), strict=True):
                    used, filled = used | columns, filled & columns
                    frontier[pick.lane] = origin + columns.bit_length()
                    block.append((self._lanes[pick.lane].base + origin, columns))
                if (idle := self._idle(tuple(frontier), placed)) is None:
                    break
                crossing = state.crossing + used.bit_count() - (filled.bit_count() if whole else 0)
                yield _State(tuple(frontier), placed, crossing, idle, tuple(block), state)
                if used == filled:
                    break

    def _choose(self, crew: Sequence[_Pick], origin: int, end: int) -> list[int]:
        """For each lane, a line that stops before ``end`` if it can, on the columns that most other lanes have too."""
        offers = [(self._extend(pick, end) if end > pick.end else pick.columns) << pick.first - origin for pick in crew]
        some, several, most, every = 0, 0, -1, -1
        for offer in offers:
            some, several = some | offer, several | some & offer
            most, every = every | most & offer, every & offer
        worst_first = (~several, ~most, ~every, -1)
        for index, pick in enumerate(crew):
            for _ in range(offers[index].bit_count() - self._lines.size):
                offers[index] = self._drop_one(offers[index], worst_first, self._lanes[pick.lane].base + origin)
        return offers

    def _extend(self, pick: _Pick, end: int) -> int:
        """A line carried on through the healthy nodes before ``end``, as far as its fibres allow."""
        (base, _, limit), lines = self._lanes[pick.lane], self._lines
        columns, place = pick.columns, base + pick.first
        for node in lines.healthy[lines.rank(base + pick.end) : lines.rank(min(base + end, limit))]:
            if self._is_line(columns | 1 << node - place, place):
                columns |= 1 << node - place
        return columns

    def _drop_one(self, columns: int, worst_first: Sequence[int], place: int) -> int:
        for tier in worst_first:
            choices = columns & tier
            while choices:
                last = 1 << choices.bit_length() - 1
                if self._is_line(columns ^ last, place):
                    return columns ^ last
                choices ^= last
        raise AssertionError("a line without its last node is still a line")

    def _is_line(self, columns: int, place: int) -> bool:
        lines = self._lines
        if not self._is_shape(columns):
            return False
        return not (lines.damage.fibres and any(lines.is_cut(*pair) for pair in pairwise(_places(place, columns))))


def _shape_test(ring: KHopRing) -> Callable[[int], bool]:
    """Whether nodes in these columns make a line, if no fibre is cut."""
    hops = [hop for hop in ring.paths if hop > 0]
    illegal_turns = [turn for turn in product(hops, hops) if not ring.can_pass(*turn)]

    @cache
    def is_shape(columns: int) -> bool:
        stranded, leaving_by = columns, {}
        for hop in range(1, ring.k + 1):
            leaving_by[hop] = stranded & columns >> hop
            if leaving_by[hop] and hop not in hops:
                return False
            stranded ^= leaving_by[hop]
        # Only the last node may have nowhere to go.
        return stranded.bit_count() == 1 and not any(leaving_by[a] << a & leaving_by[b] for a, b in illegal_turns)

    return is_shape


def _places(origin: int, columns: int) -> Line:
    return [origin + bit for bit in range(columns.bit_length()) if columns >> bit & 1]
