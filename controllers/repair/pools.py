"""The same rule on the rivals: as many groups as fit, then the fewest disturbed.

Any nodes of a pool can form a group, so moving a whole group never wins another, and none is ever disturbed.
"""

from collections.abc import Sequence

from hbdlab.topologies.cluster import Demand
from hbdlab.topologies.damage import Damage
from hbdlab.topologies.hbd.pooled import PooledHbd
from hbdlab.topologies.nodes import Group


def regroup_in_pools(hbd: PooledHbd, demand: Demand, settled: Sequence[Group], damage: Damage) -> list[Group]:
    """A broken group takes spares of its own pool. If there are too few, it moves to the first pool with room."""
    size = demand.tp // hbd.gpus_per_node

    def works(group: Group) -> bool:
        return damage.nodes.isdisjoint(group) and damage.fibres.isdisjoint(hbd.fibres_of(group))

    groups = [group for group in sorted(settled) if works(group)][: demand.groups]
    if len(groups) == demand.groups:
        return groups
    broken = sorted(set(settled).difference(groups))
    taken = damage.nodes.union(*groups, *broken)
    spares = [[node for node in pool if node not in taken] for pool in hbd.pools(size)]
    for old in broken:
        free = spares[old[0] // hbd.pool_nodes(size)]
        kept = [node for node in old if node not in damage.nodes]
        mended = tuple(sorted(kept + free[: size - len(kept)]))
        if len(mended) == size and works(mended):
            groups.append(mended)
            del free[: size - len(kept)]
        else:
            free += kept
    for free in spares:
        free.sort()
        groups += filter(works, (tuple(free[first : first + size]) for first in range(0, len(free) - size + 1, size)))
    return sorted(groups[: demand.groups])
