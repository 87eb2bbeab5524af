"""The TP groups that belong to one job."""

from collections.abc import Callable, Collection, Iterator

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
        self._emit = emit
        self._groups: set[Group] = set()

    def __len__(self) -> int:
        return len(self._groups)

    def __iter__(self) -> Iterator[Group]:
        return iter(self._groups)

    def __contains__(self, group: object) -> bool:
        return group in self._groups

    def change(self, t: float, broken: Collection[Group], formed: Collection[Group]) -> None:
        if not broken and not formed:
            return
        self._groups.difference_update(broken)
        self._groups.update(formed)
        self._emit(RingsChanged.of(t, sorted(broken), sorted(formed)))
        for listener in self.listeners:
            listener(broken, formed)
