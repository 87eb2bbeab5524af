"""Make room for more groups by shifting as few running ones as will do.

A *window* is a run of neighbouring groups that are dissolved, so that the stretch between the two groups beside it can
be packed afresh. It costs the groups dissolved, and gains the groups that then fit beyond those and beyond what its
gaps held anyway. A repair is a set of windows that do not overlap, so the gentlest is the cheapest with enough gain.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from hbdlab.controllers.arcs.free_arcs import FreeArcs
from hbdlab.topologies.nodes import Group

MOST_TIES = 8
MOST_STEPS = 5000
"""The exact search takes windows x gain steps from each anchor. Only hundreds of faults at once need more than this."""


class Window(NamedTuple):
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


Plans = dict[int, tuple[int, list[tuple[Window, ...]]]]
"""For each gain, its least cost and the sets of windows that have it."""


def gentlest_shifts(arcs: FreeArcs, running: Sequence[Group], need: int) -> list[Shift]:
    """The ways to fit ``need`` more groups that dissolve the fewest of ``running``. None if all must go."""
    if not running:
        return []
    count, period = len(running), arcs.period
    arcs = sorted((arcs.arc(group), group) for group in running)
    starts = [first + lap for lap in (0, period) for (first, _), _ in arcs]
    ends = [last + lap for lap in (-period, 0, period) for (_, last), _ in arcs]
    # The furthest end so far, because interleaved groups overlap.
    reaches = list(accumulate(ends, max))[count:]

    gaps = [
        arcs.chain(reach + 1, start) if start - reach > arcs.size else []
        for reach, start in zip(reaches[:count], starts[1:], strict=False)
    ]
    held = list(accumulate(map(len, gaps * 2), initial=0))
    short = need - held[count]

    shifts = []
    for windows in _choose(list(_windows(arcs, starts, reaches, held, short)), count, short) if short > 0 else [()]:
        dissolved = [arcs[index % count][1] for one in windows for index in range(one.after + 1, one.before)]
        inside = {index % count for one in windows for index in range(one.after, one.before)}
        lines = [line for one in windows for line in arcs.chain(reaches[one.after] + 1, starts[one.before])]
        lines += [line for index, gap in enumerate(gaps) if gap and index not in inside for line in gap]
        shifts.append(Shift(dissolved, list(map(arcs.group, lines))))
    return shifts


def _windows(
    arcs: FreeArcs, starts: Sequence[int], reaches: Sequence[int], held: Sequence[int], need: int
) -> Iterator[Window]:
    """Every window that no shorter one, and no pair of shorter ones, can stand in for."""
    count = len(starts) // 2
    longest = count
    for after in range(count):
        if starts[after + 1] == reaches[after] + 1 and reaches[after + 1] - reaches[after] == arcs.size:
            continue  # The next group could not sit any tighter.
        line, formed, best = arcs.earliest(reaches[after] + 1), 0, 0
        for before in range(after + 1, after + longest + 1):
            while line and line[-1] < starts[before]:
                line, formed = arcs.earliest(line[-1] + 1), formed + 1
            if (gain := formed - (before - after - 1) - (held[before] - held[after])) > best:
                best = gain
                yield Window(after, before, gain)
            if best >= need:
                longest = before - after
                break
            if not line or line[-1] >= reaches[before]:
                break  # Dissolving this group would win no ground, so a longer window is two shorter ones.


def _choose(windows: Sequence[Window], count: int, need: int) -> list[tuple[Window, ...]]:
    if not windows:
        return []
    # The ring is cut open at a group that stays: the first window's, or one beside a window that dissolves it.
    first = windows[0].after
    anchors = sorted({first} | {one.after for one in windows if (first - one.after) % count <= one.cost})
    if len(windows) * need * len(anchors) <= MOST_STEPS:
        return _cheapest(windows, anchors, count, need)
    return next(([cheap] for anchor in anchors if (cheap := _cheap(windows, anchor, count, need))), [])


def _cheap(windows: Sequence[Window], anchor: int, count: int, need: int) -> tuple[Window, ...]:
    """Nearly the cheapest set, quickly: put a price on gain, and find the lowest at which enough is worth taking."""
    opening: list[list[Window]] = [[] for _ in range(count)]
    for one in windows:
        if (opens := (one.after - anchor) % count) + one.cost < count:
            opening[opens].append(one)

    def worth_taking(price: int) -> list[Window]:
        profit, first = [0.0] * (count + 1), dict[int, Window]()
        for at in reversed(range(count)):
            profit[at] = profit[at + 1]
            for one in opening[at]:
                if (made := (price + 0.5) * one.gain - one.cost + profit[at + one.cost + 1]) > profit[at]:
                    profit[at], first[at] = made, one
        taken, free_from = [], 0
        for at, one in reversed(first.items()):
            if at >= free_from:
                taken.append(one)
                free_from = at + one.cost + 1
        return taken

    price = bisect_left(range(count), need, key=lambda price: sum(one.gain for one in worth_taking(price)))
    chosen = sorted(worth_taking(price), key=lambda one: one.cost / one.gain)
    enough = bisect_left(list(accumulate(one.gain for one in chosen)), need) + 1
    return tuple(chosen[:enough]) if enough <= len(chosen) else ()


def _cheapest(windows: Sequence[Window], anchors: Sequence[int], count: int, need: int) -> list[tuple[Window, ...]]:
    best: Plans = {}
    for anchor in anchors:
        plans: Plans = {0: (0, [()])}
        pending: list[tuple[int, int, int, list[tuple[Window, ...]]]] = []
        for one in sorted(windows, key=lambda one: (one.after - anchor) % count):
            opens, length = (one.after - anchor) % count, one.before - one.after
            for closes, gain, cost, sets in pending:
                if closes <= opens:
                    _offer(plans, gain, cost, sets)
            pending = [waiting for waiting in pending if waiting[0] > opens]
            if opens + length <= count:
                for gain, (cost, sets) in plans.items():
                    longer = [(*earlier, one) for earlier in sets]
                    if gain + one.gain >= need:
                        _offer(best, need, cost + length - 1, longer)
                    else:
                        pending.append((opens + length, gain + one.gain, cost + length - 1, longer))
    return best[need][1] if best else []


def _offer(plans: Plans, gain: int, cost: int, sets: list[tuple[Window, ...]]) -> None:
    least, tied = plans.get(gain, (cost, []))
    if cost < least:
        plans[gain] = cost, sets
    elif cost == least and len(tied) < MOST_TIES:
        plans[gain] = cost, list(dict.fromkeys(tuple(sorted(windows)) for windows in tied + sets))[:MOST_TIES]
