"""The TP groups that belong to one job, and how long it waits for one that broke."""

import math
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager

from hbdlab.emulator.events import Emit, RingsChanged
from hbdlab.emulator.job.recoveries import Recoveries
from hbdlab.emulator.job.spec import Job
from hbdlab.topologies.cluster import Cluster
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
        self._health = Health()
        self._emit = emit
        self._groups: set[Group] = set()

    def __len__(self) -> int:
        return len(self._groups)

    def __iter__(self) -> Iterator[Group]:
        return iter(self._groups)

    def __contains__(self, group: object) -> bool:
        return group in self._groups

    @property
    def too_few(self) -> bool:
        """Whether no step can end on these, however long the job has waited."""
        return len(self._groups) < (self.job.demand.groups if self.job.synchronous else 1)

    def awaits_one(self, now: float) -> bool:
        """Whether a group has broken, and the job's patience has yet to run out."""
        return len(self._groups) < self._awaited and now < self.patience_ends

    def hold_the_job(self, now: float) -> bool:
        return self.too_few or self.awaits_one(now)

    @contextmanager
    def working(self, listener: GroupListener, fault_listener: Callable[[Fault], None]) -> Iterator[None]:
        """While the job runs. Its listener hears first, so that the others see what it aborts."""
        self.listeners.insert(0, listener)
        self.fault_listeners.append(fault_listener)
        self._has_worked = True
        try:
            yield
        finally:
            self.listeners.remove(listener)
            self.fault_listeners.remove(fault_listener)

    @contextmanager
    def struck_by(self, fault: Fault, t: float, health: Health) -> Iterator[None]:
        """The groups that break inside this block are those that the fault hit. ``health`` is what it leaves."""
        before, self._health = self._health, health
        for listener in self.fault_listeners:
            listener(fault)
        if fault.kind in ("repair", "mend", "undrain") and self.recoveries.under_way:
            self.recoveries.hardware_came_back(before.damage(self.cluster), health.damage(self.cluster))
        with self.recoveries.striking(fault, t):
            yield

    def change(self, t: float, broken: Collection[Group], formed: Collection[Group]) -> None:
        if not broken and not formed:
            return
        if broken and self._has_worked and not self.job.synchronous:
            # Every break starts the wait afresh, and what an earlier one lost is still awaited.
            still_awaited = self._awaited if t < self.patience_ends else 0
            self._awaited = max(len(self._groups), still_awaited)
            self.patience_ends = t + self.job.patience_s
        self._groups.difference_update(broken)
        self._groups.update(formed)
        self._emit(RingsChanged.of(t, sorted(broken), sorted(formed)))
        for listener in self.listeners:
            listener(broken, formed)
        self.recoveries.groups_changed(t, broken, formed, len(self._groups))
