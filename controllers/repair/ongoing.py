"""``repair`` for one job through many faults. It keeps its indexes, so a fault costs little on a large ring."""

from itertools import chain

from hbdlab.controllers.arcs.free_arcs import is_whole
from hbdlab.controllers.placement import PLACEMENTS
from hbdlab.controllers.repair import repair
from hbdlab.controllers.repair.cures import RingRepair
from hbdlab.controllers.repair.running import RunningGroups
from hbdlab.topologies.cluster import Cluster, Demand
from hbdlab.topologies.damage import Damage
from hbdlab.topologies.hbd.khop import KHopRing
from hbdlab.topologies.nodes import Group


class OngoingRepair:
    def __init__(self, cluster: Cluster, demand: Demand) -> None:
        self._cluster, self._demand = cluster, demand
        self._settled = self._planned = frozenset[Group]()
        self._settled_damage = self._damage = Damage()
        self._running: RunningGroups | None = None
        """The planned groups. What it has as ``changed`` is how they differ from the settled ones."""

    def settle(self) -> None:
        """Further plans start from the last one."""
        self._settled, self._settled_damage = self._planned, self._damage
        if self._running is not None:
            self._running.changed.clear()

    def plan(self, damage: Damage) -> frozenset[Group]:
        """What ``repair`` makes of the settled groups."""
        self._damage = damage
        if self._settled and isinstance(self._cluster.hbd, KHopRing) and self._demand.placement in PLACEMENTS:
            changed = self._repair_the_ring(damage)
            self._planned = frozenset(changed ^ self._settled) if changed else self._settled
        else:
            self._running = None
            self._planned = frozenset(repair(self._cluster, self._demand, sorted(self._settled), damage))
        return self._planned

    def _repair_the_ring(self, damage: Damage) -> set[Group]:
        if self._running is None:
            self._running = RunningGroups(self._cluster, self._demand.dp, self._settled)
        running, before = self._running, self._settled_damage
        running.toggle(list(running.changed))
        suspects = running.holding(chain(damage.nodes - before.nodes, *(damage.fibres - before.fibres)))
        broken = sorted(group for group in suspects if not is_whole(group, damage))
        running.remove(broken)
        RingRepair(self._cluster, self._demand, damage, {}, running).mend(broken)
        return running.changed
