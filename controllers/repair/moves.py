"""Where a group that cannot bypass its fault may go, among nodes that are free."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

from hbdlab.controllers.arcs.cells import FREE, open_stretches
from hbdlab.controllers.arcs.free_arcs import FreeArcs
from hbdlab.controllers.repair.running import RunningGroups
from hbdlab.topologies.dcn.fattree import FatTree
from hbdlab.topologies.nodes import Group

FEW_GROUPS = 16
"""Up to this many, groups are scored and refined all together. Beyond it the work stays near the fault."""
_STARTS_AMONG_FEW, _STARTS_AMONG_MANY = 32, 4


class Moves:
    """The first free line, and those that may keep DP traffic local: they start under the ToR of a short DP set."""

    def __init__(self, arcs: FreeArcs, tree: FatTree, dp: int, running: RunningGroups) -> None:
        self._arcs, self._tree, self._dp = arcs, tree, dp
        self._few = len(running) <= FEW_GROUPS
        self._search_from = 0
        self._near_partners: list[int] = []
        """Free nodes under the ToRs where a DP set lacks a group."""
        if dp > 1:
            beside_room = _starting_beside(open_stretches(running.walls, arcs.size), running.groups, tree)
            groups_by_tor = Counter([group[0] % tree.tors for group in beside_room])
            short_tors = [tor for tor, groups in groups_by_tor.items() if groups % dp]
            self._near_partners = self._still_free(chain.from_iterable(map(tree.nodes_under, short_tors)))

    def options(self, old: Group) -> list[Group]:
        """For the group that was ``old``, which is empty for one that has not run."""
        arcs = self._arcs
        first_free = max(0, arcs.cells.find(FREE, self._search_from))
        first = arcs.earliest(first_free)
        if first is None:
            return []
        self._search_from = first[0] % arcs.period  # Room only shrinks, so the next search can go on from here.
        if self._dp == 1:
            return [arcs.group(first)]
        anywhere = range(self._tree.nodes) if self._few else ()
        likeliest_first = dict.fromkeys(chain(self._under_its_tor(old), self._near_partners, anywhere))
        starts = islice(self._with_room(likeliest_first), _STARTS_AMONG_FEW if self._few else _STARTS_AMONG_MANY)
        return [arcs.group(line) for line in (first, *map(arcs.earliest, starts)) if line]

    def take(self, group: Group) -> None:
        """One of the options now runs, and the next group to move can be its partner."""
        self._near_partners = self._still_free((*self._under_its_tor(group), *self._near_partners))

    def _still_free(self, nodes: Iterable[int]) -> list[int]:
        cells = self._arcs.cells
        return [node for node in nodes if cells[node] == FREE]

    def _under_its_tor(self, group: Group) -> Sequence[int]:
        return self._tree.nodes_under(self._tree.tor_of(group[0])) if group else ()

    def _with_room(self, nodes: Iterable[int]) -> Iterator[int]:
        arcs = self._arcs
        return (node for node in nodes if arcs.cells[node] == FREE and arcs.room_around(node, node) >= arcs.size)


def _starting_beside(stretches: Iterable[range], running: Sequence[Group], tree: FatTree) -> Sequence[Group]:
    """Of ``running``, which is sorted, at least all that start under a ToR with a node in these stretches."""
    nodes, tors = tree.nodes, tree.tors
    if len(running) <= FEW_GROUPS:
        return running
    found: set[Group] = set()
    for stretch in stretches:
        for first, stop in ((stretch.start, min(stretch.stop, nodes)), (0, stretch.stop - nodes)):  # it may wrap
            if stop - first >= tors:
                return running
            for column in range(first % tors - tors, nodes, tors) if first < stop else ():
                found.update(running[bisect_left(running, (column,)) : bisect_left(running, (column + stop - first,))])
    return sorted(found)
