"""Serve the jobs one at a time. Each is placed or repaired as if it were alone on the nodes that the others leave."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence, Set
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from hbdlab.controllers.arcs.free_arcs import FreeArcs, Stuck
from hbdlab.controllers.placement import PLACEMENTS, place
from hbdlab.controllers.placement.spares import unusable_nodes, usable_pools
from hbdlab.controllers.repair import repair
from hbdlab.controllers.sharing.jobs import Held, JobDemand, tiers, yielding_to
from hbdlab.topologies.cluster import Cluster
from hbdlab.topologies.damage import Damage
from hbdlab.topologies.hbd.pooled import PooledHbd
from hbdlab.topologies.nodes import Group

MOST_VICTIMS_TRIED = 16
"""Of up to so many groups that a job would take, each is tried for whether it can do without."""
_NO_NODES: Set[int] = frozenset()


class _Yielding(NamedTuple):
    """The jobs that have nodes for some priority to take."""

    jobs: list[JobDemand]
    nodes: int


class Allocation:
    def __init__(self, cluster: Cluster, jobs: Sequence[JobDemand], held: Held, damage: Damage, stuck: Stuck) -> None:
        self._cluster, self._jobs, self._held, self._damage, self._stuck = cluster, jobs, held, damage, stuck
        self._unusable = unusable_nodes(cluster.hbd, 1, damage) if isinstance(cluster.hbd, PooledHbd) else damage.nodes
        self._holders = [job for job in jobs if held.get(job.name)]
        """Those that have had groups, in order of arrival. In a long queue they are few."""
        self._groups: dict[str, list[Group]] = defaultdict(list)
        self._groups.update((job.name, self._still_wanted(job)) for job in self._holders)
        self._claims = {name: set(chain(*groups)) - self._unusable for name, groups in self._groups.items()}
        """The nodes of each job. Until its turn it also keeps what is left of its broken groups."""
        self._busy = set[int]().union(*self._claims.values())
        self._lower: dict[int, _Yielding] = {}
        self._rooms: dict[tuple[int, int | None], int] = {}
        """For a long queue: the room for a job with no nodes, by its size and the priority by which it takes more."""

    def serve_all(self) -> dict[str, list[Group]]:
        for tier in tiers(self._jobs):
            running: list[JobDemand] = []
            queued: list[JobDemand] = []
            for job in tier:
                (queued if job.is_queued(self._held) else running).append(job)
            for job in running:
                if not self._runs_on_all(job):
                    self._serve(job, 0)
            # A job that is served may let go of nodes, or shift off them, which an earlier one can then use.
            short = [job for job in running if len(self._groups[job.name]) < job.demand.groups]
            while any(map(self._serve_if_short, short)):
                pass
            for job in queued:
                self._serve(job, job.demand.groups)
        return dict(self._groups)

    def starting_point(self, job: JobDemand) -> list[Group]:
        """What ``repair`` is to start from. Groups of a former size are first cut afresh on their own nodes."""
        groups = self._groups[job.name]
        if all(len(group) == job.size(self._cluster) for group in groups):
            return groups
        others = set(range(self._cluster.hbd.nodes)) - self._claims[job.name]
        demand = job.demand if job.demand.placement in PLACEMENTS else replace(job.demand, placement="packed")
        recut = place(self._cluster, demand, self._damage, others.union(self._stuck))
        if isinstance(self._cluster.hbd, PooledHbd):
            return recut
        used = set(chain(*recut))
        return recut + [group for group in groups if used.isdisjoint(group)]  # These can grow, as by a bypass.

    def _still_wanted(self, job: JobDemand) -> list[Group]:
        """A job that now wants fewer groups lets go of the others before anybody is served, the broken ones first."""
        groups = list(self._held.get(job.name, ()))
        if len(groups) > job.demand.groups and len(self._jobs) > 1:
            whole = sorted(group for group in groups if len(group) == job.size(self._cluster) and self._works(group))
            if len(whole) >= job.demand.groups:
                return whole[: job.demand.groups]
        return groups

    def _works(self, group: Group) -> bool:
        cut = self._damage.fibres
        return self._unusable.isdisjoint(group) and (not cut or cut.isdisjoint(self._cluster.hbd.fibres_of(group)))

    def _runs_on(self, job: JobDemand, group: Group) -> bool:
        return len(group) == job.size(self._cluster) and self._claims[job.name].issuperset(group) and self._works(group)

    def _runs_on_all(self, job: JobDemand) -> bool:
        groups, size = self._groups[job.name], job.size(self._cluster)
        if self._damage.fibres:
            return all(self._runs_on(job, group) for group in groups)
        return set(map(len, groups)) <= {size} and len(self._claims.get(job.name, _NO_NODES)) == size * len(groups)

    def _yielding_to(self, job: JobDemand) -> _Yielding:
        if job.priority not in self._lower:
            jobs = [other for other in yielding_to(job, self._holders) if self._claims[other.name]]
            self._lower[job.priority] = _Yielding(jobs, sum(len(self._claims[other.name]) for other in jobs))
        return self._lower[job.priority]

    def _serve_if_short(self, job: JobDemand) -> bool:
        have = len(self._groups[job.name])
        return have < job.demand.groups and self._serve(job, have + 1)

    def _serve(self, job: JobDemand, at_least: int) -> bool:
        """Give a job all that it can get, unless that is less than ``at_least`` groups."""
        if at_least and not self._may_fit(job, at_least):
            return False
        lower, taken = self._yielding_to(job).jobs, self._busy - self._claims.get(job.name, _NO_NODES)
        if lower and not self._groups[job.name] and job.demand.placement in PLACEMENTS:
            # A placement is slow, and what it will give is known beforehand.
            have = self._room(job.size(self._cluster), taken)
            groups = self._by_taking(job, taken, lower, have) or self._repaired(job, taken)
        else:
            groups = self._repaired(job, taken)
            groups = max(groups, self._by_taking(job, taken, lower, len(groups)), key=len)
        if len(groups) < at_least:
            return False
        nodes = set(chain(*groups))
        for other in lower:
            self._claims[other.name] -= nodes
        self._groups[job.name], self._claims[job.name] = groups, nodes
        self._busy = taken | nodes
        self._rooms.clear()
        self._lower.clear()
        return True

    def _may_fit(self, job: JobDemand, count: int) -> bool:
        """Most jobs that wait must go on waiting. This finds that out with far less work than a placement."""
        size, own, lower = job.size(self._cluster), self._claims.get(job.name, _NO_NODES), self._yielding_to(job)
        free = self._cluster.hbd.nodes - len(self._unusable) - len(self._busy)
        if free + len(own) + lower.nodes < count * size:
            return False
        if job.demand.placement not in PLACEMENTS:
            return True  # It may know groups that ``_room`` does not count.
        within_reach = (self._claims[other.name] for other in lower.jobs)
        if own:
            return self._room(size, self._busy.difference(own, *within_reach)) >= count
        key = size, job.priority if lower.jobs else None
        if key not in self._rooms:
            self._rooms[key] = self._room(size, self._busy.difference(*within_reach))
        return self._rooms[key] >= count

    def _room(self, size: int, taken: Set[int]) -> int:
        """How many groups fit beside the nodes that are taken."""
        hbd = self._cluster.hbd
        if isinstance(hbd, PooledHbd):
            return sum(len(pool) // size for pool in usable_pools(hbd, size, self._damage, taken))
        return FreeArcs(self._cluster.ring, size, self._damage.with_nodes(taken), self._stuck).most_lines()

    def _repaired(self, job: JobDemand, taken: Set[int]) -> list[Group]:
        stuck = {node: hops for node, hops in self._stuck.items() if node not in taken}
        return repair(self._cluster, job.demand, self.starting_point(job), self._damage, stuck, taken)

    def _by_taking(self, job: JobDemand, taken: set[int], lower: Sequence[JobDemand], have: int) -> list[Group]:
        """The job's groups if it takes few of ``lower``'s. Empty unless that is more than it would ``have``."""
        if not lower or have >= job.demand.groups:
            return []
        size = job.size(self._cluster)

        def room_without(victims: Sequence[Set[int]]) -> int:
            return self._room(size, taken.difference(*victims))

        def overlapped(victims: Sequence[Set[int]], groups: Sequence[Group]) -> list[Set[int]]:
            nodes = set(chain(*groups))
            return [victim for victim in victims if not nodes.isdisjoint(victim)]

        victims = self._victims(lower)
        goal = min(job.demand.groups, room_without(victims))
        if goal <= have:
            return []
        enough = bisect_left(range(len(victims)), goal, key=lambda count: room_without(victims[:count]))
        groups = self._repaired(job, taken.difference(*victims[:enough]))
        victims = overlapped(victims[:enough], groups)
        if len(victims) > MOST_VICTIMS_TRIED:
            return groups
        needed = victims
        for victim in reversed(victims):
            fewer = [other for other in needed if other is not victim]
            if room_without(fewer) >= len(groups):
                needed = fewer
        return groups if needed is victims else self._repaired(job, taken.difference(*needed))

    def _victims(self, lower: Sequence[JobDemand]) -> list[Set[int]]:
        """The nodes of each of their groups, in the order in which to take them. Broken ones cost no job a step."""
        broken: list[Set[int]] = []
        running: list[Set[int]] = []
        for job in lower:
            for group in sorted(self._groups[job.name], reverse=True):
                (running if self._runs_on(job, group) else broken).append(self._claims[job.name].intersection(group))
        return broken + running
