"""The cures for broken groups on the K-Hop Ring, tried from the gentlest on."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise

from hbdlab.controllers.arcs.free_arcs import FreeArcs, Stuck
from hbdlab.controllers.placement.dp_layout import cross_tor_share, dp_layout
from hbdlab.controllers.repair.bypass import bypasses
from hbdlab.controllers.repair.moves import FEW_GROUPS, Moves
from hbdlab.controllers.repair.running import RunningGroups
from hbdlab.controllers.repair.shifts import Shift, gentlest_shifts
from hbdlab.topologies.cluster import Cluster, Demand
from hbdlab.topologies.damage import Damage
from hbdlab.topologies.dcn.fattree import FatTree
from hbdlab.topologies.nodes import Group


def most_groups(cluster: Cluster, demand: Demand, damage: Damage) -> int:
    """Those that the job wants, if there are enough healthy nodes."""
    ring = cluster.ring
    return min(demand.groups, (ring.nodes - len(damage.nodes)) // (demand.tp // ring.gpus_per_node))


@dataclass(frozen=True)
class RingRepair:
    cluster: Cluster
    demand: Demand
    damage: Damage
    stuck: Stuck
    running: RunningGroups
    """At first the intact groups, and in the end those to run."""

    def mend(self, broken: Sequence[Group]) -> None:
        running, wanted = self.running, most_groups(self.cluster, self.demand, self.damage)
        if len(running) >= wanted:
            running.remove(running.groups[wanted:])
            return
        rebuilt = self._rebuild(broken, wanted)
        if len(running) == wanted:
            return
        # Only now is it worth packing the whole ring, to learn whether disturbing anybody could win a group.
        wanted = min(wanted, self._empty_ring.most_lines())
        if len(running) < wanted:
            running.remove(rebuilt)
            self._shift(broken, wanted)

    @property
    def _size(self) -> int:
        return self.demand.tp // self.cluster.ring.gpus_per_node

    @cached_property
    def _empty_ring(self) -> FreeArcs:
        return FreeArcs(self.cluster.ring, self._size, self.damage, self.stuck)

    def _beside_the_running(self) -> FreeArcs:
        return FreeArcs(self.cluster.ring, self._size, self.damage, self.stuck, self.running.walls)

    def _rebuild(self, broken: Sequence[Group], wanted: int) -> list[Group]:
        """The common case: each broken group in turn bypasses its fault, or else moves, and nobody else is touched."""
        running, arcs = self.running, self._beside_the_running()
        rebuilt: list[Group] = []
        must_move: list[Group] = []

        def run_one_of(options: Iterable[Group]) -> Group:
            chosen = self._least_crossing(list(dict.fromkeys(options)))
            arcs.fence([chosen])
            running.add([chosen])
            rebuilt.append(chosen)
            return chosen

        for old in broken:
            options = bypasses(arcs, old) if len(running) < wanted else []
            if options:
                run_one_of(options)
            else:
                must_move.append(old)
        if len(running) < wanted:
            moves = Moves(arcs, self.cluster.tree, self.demand.dp, running)
            while len(running) < wanted:
                old = must_move.pop() if must_move else ()
                options = moves.options(old)
                if not options:
                    break
                moves.take(run_one_of(options))
        return rebuilt

    def _shift(self, broken: Sequence[Group], wanted: int) -> None:
        running, empty_ring = self.running, self._empty_ring
        need = wanted - len(running)
        spares = sorted(running.row.idle - self.damage.nodes)
        shifts = gentlest_shifts(empty_ring, running, spares, need)
        if not shifts:
            shifts = [Shift(list(running.groups), formed=[empty_ring.group(line) for line in empty_ring.pack()])]
        if shifts[0].dissolved and len(interleaved := self._interleaved(spares)) >= need:
            running.add(interleaved[:need])
            return
        shifts = [Shift(shift.dissolved, self._refine(broken, shift, wanted)) for shift in shifts]
        in_question = set[Group]().union(*(shift.dissolved for shift in shifts))

        def preference(shift: Shift) -> tuple[int, list[Group]]:
            new = set(shift.formed).difference(shift.dissolved)
            return _newcomers(broken, new), sorted([*in_question.difference(shift.dissolved), *shift.formed])

        shifts.sort(key=preference)
        changes = list(dict.fromkeys(frozenset(shift.dissolved) ^ frozenset(shift.formed) for shift in shifts))
        running.toggle(changes[0 if self.demand.dp == 1 or len(changes) == 1 else running.least_crossing(changes)])

    def _interleaved(self, spares: Sequence[int]) -> list[Group]:
        """Groups that reach spares inside others' arcs, such as a bypassed node that has since been repaired."""
        ring, size = self.cluster.ring, self._size
        round_the_ring = [*spares, *(node + ring.nodes for node in spares[:size])]
        within_a_hop = bytes([later - node <= ring.k for node, later in pairwise(round_the_ring)])
        if bytes([True]) * (size - 1) not in within_a_hop:
            return []
        taken = Damage(frozenset(range(ring.nodes)).difference(spares), self.damage.fibres)
        arcs = FreeArcs(ring, size, taken, self.stuck)
        return [arcs.group(line) for line in arcs.pack()]

    def _refine(self, broken: Sequence[Group], shift: Shift, wanted: int) -> list[Group]:
        """A shift packs its groups tight. Let each settle back on as many of an old group's nodes as it can."""
        running = self.running
        # If more groups fit than are wanted, those on nodes that ran before go first.
        ran = set(chain(*broken, *shift.dissolved))
        formed = sorted(shift.formed, key=ran.isdisjoint)[: wanted - len(running) + len(shift.dissolved)]
        if len(formed) > FEW_GROUPS:
            return formed
        running.remove(shift.dissolved)
        running.add(formed)
        arcs, olds = self._beside_the_running(), [*broken, *shift.dissolved]
        for index in reversed(range(len(formed))):  # The slack lies behind the last, so it can move first.
            if not olds:
                break
            nodes = set(formed[index])
            old = max(olds, key=lambda group: len(nodes.intersection(group)))
            running.remove([formed[index]])
            arcs.follow(running.walls, [formed[index]])
            if options := bypasses(arcs, old) if old else []:
                formed[index] = self._least_crossing(options)
                olds.remove(old)
            running.add([formed[index]])
            arcs.fence([formed[index]])
        running.remove(formed)
        running.add(shift.dissolved)
        return formed

    def _least_crossing(self, options: Sequence[Group]) -> Group:
        """The first of the options that, run beside the others, sends the least DP traffic across ToRs."""
        tree, dp, others = self.cluster.tree, self.demand.dp, self.running.groups
        if dp == 1 or len(options) == 1:
            return options[0]
        if len(others) > FEW_GROUPS:
            others = _under_the_same_tors(tree, others, options)

        def local_hops(option: Group) -> int:
            """Not a share: among a few of many groups, one that is left without a partner would seem to cross none."""
            layout = dp_layout(self.cluster, [*others, option], dp)
            hops = self._size * sum(len(members) for members in layout.sets if len(members) > 1)
            return round(hops * (1 - cross_tor_share(tree, layout)))

        return max(options, key=local_hops)


def _under_the_same_tors(tree: FatTree, running: Sequence[Group], groups: Iterable[Group]) -> list[Group]:
    """Those of ``running``, which is sorted, that share a ToR with any of ``groups``."""
    tors = {tree.tor_of(node) for group in groups for node in group}
    nodes = {node for tor in tors for node in tree.nodes_under(tor)}
    found = set()
    for node in nodes:
        last_to_start = running[bisect_left(running, (node + 1,)) - 1]
        if node in last_to_start:
            found.add(last_to_start)
    return list(found)


def _newcomers(broken: Sequence[Group], formed: Iterable[Group]) -> int:
    """The nodes of new groups that were in no broken one."""
    return len(set(chain(*formed)).difference(*broken))
