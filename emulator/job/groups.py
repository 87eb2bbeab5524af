"""The TP groups that belong to one job, which of them hang or lag, and how long it waits for one that broke."""

import math
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace

from hbdlab.emulator.events import Emit, RingsChanged
from hbdlab.emulator.job.recoveries import Recoveries
from hbdlab.emulator.job.seating import Seating, Seats
from hbdlab.emulator.job.spec import Job
from hbdlab.emulator.workloads.staged import StagedWorkload
from hbdlab.topologies.cluster import Cluster
from hbdlab.topologies.damage import Damage
from hbdlab.topologies.faults import Fault
from hbdlab.topologies.health import Health
from hbdlab.topologies.nodes import Group

GroupListener = Callable[[Collection[Group], Collection[Group]], None]
"""Takes the groups that broke and those that formed."""


class JobGroups(Collection[Group]):
    """The groups that the job can run on right now. The fabric changes them, and all else listens."""

    def __init__(self, job: Job, cluster: Cluster, emit: Emit) -> None:
        self.job, self.cluster = job, cluster
        self.listeners: list[GroupListener] = []
        self.fault_listeners: list[Callable[[Fault], None]] = []
        self.recoveries = Recoveries(job.demand.groups, emit)
        self.patience_ends = -math.inf
        self._awaited = 0
        self._has_worked = False
        """A ring that comes and goes before the job has begun is not waited for."""
        self.health = Health()
        self.hung: set[Group] = set()
        """Those with a hung node. The fabric takes them for whole, and so does the job, which waits for them."""
        self._slow: dict[Group, float] = {}
        self._emit = emit
        self._groups: set[Group] = set()
        self._frozen: frozenset[Group] | None = None
        self._seat_afresh()

    def _seat_afresh(self) -> None:
        staged = self.job.workload if isinstance(self.job.workload, StagedWorkload) else None
        afresh = self.job.restarts is not None
        self._seats = Seats(self.cluster, staged.grid, self.job.demand, afresh=afresh) if staged else None
        self._seating: Seating | None = None
        self._seating_is_stale = True

    def __len__(self) -> int:
        return len(self._groups)

    def __iter__(self) -> Iterator[Group]:
        return iter(self._groups)

    def __contains__(self, group: object) -> bool:
        return group in self._groups

    def frozen(self) -> frozenset[Group]:
        """Those of this moment. Steps share one copy until the groups change."""
        if self._frozen is None:
            self._frozen = frozenset(self._groups)
        return self._frozen

    @property
    def responsive(self) -> int:
        """How many are not hung."""
        return len(self._groups) - len(self.hung)

    @property
    def can_compute(self) -> bool:
        return not self.hung

    @property
    def compute_speed(self) -> float:
        """A step's compute ends when that of its slowest node does."""
        return min(self._slow.values(), default=1.0)

    def hold_any(self, nodes: Collection[int]) -> bool:
        return not all(map(set(nodes).isdisjoint, self._groups))

    def speed(self, groups: Collection[Group]) -> float:
        """The same for some of them."""
        return min((speed for group, speed in self._slow.items() if group in groups), default=1.0)

    @property
    def seating(self) -> Seating | None:
        """The whole pipelines of a staged workload, if it has any."""
        if self._seats and self._seating_is_stale:
            self._seating, self._seating_is_stale = self._seats.seat(self._groups), False
        return self._seating

    @property
    def too_few(self) -> bool:
        """Whether no step can end on these, however long the job has waited."""
        if len(self._groups) < (self.job.demand.groups if self.job.synchronous else 1):
            return True
        return self._seats is not None and self._has_worked and not self.seating

    def awaits_one(self, now: float) -> bool:
        """Whether a group has broken, and the job's patience has yet to run out."""
        return len(self._groups) < self._awaited and now < self.patience_ends

    def hold_the_job(self, now: float) -> bool:
        return self.too_few or self.awaits_one(now) or bool(self.hung)

    @contextmanager
    def working(self, listener: GroupListener, fault_listener: Callable[[Fault], None]) -> Iterator[None]:
        """While the job runs. Its listener hears first, so that the others see what it aborts."""
        listeners, fault_listeners = self.listeners, self.fault_listeners
        listeners.insert(0, listener)
        fault_listeners.append(fault_listener)
        self._has_worked = True
        try:
            yield
        finally:
            listeners.remove(listener)
            fault_listeners.remove(fault_listener)

    @contextmanager
    def struck_by(self, fault: Fault, t: float, health: Health) -> Iterator[None]:
        """The groups that break inside this block are those that the fault hit. ``health`` is what it leaves."""
        before, self.health = self.health, health
        hung_before = self.hung
        if (before.hung, before.slow_nodes) != (health.hung, health.slow_nodes):
            self.hung, self._slow = set(), {}
            self._note_ailments(self._groups)
        for listener in self.fault_listeners:
            listener(fault)
        if fault.kind in ("repair", "mend", "undrain") and self.recoveries.under_way:
            self.recoveries.hardware_came_back(self._useless(before), self._useless(health))
        with self.recoveries.striking(fault, t):
            if self.hung != hung_before:
                self.recoveries.groups_changed(t, self.hung - hung_before, hung_before - self.hung, self.responsive)
            if health.hung:
                self.recoveries.ports_went_down(health.without_ranks(self.cluster.dcn))
            yield

    def _useless(self, health: Health) -> Damage:
        damage = health.damage(self.cluster)
        return replace(damage, nodes=damage.nodes | health.hung)

    def _note_ailments(self, groups: Collection[Group]) -> None:
        hung, slow = self.health.hung, self.health.slow_nodes
        for group in groups if hung or slow else ():
            if not hung.isdisjoint(group):
                self.hung.add(group)
            if speeds := [slow[node] for node in group if node in slow]:
                self._slow[group] = min(speeds)

    def _replace(self, broken: Collection[Group], formed: Collection[Group]) -> None:
        self._groups.difference_update(broken)
        self._groups.update(formed)
        self._frozen = None

    def change(self, t: float, broken: Collection[Group], formed: Collection[Group]) -> None:
        if not broken and not formed:
            return
        if broken and self._has_worked and not self.job.synchronous:
            # Every break starts the wait afresh, and what an earlier one lost is still awaited.
            still_awaited = self._awaited if t < self.patience_ends else 0
            self._awaited = max(len(self._groups), still_awaited)
            self.patience_ends = t + self.job.patience_s
        stopped = [group for group in broken if group not in self.hung]
        self._replace(broken, formed)
        self._seating_is_stale = True
        self.hung.difference_update(broken)
        for group in broken:
            self._slow.pop(group, None)
        self._note_ailments(formed)
        self._emit(RingsChanged.of(t, sorted(broken), sorted(formed)))
        for listener in self.listeners:
            listener(broken, formed)
        # An outage is about the groups that can work, so a hung one went when it hung, and is not back by forming.
        started = [group for group in formed if group not in self.hung]
        self.recoveries.groups_changed(t, stopped, started, self.responsive)
