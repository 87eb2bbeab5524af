"""The groups that run on a ring, indexed so that a repair looks only near its faults."""

from bisect import bisect_left, insort
from collections.abc import Iterable, Sequence, Set
from functools import lru_cache
from itertools import pairwise

from hbdlab.controllers.arcs.cells import FREE, WALL, arc_of, period_of, walled_by
from hbdlab.controllers.placement.dp_layout import hops_across_tors, matched_shards
from hbdlab.controllers.placement.dp_sets import DpSet, DpSets
from hbdlab.controllers.repair.arc_row import ArcRow
from hbdlab.topologies.cluster import Cluster
from hbdlab.topologies.nodes import Group


class RunningGroups:
    """Most repairs need only ``groups`` and ``walls``, so the other indexes are built when they are first asked for."""

    def __init__(self, cluster: Cluster, dp: int, groups: Iterable[Group]) -> None:
        self._ring, self._racks = cluster.ring, cluster.dcn.racks
        self.groups = sorted(groups)
        self.walls = bytearray(period_of(self._ring))
        """A cell for each position: WALL under an arc, and otherwise FREE."""
        self._fence(self.groups)
        self.changed: set[Group] = set()
        """Those that have come or gone since somebody cleared this."""
        self._row: ArcRow | None = None
        self._dp_sets = DpSets(self._racks, dp)
        self._unknown_to_the_sets: set[Group] | None = None

    def __len__(self) -> int:
        return len(self.groups)

    @property
    def row(self) -> ArcRow:
        if self._row is None:
            self._row = ArcRow(self._ring, self.groups)
        return self._row

    def add(self, groups: Sequence[Group]) -> None:
        for group in groups:
            insort(self.groups, group)
            if self._row is not None:
                self._row.add(group)
        self._fence(groups)
        self._note(groups)

    def remove(self, groups: Sequence[Group]) -> None:
        for group in groups:
            self.row.remove(group)
            del self.groups[bisect_left(self.groups, group)]
            for node in walled_by(self._ring, group):
                self.walls[node] = FREE
            self._fence(self.row.near(*arc_of(self._ring, group)))
        self._note(groups)

    def toggle(self, groups: Iterable[Group]) -> None:
        """Those of them that run stop, and the others start."""
        runs = {group: self._runs(group) for group in groups}
        self.remove([group for group in runs if runs[group]])
        self.add([group for group in runs if not runs[group]])

    def holding(self, nodes: Iterable[int]) -> set[Group]:
        return {group for node in nodes for group in self.row.near(node, node) if node in group}

    def least_crossing(self, changes: Sequence[Set[Group]]) -> int:
        """Each change is some groups to toggle. The index of the first that keeps the most DP hops under ToRs."""
        unknown = set(self.groups) if self._unknown_to_the_sets is None else self._unknown_to_the_sets
        self._dp_sets.toggle(unknown ^ changes[0])
        gains = [0]
        for before, change in pairwise(changes):
            gone, new = self._dp_sets.toggle(before ^ change)
            gains.append(gains[-1] + self._local_hops(new) - self._local_hops(gone))
        self._unknown_to_the_sets = set(changes[-1])
        return gains.index(max(gains))

    def _local_hops(self, sets: Iterable[DpSet]) -> int:
        return sum(_local_hops(members, self._racks) for members in sets if len(members) > 1)

    def _runs(self, group: Group) -> bool:
        index = bisect_left(self.groups, group)
        return self.groups[index : index + 1] == [group]

    def _fence(self, groups: Iterable[Group]) -> None:
        ring, walls = self._ring, self.walls
        for group in groups:
            for node in walled_by(ring, group):
                walls[node] = WALL

    def _note(self, groups: Sequence[Group]) -> None:
        self.changed.symmetric_difference_update(groups)
        if self._unknown_to_the_sets is not None:
            self._unknown_to_the_sets.symmetric_difference_update(groups)


@lru_cache(8192)
def _local_hops(members: DpSet, racks: int) -> int:
    return len(members) * len(members[0]) - hops_across_tors(matched_shards(members, racks), racks)
