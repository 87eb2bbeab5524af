"""The same rule on the rivals: as many groups as fit, then the fewest disturbed, then the least traffic across ToRs.

Any nodes of a pool can form a group, so moving a whole group never wins another, and none is ever disturbed.
"""

from collections import Counter
from collections.abc import Collection, Container, Iterable, Iterator, Mapping, Sequence, Set
from itertools import chain, islice

from hbdlab.controllers.placement.spares import SparePool, in_runs, unusable_nodes
from hbdlab.topologies.cluster import Cluster, Demand
from hbdlab.topologies.damage import Damage
from hbdlab.topologies.hbd.pooled import PooledHbd
from hbdlab.topologies.nodes import Group


def regroup_in_pools(
    hbd: PooledHbd, cluster: Cluster, demand: Demand, settled: Sequence[Group], damage: Damage, taken: Set[int]
) -> list[Group]:
    """A broken group takes spares of its own pool. If there are too few, it moves to a pool with room."""
    unusable = unusable_nodes(hbd, demand.tp // hbd.gpus_per_node, damage).union(taken)
    intact = sorted(filter(unusable.isdisjoint, settled))
    if len(intact) >= demand.groups:
        return intact[: demand.groups]
    broken = sorted(set(settled).difference(intact))
    group_of = {node: group for group in intact for node in group}
    spares = set(range(hbd.nodes)) - unusable.union(*settled)
    formed = PoolRepair(hbd, cluster, demand, settled, broken, group_of, spares).formed(unusable)
    return sorted([*intact, *formed][: demand.groups])


class PoolRepair:
    def __init__(
        self,
        hbd: PooledHbd,
        cluster: Cluster,
        demand: Demand,
        settled: Collection[Group],
        broken: Sequence[Group],
        group_of: Mapping[int, Group],
        spares: Iterable[int],
    ) -> None:
        """``broken`` is sorted. ``group_of`` has at least the nodes of the other ``settled`` groups."""
        self._hbd, self._dcn, self._demand = hbd, cluster.dcn, demand
        self._settled, self._broken, self._group_of = settled, broken, group_of
        self._size = demand.tp // hbd.gpus_per_node
        self._pool_nodes = hbd.pool_nodes(self._size)
        self._formed: list[Group] = []
        self._free = in_runs(sorted(spares), self._pool_nodes)
        """The spares of each pool that has any."""

    def formed(self, unusable: Container[int]) -> list[Group]:
        """The groups to run beside the intact ones."""
        self._fill([old for old in self._broken if not self._mend(old, unusable)])
        return self._formed

    @property
    def _is_short(self) -> bool:
        return len(self._settled) - len(self._broken) + len(self._formed) < self._demand.groups

    def _mend(self, old: Group, unusable: Container[int]) -> bool:
        """Make a broken group whole in its own pool. If that cannot be, its other nodes become spares."""
        number = old[0] // self._pool_nodes
        kept = [node for node in old if node not in unusable]
        spares = self._free.get(number, [])
        self._free[number] = spares + kept
        if len(self._free[number]) < self._size:
            return False
        lost = [node for node in old if node in unusable]
        stand_ins = islice(self._stand_ins(old, lost, spares), self._size)
        group = SparePool.of(self._hbd, self._size, self._free[number]).take(list(dict.fromkeys(stand_ins)), kept)
        self._free[number] = [node for node in self._free[number] if node not in group]
        self._formed.append(group)
        return True

    def _fill(self, must_move: Sequence[Group]) -> None:
        """Form groups on spares: under the ToRs of those that must move, and then beside those that lack a partner."""
        free = {number: nodes for number, nodes in sorted(self._free.items()) if len(nodes) >= self._size}
        if not free or not self._is_short:
            return
        pools = {number: SparePool.of(self._hbd, self._size, nodes) for number, nodes in free.items()}
        spares = set(chain(*free.values()))
        models = chain(must_move, self._lacking_partners(list(self._formed), must_move))
        partners: list[Group] = []
        while pools and self._is_short:
            model = partners.pop() if partners else next(models, ())
            wishes = self._under_the_same_tors(model, spares)
            matches = [number for number in sorted(wishes) if number in pools]
            number = max(matches, key=lambda number: len(wishes[number]), default=next(iter(pools)))
            group = pools[number].take(wishes.get(number, ()))
            self._formed.append(group)
            spares.difference_update(group)
            if not pools[number].room:
                del pools[number]
            if not model:  # it begins a DP set
                partners += [group] * (self._demand.dp - 1)

    def _stand_ins(self, old: Group, lost: Sequence[int], spares: Sequence[int]) -> Iterator[int]:
        """The spares of a group's pool that suit its DP traffic, the best first."""
        if self._demand.dp == 1:
            return
        by_pool = self._under_the_same_tors([*lost, *self._unmatched_in_its_partner(old)], set(spares))
        yield from chain(*by_pool.values())
        # In an idle rack the partner can follow, when its own turn comes. Other spares are better kept for their racks.
        idle = set(chain(*self._free.values()))
        yield from (node for node in spares if idle.issuperset(self._dcn.nodes_under(node % self._dcn.racks)))

    def _unmatched_in_its_partner(self, old: Group) -> list[int]:
        """Of the group that shares the most racks with ``old``, the nodes in other racks: earlier faults put them out.

        A spare beside one of those wins back the hop across ToRs that this fault costs.
        """
        racks = {node % self._dcn.racks for node in old}
        beside = set(chain(*map(self._dcn.nodes_under, racks)))
        intact = {self._group_of[node] for node in beside if node in self._group_of}.difference(self._broken)
        near = [*sorted(intact), *(group for group in self._formed if not beside.isdisjoint(group))]
        partner = max(near, key=lambda group: len(beside.intersection(group)), default=())
        return [node for node in partner if node not in beside]

    def _lacking_partners(self, mended: Sequence[Group], must_move: Sequence[Group]) -> Iterator[Group]:
        """The groups with most of their nodes in racks whose working nodes do not add up to whole DP rings.

        It looks at every group, so it does nothing until the first is asked for.
        """
        groups = [*sorted(set(self._settled).difference(self._broken)), *mended]
        racks, dp = self._dcn.racks, self._demand.dp
        working = Counter([node % racks for node in chain(*groups, *must_move)])
        short = {rack for rack, nodes in working.items() if nodes % dp}
        lacking = {}
        for group in groups if short else ():
            seats = [node % racks for node in group if node % racks in short]
            if 2 * len(seats) > self._size:
                lacking[frozenset(seats)] = group
        yield from reversed(lacking.values())

    def _under_the_same_tors(self, nodes: Iterable[int], spares: Container[int]) -> dict[int, list[int]]:
        """By pool, a spare in the rack of each of these nodes, where there is one. Without DP it does not matter."""
        found: dict[int, list[int]] = {}
        for rack, count in Counter(node % self._dcn.racks for node in nodes if self._demand.dp > 1).items():
            in_the_rack = [node for node in self._dcn.nodes_under(rack) if node in spares]
            for number, in_the_pool in in_runs(in_the_rack, self._pool_nodes).items():
                found.setdefault(number, []).extend(in_the_pool[:count])
        return found
