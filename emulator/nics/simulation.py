"""The reconciler in simulated time, where every step takes exactly as long as the scenario says."""

import heapq
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from itertools import count

from hbdlab.emulator.nics.reconciler import Reconciler, Step
from hbdlab.emulator.nics.spec import NicsSpec, Revision
from hbdlab.emulator.spec import RunSpec
from hbdlab.topologies.cluster import Cluster
from hbdlab.topologies.faults import Fault
from hbdlab.topologies.health import Health


class Simulation:
    def __init__(self, spec: NicsSpec, cluster: Cluster) -> None:
        self.now, self.health = 0.0, Health()
        self.lines: list[tuple[float, str]] = []
        self.steps: list[tuple[float, Step]] = []
        self.faults: list[Fault] = []
        """All that happens to the hardware: the rollout's faults, and those that it was given."""
        self.reconciler = Reconciler(spec, cluster, lambda line: self.lines.append((self.now, line)))
        self._agenda: list[tuple[float, int, Callable[[], None]]] = []
        self._order = count()

    @classmethod
    def of_run(cls, spec: RunSpec, nics: NicsSpec) -> "Simulation":
        """A run's changes and faults, played to their end."""
        simulation = cls(nics, spec.cluster)
        simulation.reconciler.settle()
        simulation.play(nics.changes, spec.faults)
        return simulation

    def play(self, changes: Iterable[Revision], faults: Iterable[Fault] = ()) -> None:
        for fault in faults:
            self._at(fault.at_s, partial(self._strike, fault))
        for change in changes:
            self._at(change.at_s, partial(self.reconciler.apply, change))
        self._react()
        while self._agenda:
            self.now = self._agenda[0][0]
            while self._agenda and self._agenda[0][0] == self.now:
                heapq.heappop(self._agenda)[2]()
            self._react()

    def _at(self, time: float, action: Callable[[], None]) -> None:
        # Rounded, so that two nodes whose steps add up to the same time meet there.
        heapq.heappush(self._agenda, (round(time, 9), next(self._order), action))

    def _strike(self, fault: Fault) -> None:
        if rest := self.reconciler.strike(fault):
            self._inject(replace(rest, at_s=self.now))

    def _inject(self, fault: Fault) -> None:
        self.health = self.health.after(fault)
        self.faults.append(fault)

    def _react(self) -> None:
        reconciler = self.reconciler
        for step in reconciler.due():
            self.steps.append((self.now, step))
            self._at(self.now + step.seconds, partial(reconciler.finish, step))
        leaving, returning = reconciler.corrections(reconciler.touched, self.health, self.now)
        reconciler.touched.clear()
        for fault in leaving + returning:
            self._inject(fault)
