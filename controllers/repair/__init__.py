"""What to run after a fault: as many groups as fit, then the fewest disturbed, then the least traffic across ToRs."""

from bisect import bisect_left, insort
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

from hbdlab.controllers.arcs.free_arcs import FreeArcs, Stuck, is_whole
from hbdlab.controllers.placement import place
from hbdlab.controllers.placement.dp_layout import cross_tor_share, dp_layout
from hbdlab.controllers.repair.bypass import bypasses
from hbdlab.controllers.repair.moves import FEW_GROUPS, Moves
from hbdlab.controllers.repair.shifts import Shift, gentlest_shifts
from hbdlab.topologies.cluster import Cluster, Demand
from hbdlab.topologies.damage import Damage
from hbdlab.topologies.hbd.circuits import lit_hops
from hbdlab.topologies.nodes import Group


def repair(
    cluster: Cluster, demand: Demand, settled: Sequence[Group], damage: Damage, stuck: Stuck | None = None
) -> list[Group]:
    """The groups to run, given those that ran before the burst of faults and all that is broken now.

    ``stuck`` names the lit nodes that cannot be rewired, with the hops that each has lit.
    """
    size = demand.tp // cluster.ring.gpus_per_node
    if not settled and not stuck:
        return place(cluster, demand, damage)
    return sorted(_Repair(cluster, demand, size, damage, stuck or {}).plan(sorted(settled)))


@dataclass(frozen=True)
class _Repair:
    cluster: Cluster
    demand: Demand
    size: int
    damage: Damage
    stuck: Stuck

    def plan(self, settled: Sequence[Group]) -> list[Group]:
        suspects = {*self.damage.nodes, *chain(*self.damage.fibres), *self.stuck}
        intact: list[Group] = []
        broken: list[Group] = []
        for group in settled:
            sound = len(group) == self.size and (suspects.isdisjoint(group) or self._is_sound(group))
            (intact if sound else broken).append(group)
        wanted = min(self.demand.groups, (self.cluster.ring.nodes - len(self.damage.nodes)) // self.size)
        if len(intact) >= wanted:
            return intact[:wanted]

        groups = self._rebuild(intact, broken, wanted)
        if len(groups) == wanted:
            return groups
        packed = self._open.pack()
        wanted = min(wanted, len(packed))
        if len(groups) >= wanted:
            return groups

        need = wanted - len(intact)
        shifts = gentlest_shifts(self._open, intact, need) or [Shift(intact, list(map(self._open.group, packed)))]
        if shifts[0].dissolved and len(between := self._interleaved(intact)) >= need:
            return intact + between[:need]
        plans = [self._refine(intact, broken, shift, wanted) for shift in shifts]
        plans.sort(key=lambda plan: (_newcomers(broken, set(plan).difference(intact)), sorted(plan)))
        return self._least_crossing([], plans)

    def _is_sound(self, group: Group) -> bool:
        if not is_whole(group, self.damage):
            return False
        return self.stuck.keys().isdisjoint(group) or all(
            self.stuck.get(node, hops) == hops for node, hops in lit_hops(self.cluster.ring, group).items()
        )

    @cached_property
    def _open(self) -> FreeArcs:
        """The ring with nothing running on it."""
        return self._beside([])

    def _beside(self, groups: Sequence[Group]) -> FreeArcs:
        arcs = FreeArcs(self.cluster.ring, self.size, self.damage, self.stuck)
        arcs.fence(groups)
        return arcs

    def _rebuild(self, intact: Sequence[Group], broken: Sequence[Group], wanted: int) -> list[Group]:
        """The common case: each broken group in turn bypasses its fault, or else moves, and nobody else is touched."""
        groups, arcs = list(intact), self._beside(intact)
        homeless: list[Group] = []

        def run_one_of(options: Iterable[Group]) -> Group:
            chosen = self._least_crossing(groups, [[option] for option in dict.fromkeys(options)])
            arcs.fence(chosen)
            insort(groups, chosen[0])
            return chosen[0]

        for old in broken:
            if len(groups) < wanted and (options := bypasses(arcs, old)):
                run_one_of(options)
            else:
                homeless.append(old)
        if len(groups) < wanted:
            moves = Moves(arcs, self.cluster.tree, self.demand.dp, groups)
            while len(groups) < wanted and (options := moves.options(homeless.pop() if homeless else ())):
                moves.take(run_one_of(options))
        return groups

    def _interleaved(self, intact: Sequence[Group]) -> list[Group]:
        """Groups that reach spares inside others' arcs, such as a bypassed node that has since been repaired."""
        taken = Damage(self.damage.nodes.union(*intact), self.damage.fibres)
        arcs = FreeArcs(self.cluster.ring, self.size, taken, self.stuck)
        return [arcs.group(line) for line in arcs.pack()]

    def _refine(self, intact: Sequence[Group], broken: Sequence[Group], shift: Shift, wanted: int) -> list[Group]:
        """A shift packs its groups tight. Let each settle back on as many of an old group's nodes as it can."""
        dissolved = set(shift.dissolved)
        kept = [group for group in intact if group not in dissolved]
        ran = set(chain(*broken, *dissolved))
        formed = sorted(shift.formed, key=ran.isdisjoint)[: wanted - len(kept)]
        if len(formed) <= FEW_GROUPS:
            olds = [*broken, *shift.dissolved]
            for index in reversed(range(len(formed))):
                old = max(olds, key=lambda group: len(set(group).intersection(formed[index])), default=())
                others = sorted([*kept, *formed[:index], *formed[index + 1 :]])
                if old and (options := bypasses(self._beside(others), old)):
                    (formed[index],) = self._least_crossing(others, [[option] for option in options])
                    olds.remove(old)
        return kept + formed

    def _least_crossing(self, others: Sequence[Group], options: Sequence[list[Group]]) -> list[Group]:
        """The first of the options that, run beside ``others``, sends the least DP traffic across ToRs.

        ``others`` is sorted, so that of many groups those under the options' ToRs can be looked up.
        """
        tree, dp = self.cluster.tree, self.demand.dp
        if dp == 1 or len(options) == 1:
            return options[0]
        if len(others) > FEW_GROUPS:
            tors = {tree.tor_of(node) for option in options for group in option for node in group}
            near = {node for tor in tors for node in tree.nodes_under(tor)}
            holders = ((node, others[bisect_left(others, (node + 1,)) - 1]) for node in near)
            others = list({group for node, group in holders if node in group})

        def local_hops(option: list[Group]) -> int:
            """Not a share: among a few of many groups, one that is left without a partner would seem to cross none."""
            layout = dp_layout(self.cluster, [*others, *option], dp)
            hops = self.size * sum(len(members) for members in layout.sets if len(members) > 1)
            return round(hops * (1 - cross_tor_share(tree, layout)))

        return max(options, key=local_hops)


def _newcomers(broken: Sequence[Group], formed: Iterable[Group]) -> int:
    """The nodes of new groups that were in no broken one."""
    return len(set(chain(*formed)).difference(*broken))
