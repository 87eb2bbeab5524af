"""``repair`` for one job through many faults. It keeps its indexes, so a fault costs little on a large cluster."""

from itertools import chain

from hbdlab.controllers.arcs.free_arcs import is_whole
from hbdlab.controllers.placement import PLACEMENTS
from hbdlab.controllers.placement.spares import unusable_nodes
from hbdlab.controllers.repair import repair
from hbdlab.controllers.repair.cures import RingRepair
from hbdlab.controllers.repair.pools import PoolRepair
from hbdlab.controllers.repair.running import RunningGroups
from hbdlab.topologies.cluster import Cluster, Demand
from hbdlab.topologies.damage import Damage
from hbdlab.topologies.hbd.pooled import PooledHbd
from hbdlab.topologies.nodes import Group


class OngoingRepair:
    def __init__(self, cluster: Cluster, demand: Demand) -> None:
        self._cluster, self._demand = cluster, demand
        self._settled = self._planned = frozenset[Group]()
        self._settled_damage = self._damage = Damage()
        self._indexed: _OnTheRing | _InPools | None = None

    def settle(self) -> None:
        """Further plans start from the last one."""
        self._settled, self._settled_damage = self._planned, self._damage
        if self._indexed:
            self._indexed.settle()

    def plan(self, damage: Damage) -> frozenset[Group]:
        """What ``repair`` makes of the settled groups."""
        cluster, demand, settled = self._cluster, self._demand, self._settled
        self._damage = damage
        if not settled or demand.placement not in PLACEMENTS:  # a plug-in is asked about the whole cluster anyway
            self._indexed = None
            self._planned = frozenset(repair(cluster, demand, sorted(settled), damage))
            return self._planned
        if not self._indexed and isinstance(cluster.hbd, PooledHbd):
            self._indexed = _InPools(cluster.hbd, cluster, demand, settled)
        self._indexed = self._indexed or _OnTheRing(cluster, demand, settled)
        changed = self._indexed.changed(settled, self._settled_damage, damage)
        self._planned = (settled - changed) | (changed - settled) if changed else settled
        return self._planned


class _OnTheRing:
    def __init__(self, cluster: Cluster, demand: Demand, settled: frozenset[Group]) -> None:
        self._cluster, self._demand = cluster, demand
        self._running = RunningGroups(cluster, demand.dp, settled)
        """The planned groups. What it has as ``changed`` is how they differ from the settled ones."""

    def settle(self) -> None:
        self._running.changed.clear()

    def changed(self, settled: frozenset[Group], before: Damage, damage: Damage) -> set[Group]:
        """The groups that go or come. The settled ones were whole ``before``."""
        running = self._running
        running.toggle(list(running.changed))
        suspects = running.holding(chain(damage.nodes - before.nodes, *(damage.fibres - before.fibres)))
        broken = sorted(group for group in suspects if not is_whole(group, damage))
        running.remove(broken)
        RingRepair(self._cluster, self._demand, damage, {}, running).mend(broken)
        return running.changed


class _InPools:
    def __init__(self, hbd: PooledHbd, cluster: Cluster, demand: Demand, settled: frozenset[Group]) -> None:
        self._hbd, self._cluster, self._demand = hbd, cluster, demand
        self._group_of = {node: group for group in settled for node in group}
        self._idle = set(range(hbd.nodes)).difference(self._group_of)
        self._broken: list[Group] = []
        self._formed: list[Group] = []

    def settle(self) -> None:
        for node in chain(*self._broken):
            del self._group_of[node]
            self._idle.add(node)
        self._group_of.update((node, group) for group in self._formed for node in group)
        self._idle.difference_update(*self._formed)
        self._broken, self._formed = [], []

    def changed(self, settled: frozenset[Group], before: Damage, damage: Damage) -> set[Group]:
        hbd, demand, group_of = self._hbd, self._demand, self._group_of
        unusable = unusable_nodes(hbd, demand.tp // hbd.gpus_per_node, damage)
        self._broken = broken = sorted({group_of[node] for node in unusable - self._idle})
        self._formed = []
        if broken or len(settled) < demand.groups:
            spares = self._idle - unusable
            self._formed = PoolRepair(hbd, self._cluster, demand, settled, broken, group_of, spares).formed(unusable)
        return {*broken, *self._formed}
