"""Make room for more groups by shifting as few running ones as will do.

Spares that lie apart are of no use to a new group. Shifting the groups between them brings them together:

    before   . A A A . B B B . C C C        .  a spare
    after    A A A B B B N N N C C C        N  the new group

A *window* is a run of neighbouring groups that are dissolved, so that the stretch between the two groups beside it can
be packed afresh. It costs the groups dissolved, and gains the groups that then fit beyond those and beyond what its
gaps held anyway. A repair is a set of windows that do not overlap, so the gentlest is the cheapest with enough gain.

That is a knapsack over intervals. ``_cheapest`` solves it exactly, and keeps the ties. When there are too many windows
for that, ``_nearly_cheapest`` puts a price on gain, which leaves plain interval scheduling.
"""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from hbdlab.controllers.arcs.cells import open_stretches
from hbdlab.controllers.arcs.free_arcs import FreeArcs, Line
from hbdlab.controllers.repair.running import RunningGroups
from hbdlab.controllers.repair.windows import ShiftWindow, WindowSearch
from hbdlab.topologies.nodes import Group

MOST_TIES = 8
MOST_STEPS = 5000
"""The exact search takes windows x gain steps from each anchor. Only hundreds of faults at once need more than this."""


class Shift(NamedTuple):
    dissolved: list[Group]
    formed: list[Group]
    """All that then fit, which may be more than are needed."""


_WindowSet = tuple[ShiftWindow, ...]
_CheapestByGain = dict[int, tuple[int, list[_WindowSet]]]
"""For each gain, its least cost and the sets of windows that have it."""


def gentlest_shifts(arcs: FreeArcs, running: RunningGroups, spares: Sequence[int], need: int) -> list[Shift]:
    """The ways to fit ``need`` more groups that dissolve the fewest of ``running``. None if all must go.

    ``spares`` are the healthy nodes of no group, rising.
    """
    if not running:
        return []
    gaps = _Gaps(arcs, running)
    short = need - gaps.held(len(running))
    if short <= 0:
        return [gaps.shift(())]
    windows = list(WindowSearch(arcs, running.row, spares, gaps.held).windows(short))
    return [gaps.shift(chosen) for chosen in _choose(windows, len(running), short)]


class _Gaps:
    """The lines that fit between the running groups, with nobody shifted."""

    def __init__(self, arcs: FreeArcs, running: RunningGroups) -> None:
        self._arcs, self._row = arcs, running.row
        row = running.row
        before_room = {
            index % len(row)
            for stretch in open_stretches(running.walls, arcs.size)
            for index in range(row.first_to_start_after(stretch.start) - 1, row.first_to_start_after(stretch[-1]))
        }
        self._indexes = sorted(before_room)
        self._lines = [arcs.chain(row.reach(index) + 1, row.start(index + 1)) for index in self._indexes]
        """Those after each of these groups."""
        self._held = list(accumulate(map(len, self._lines), initial=0))

    def held(self, index: int) -> int:
        """How many fit in all the gaps before this group."""
        if not self._held[-1]:
            return 0
        laps, index = divmod(index, len(self._row))
        return laps * self._held[-1] + self._held[bisect_left(self._indexes, index)]

    def shift(self, windows: _WindowSet) -> Shift:
        """Pack these windows afresh, and fill the gaps outside them."""
        row = self._row
        dissolved: list[Group] = []
        lines: list[Line] = []
        repacked_gaps: set[int] = set()
        for after, before, _ in windows:
            dissolved += map(row.group, range(after + 1, before))
            lines += self._arcs.chain(row.reach(after) + 1, row.start(before))
            repacked_gaps.update(index % len(row) for index in range(after, before))
        for index, gap in zip(self._indexes, self._lines, strict=True):
            if index not in repacked_gaps:
                lines += gap
        return Shift(dissolved, [self._arcs.group(line) for line in lines])


def _choose(windows: Sequence[ShiftWindow], count: int, need: int) -> list[_WindowSet]:
    if not windows:
        return []
    # The ring is cut open at an *anchor*, a group that stays: the first window's, or one beside a window that
    # dissolves it.
    first = windows[0].after
    anchors = sorted({first} | {window.after for window in windows if (first - window.after) % count <= window.cost})
    if len(windows) * need * len(anchors) <= MOST_STEPS:
        return _cheapest(windows, anchors, count, need)
    for anchor in anchors:
        if chosen := _nearly_cheapest(windows, anchor, count, need):
            return [chosen]
    return []


def _cheapest(windows: Sequence[ShiftWindow], anchors: Sequence[int], count: int, need: int) -> list[_WindowSet]:
    """Go round from each anchor, and add each window to the cheapest sets that have closed before it opens."""
    enough: _CheapestByGain = {}
    for anchor in anchors:
        closed: _CheapestByGain = {0: (0, [()])}
        # Sets whose last window is still open: where it closes, their gain, their cost, and the sets.
        still_open: list[tuple[int, int, int, list[_WindowSet]]] = []
        for window in sorted(windows, key=lambda window: (window.after - anchor) % count):
            opens = (window.after - anchor) % count
            for closes, gain, cost, sets in still_open:
                if closes <= opens:
                    _offer(closed, gain, cost, sets)
            still_open = [waiting for waiting in still_open if waiting[0] > opens]
            own_cost = window.cost
            closes = opens + own_cost + 1
            if closes > count:
                continue  # It would dissolve the anchor.
            for gain, (cost, sets) in closed.items():
                longer = [(*earlier, window) for earlier in sets]
                if gain + window.gain >= need:
                    _offer(enough, need, cost + own_cost, longer)
                else:
                    still_open.append((closes, gain + window.gain, cost + own_cost, longer))
    if not enough:
        return []
    _, cheapest = enough[need]
    return cheapest


def _offer(table: _CheapestByGain, gain: int, cost: int, sets: list[_WindowSet]) -> None:
    """Keep these sets if no others have their gain for less."""
    least, tied = table.get(gain, (cost, []))
    if cost < least:
        table[gain] = cost, sets
    elif cost == least and len(tied) < MOST_TIES:
        # Another anchor finds the same set in another order.
        distinct = dict.fromkeys(tuple(sorted(windows)) for windows in tied + sets)
        table[gain] = cost, list(distinct)[:MOST_TIES]


def _nearly_cheapest(windows: Sequence[ShiftWindow], anchor: int, count: int, need: int) -> _WindowSet:
    """Find the lowest price of gain at which enough is worth taking. Empty if there is none."""
    opening_at: list[list[ShiftWindow]] = [[] for _ in range(count)]
    for window in windows:
        opens = (window.after - anchor) % count
        if opens + window.cost < count:
            opening_at[opens].append(window)

    def gain_at(price: int) -> int:
        return sum(window.gain for window in _most_profitable(opening_at, price))

    price = bisect_left(range(count), need, key=gain_at)
    # That price may buy more than is needed, so take the best bargains first.
    chosen = sorted(_most_profitable(opening_at, price), key=lambda window: window.cost / window.gain)
    gains_so_far = list(accumulate(window.gain for window in chosen))
    enough = bisect_left(gains_so_far, need) + 1
    return tuple(chosen[:enough]) if enough <= len(chosen) else ()


def _most_profitable(opening_at: Sequence[Sequence[ShiftWindow]], price: int) -> list[ShiftWindow]:
    """The windows, none overlapping, that earn most if a group gained is worth a little over ``price`` dissolved."""
    count = len(opening_at)
    worth = price + 0.5
    profit_from = [0.0] * (count + 1)
    best_at: dict[int, ShiftWindow] = {}
    for at in reversed(range(count)):
        profit_from[at] = profit_from[at + 1]
        for window in opening_at[at]:
            cost = window.cost
            profit = worth * window.gain - cost + profit_from[at + cost + 1]
            if profit > profit_from[at]:
                profit_from[at] = profit
                best_at[at] = window
    taken = []
    free_from = 0
    for at, window in reversed(best_at.items()):
        if at >= free_from:
            taken.append(window)
            free_from = at + window.cost + 1
    return taken
