"""What to run after a fault: as many groups as fit, then the fewest disturbed, then the least traffic across ToRs.

``repair`` is a pure function of the groups that ran and of all that is broken now. The job stands still while it runs,
so it tries the cheap and gentle cures first, and stops at the first that gives enough groups:

1. A broken group *bypasses* its fault: it keeps its other nodes, and takes a spare beside them (``bypass``).
2. It *moves* to free nodes elsewhere (``moves``).
3. A new group is *interleaved* with running ones, on spares that lie inside their arcs.
4. Healthy groups *shift* along the ring, until scattered spares add up to a group (``shifts``).

Only the last disturbs a group that no fault touched. If a group still waits, a user's placement gives a
``second_opinion``. Start reading at ``cures.RingRepair.mend``. The K-Hop Ring's rivals need only the first two cures,
and ``pools`` has those. ``ongoing`` gives the same answers fault after fault, without looking at every group each time.
"""

from collections.abc import Sequence, Set
from itertools import chain

from hbdlab.controllers.arcs.free_arcs import Stuck, is_whole
from hbdlab.controllers.placement import PLACEMENTS, place
from hbdlab.controllers.repair.cures import RingRepair, most_groups
from hbdlab.controllers.repair.pools import regroup_in_pools
from hbdlab.controllers.repair.running import RunningGroups
from hbdlab.controllers.repair.second_opinion import improved_by_the_plugin
from hbdlab.topologies.cluster import Cluster, Demand
from hbdlab.topologies.damage import Damage
from hbdlab.topologies.hbd.circuits import lit_hops
from hbdlab.topologies.hbd.khop import KHopRing
from hbdlab.topologies.hbd.pooled import PooledHbd
from hbdlab.topologies.nodes import Group


def repair(
    cluster: Cluster,
    demand: Demand,
    settled: Sequence[Group],
    damage: Damage,
    stuck: Stuck | None = None,
    taken: Set[int] = frozenset(),
) -> list[Group]:
    """The groups to run, given those that ran before the burst of faults and all that is broken now.

    ``stuck`` names the lit nodes that cannot be rewired, with the hops that each has lit. Other jobs have
    ``taken`` some nodes, which a fibre can hop over like dead ones.
    """
    if not settled and not stuck:
        return place(cluster, demand, damage, taken)
    if isinstance(cluster.hbd, PooledHbd):
        return regroup_in_pools(cluster.hbd, cluster, demand, settled, damage, taken)
    damage = damage.with_nodes(taken)
    groups, broken = _split(cluster.ring, demand, sorted(settled), damage, stuck or {})
    if len(groups) >= (wanted := most_groups(cluster, demand, damage)):
        del groups[wanted:]
    else:
        running = RunningGroups(cluster, demand.dp, groups)
        RingRepair(cluster, demand, damage, stuck or {}, running).mend(broken)
        groups = running.groups
    if demand.placement in PLACEMENTS:
        return groups
    return improved_by_the_plugin(cluster, demand, groups, damage, stuck or {})


def _split(
    ring: KHopRing, demand: Demand, settled: Sequence[Group], damage: Damage, stuck: Stuck
) -> tuple[list[Group], list[Group]]:
    """The groups that can go on as they are, and those that cannot."""
    size = demand.tp // ring.gpus_per_node
    # Nearly every group is far from any fault, and one test against this set shows it.
    suspects = {*damage.nodes, *chain(*damage.fibres), *stuck}
    intact: list[Group] = []
    broken: list[Group] = []
    for group in settled:
        if len(group) == size and (suspects.isdisjoint(group) or _is_sound(ring, group, damage, stuck)):
            intact.append(group)
        else:
            broken.append(group)
    return intact, broken


def _is_sound(ring: KHopRing, group: Group, damage: Damage, stuck: Stuck) -> bool:
    """Whether it is whole, and each of its stuck nodes is lit as it needs."""
    if not is_whole(group, damage):
        return False
    return stuck.keys().isdisjoint(group) or all(
        stuck.get(node, hops) == hops for node, hops in lit_hops(ring, group).items()
    )
