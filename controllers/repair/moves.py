"""Where a group that cannot bypass its fault may go, among nodes that are free."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

from hbdlab.controllers.arcs.free_arcs import FREE, FreeArcs
from hbdlab.topologies.dcn.fattree import FatTree
from hbdlab.topologies.nodes import Group

FEW_GROUPS = 16
"""Up to this many, groups are scored and refined all together. Beyond it the work stays near the fault."""
_STARTS_AMONG_FEW, _STARTS_AMONG_MANY = 32, 4


class Moves:
    """The first free line, and those that may keep DP traffic local: they start under the ToR of a short DP set."""

    def __init__(self, arcs: FreeArcs, tree: FatTree, dp: int, running: Sequence[Group]) -> None:
        self._arcs, self._tree, self._dp = arcs, tree, dp
        self._few = len(running) <= FEW_GROUPS
        self._from = 0
        heads = Counter([group[0] % tree.tors for group in running] if dp > 1 else [])
        self._seats = list(self._roomy(chain(*[tree.nodes_under(tor) for tor, groups in heads.items() if groups % dp])))

    def options(self, old: Group) -> list[Group]:
        """For the group that was ``old``, which is empty for one that has not run."""
        arcs = self._arcs
        if (first := arcs.earliest(max(0, arcs.cells.find(FREE, self._from)))) is None:
            return []
        self._from = first[0] % arcs.period  # Room only shrinks, so the next search can go on from here.
        if self._dp == 1:
            return [arcs.group(first)]
        starts = chain(self._beside(old), self._seats, range(self._tree.nodes) if self._few else ())
        roomy = islice(self._roomy(dict.fromkeys(starts)), _STARTS_AMONG_FEW if self._few else _STARTS_AMONG_MANY)
        return [arcs.group(line) for line in (first, *map(arcs.earliest, roomy)) if line]

    def take(self, group: Group) -> None:
        """One of the options now runs, and the next group to move can be its partner."""
        self._seats = [node for node in (*self._beside(group), *self._seats) if self._arcs.cells[node] == FREE]

    def _beside(self, group: Group) -> Sequence[int]:
        return self._tree.nodes_under(self._tree.tor_of(group[0])) if group else ()

    def _roomy(self, nodes: Iterable[int]) -> Iterator[int]:
        arcs = self._arcs
        return (node for node in nodes if arcs.cells[node] == FREE and arcs.room_around(node, node) >= arcs.size)
