"""The TP groups that belong to one job, and how long it waits for one that broke."""

import math
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager

from hbdlab.emulator.events import Emit, RingsChanged
from hbdlab.emulator.job.spec import Job
from hbdlab.topologies.nodes import Group

GroupListener = Callable[[Collection[Group], Collection[Group]], None]
"""Takes the groups that broke and those that formed."""


class JobGroups(Collection[Group]):
    """The groups that the job can run on right now. The fabric changes them, and all else listens."""

    def __init__(self, job: Job, emit: Emit) -> None:
        self.job = job
        self.listeners: list[GroupListener] = []
        self.at_work = False
        """Whether the job is running its steps."""
        self.patience_ends = -math.inf
        self._awaited = 0
        self._has_worked = False
        """A ring that comes and goes before the job has begun is not waited for."""
        self._emit = emit
        self._groups: set[Group] = set()

    def __len__(self) -> int:
        return len(self._groups)

    def __iter__(self) -> Iterator[Group]:
        return iter(self._groups)

    def __contains__(self, group: object) -> bool:
        return group in self._groups

    def awaits_one(self, now: float) -> bool:
        """Whether a group has broken, and the job's patience has not run out."""
        return len(self._groups) < self._awaited and now < self.patience_ends

    @contextmanager
    def working(self, listener: GroupListener) -> Iterator[None]:
        """While the job runs. Its listener hears first, so that the others see what it aborts."""
        self.listeners.insert(0, listener)
        self.at_work = self._has_worked = True
        try:
            yield
        finally:
            self.at_work = False
            self.listeners.remove(listener)

    def change(self, t: float, broken: Collection[Group], formed: Collection[Group]) -> None:
        if not broken and not formed:
            return
        if broken and self._has_worked:
            # Every break starts the wait afresh, and what an earlier one lost is still awaited.
            still_awaited = self._awaited if t < self.patience_ends else 0
            self._awaited = max(len(self._groups), still_awaited)
            self.patience_ends = t + self.job.patience_s
        self._groups.difference_update(broken)
        self._groups.update(formed)
        self._emit(RingsChanged.of(t, sorted(broken), sorted(formed)))
        for listener in self.listeners:
            listener(broken, formed)
