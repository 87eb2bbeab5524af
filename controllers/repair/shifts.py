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
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from hbdlab.controllers.arcs.free_arcs import FreeArcs, Line
from hbdlab.topologies.nodes import Group

MOST_TIES = 8
MOST_STEPS = 5000
"""The exact search takes windows x gain steps from each anchor. Only hundreds of faults at once need more than this."""


class ShiftWindow(NamedTuple):
    after: int
    before: int
    """The indexes of the groups on each side, which stay. They go on counting round the ring."""
    gain: int

    @property
    def cost(self) -> int:
        return self.before - self.after - 1


class Shift(NamedTuple):
    dissolved: list[Group]
    formed: list[Group]
    """All that then fit, which may be more than are needed."""


_WindowSet = tuple[ShiftWindow, ...]
_CheapestByGain = dict[int, tuple[int, list[_WindowSet]]]
"""For each gain, its least cost and the sets of windows that have it."""


def gentlest_shifts(arcs: FreeArcs, running: Sequence[Group], need: int) -> list[Shift]:
    """The ways to fit ``need`` more groups that dissolve the fewest of ``running``. None if all must go."""
    if not running:
        return []
    row = _GroupRow(arcs, running)
    short = need - row.held[row.count]
    if short <= 0:
        return [row.shift(())]
    windows = list(row.windows(short))
    return [row.shift(chosen) for chosen in _choose(windows, row.count, short)]


class _GroupRow:
    """The running groups in ring order, with the gaps between them. Indexes go on for a second lap."""

    def __init__(self, arcs: FreeArcs, running: Sequence[Group]) -> None:
        self._arcs = arcs
        self.count = count = len(running)
        period = arcs.period
        self._in_order = sorted((arcs.arc(group), group) for group in running)
        self._starts = [first + lap for lap in (0, period) for (first, _), _ in self._in_order]
        ends = [last + lap for lap in (-period, 0, period) for (_, last), _ in self._in_order]
        self._reaches = list(accumulate(ends, max))[count:]
        """The furthest end of any group so far. Interleaved groups overlap, so it may not be this group's own."""
        self._gaps: list[list[Line]] = [
            arcs.chain(reach + 1, start) if start - reach > arcs.size else []
            for reach, start in zip(self._reaches[:count], self._starts[1:], strict=False)
        ]
        """The lines that fit after each group, with nobody shifted."""
        self.held = list(accumulate(map(len, self._gaps * 2), initial=0))
        """How many lines fit in all the gaps before each group."""

    def windows(self, need: int) -> Iterator[ShiftWindow]:
        """Every window that no shorter one, and no pair of shorter ones, can stand in for."""
        arcs, starts, reaches, held = self._arcs, self._starts, self._reaches, self.held
        longest = self.count  # Once one window gains enough alone, none that is longer can be of use.
        for after in range(self.count):
            if starts[after + 1] == reaches[after] + 1 and reaches[after + 1] - reaches[after] == arcs.size:
                continue  # The next group could not sit any tighter.
            line = arcs.earliest(reaches[after] + 1)
            formed = best_gain = 0
            for before in range(after + 1, after + longest + 1):
                while line and line[-1] < starts[before]:
                    formed += 1
                    line = arcs.earliest(line[-1] + 1)
                dissolved = before - after - 1
                gain = formed - dissolved - (held[before] - held[after])
                if gain > best_gain:
                    best_gain = gain
                    yield ShiftWindow(after, before, gain)
                if best_gain >= need:
                    longest = before - after
                    break
                if not line or line[-1] >= reaches[before]:
                    break  # Dissolving this group would win no ground, so a longer window is two shorter ones.

    def shift(self, windows: _WindowSet) -> Shift:
        """Pack these windows afresh, and fill the gaps outside them."""
        dissolved: list[Group] = []
        lines: list[Line] = []
        repacked_gaps: set[int] = set()
        for after, before, _ in windows:
            dissolved += [self._in_order[index % self.count][1] for index in range(after + 1, before)]
            lines += self._arcs.chain(self._reaches[after] + 1, self._starts[before])
            repacked_gaps.update(index % self.count for index in range(after, before))
        for index, gap in enumerate(self._gaps):
            if gap and index not in repacked_gaps:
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
