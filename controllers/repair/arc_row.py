"""The running groups in ring order."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from itertools import accumulate, compress
from operator import le

from hbdlab.controllers.arcs.cells import arc_of, period_of
from hbdlab.topologies.hbd.khop import KHopRing
from hbdlab.topologies.nodes import Group


class ArcRow:
    """An index may be any integer: it goes on counting round the ring, and the positions with it."""

    def __init__(self, ring: KHopRing, groups: Iterable[Group]) -> None:
        self._ring, self._period = ring, period_of(ring)
        self._arcs = sorted((*arc_of(ring, group), group) for group in groups)
        self._starts = [first for first, _, _ in self._arcs]
        self._reaches = list(accumulate((last for _, last, _ in self._arcs), max))
        self._inside = set(compress(self._arcs[1:], map(le, self._starts[1:], self._reaches)))
        """The arcs that start inside an earlier one."""
        self.idle = set(range(ring.nodes)).difference(*(group for _, _, group in self._arcs))
        """The nodes of no group, broken ones too."""

    def __len__(self) -> int:
        return len(self._arcs)

    def add(self, group: Group) -> None:
        arc = (*arc_of(self._ring, group), group)
        index = bisect_left(self._arcs, arc)
        self._arcs.insert(index, arc)
        self._starts.insert(index, arc[0])
        self._reaches.insert(index, -1)
        self._mend_the_reaches(index)
        self.idle.difference_update(group)

    def remove(self, group: Group) -> None:
        index = bisect_left(self._arcs, (*arc_of(self._ring, group), group))
        self._inside.discard(self._arcs[index])
        del self._arcs[index], self._starts[index], self._reaches[index]
        self._mend_the_reaches(index)
        self.idle.update(group)

    def group(self, index: int) -> Group:
        return self._arcs[index % len(self._arcs)][2]

    def start(self, index: int) -> int:
        laps, index = divmod(index, len(self._starts))
        return self._starts[index] + laps * self._period

    def reach(self, index: int) -> int:
        """The furthest end of any group so far. Interleaved groups overlap, so it may not be this group's own."""
        reaches, period = self._reaches, self._period
        laps, index = divmod(index, len(reaches))
        reach, from_the_lap_before = reaches[index], reaches[-1] - period
        return (reach if reach > from_the_lap_before else from_the_lap_before) + laps * period

    def first_to_start_after(self, position: int) -> int:
        laps, node = divmod(position, self._period)
        return bisect_right(self._starts, node) + laps * len(self._starts)

    def first_to_reach(self, position: int) -> int:
        """In the first lap; its length if none does."""
        return bisect_left(self._reaches, position)

    def overlapping(self) -> list[int]:
        """The indexes, in the first lap, of those that start inside the arc of an earlier one."""
        return sorted(bisect_left(self._arcs, arc) for arc in self._inside)

    def near(self, first: int, last: int) -> list[Group]:
        """At least all whose arcs meet these positions."""
        found: list[Group] = []
        index = self.first_to_start_after(last) - 1
        while len(found) < len(self._arcs) and self.reach(index) >= first:
            found.append(self.group(index))
            index -= 1
        return found

    def _mend_the_reaches(self, since: int) -> None:
        reach = self._reaches[since - 1] if since else -1
        for index in range(since, len(self._arcs)):
            arc = self._arcs[index]
            (self._inside.add if arc[0] <= reach else self._inside.discard)(arc)
            reach = max(reach, arc[1])
            if reach == self._reaches[index]:
                return
            self._reaches[index] = reach
