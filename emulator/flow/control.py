"""Faults, and the control plane's answer to them in simulated time.

A fault breaks the groups that it hits at once. The controller hears of it after the detection time and takes down the
groups that it moves. After the switching time the new groups exist.
"""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

from hbdlab.emulator.events import Emit, Injected, Recovered, RingsChanged
from hbdlab.emulator.flow.clock import Clock
from hbdlab.emulator.flow.dcn import FluidDcn
from hbdlab.emulator.flow.job import TrainingJob
from hbdlab.emulator.flow.planners import Planner
from hbdlab.emulator.spec import RunSpec
from hbdlab.topologies.damage import Damage
from hbdlab.topologies.faults import Fault
from hbdlab.topologies.health import Health
from hbdlab.topologies.nodes import Group, fibre

RESTART_S = 1.0
"""How long a restarted controller is away."""


@dataclass(frozen=True)
class _News:
    """A fault on its way to the controller."""

    arrives: float
    fault: Fault
    broken: set[Group]
    groups_before: int


@dataclass(eq=False)
class _Recovery:
    """It ends when as many groups exist as before, or when the controller has nothing more to do."""

    news: _News
    detected: float
    touched: set[Group]
    relit: bool = False


class ControlPlane:
    def __init__(
        self, spec: RunSpec, clock: Clock, dcn: FluidDcn, job: TrainingJob, planner: Planner, emit: Emit
    ) -> None:
        self._spec, self._clock, self._dcn, self._job, self._planner, self._emit = spec, clock, dcn, job, planner, emit
        self.health = Health()
        self._damage = Damage()
        self._lit: dict[int, Group] = {}
        """For each node, the group that its circuits are set for. A cut or a drain leaves them set."""
        self._lit_groups: set[Group] = set()
        self._lighting: dict[Group, float] = {}
        self._groups: set[Group] = set()
        self._news: deque[_News] = deque()
        self._switching = 0
        """Plans whose circuits are not set yet."""
        self._recoveries: list[_Recovery] = []
        self._lags: dict[int, float] = {}
        self._back_at = 0.0

    def start(self) -> None:
        """Light the first groups, before time begins."""
        self._light(self._planner.plan(0.0, []))
        self._tell_the_job()

    def inject(self, fault: Fault) -> None:
        now = self._clock.now
        self._emit(Injected.of(now, fault))
        self.health = self.health.after(fault)
        self._damage = self.health.damage(self._spec.cluster)
        if fault.switches or fault.uplink:
            self._dcn.set_health(self.health)
            self._clock.at(now + self._spec.convergence_s, partial(self._converge, self.health))
        if fault.kind == "restart":
            self._back_at = now + RESTART_S
        elif fault.kind == "lag":
            self._lags.update(dict.fromkeys(fault.nodes, fault.value))
        elif fault.kind == "fail":  # a dead switch forgets its circuits
            self._darken({self._lit[node] for node in fault.nodes if node in self._lit})
            self._lighting = {group: at for group, at in self._lighting.items() if set(fault.nodes).isdisjoint(group)}
        arrives, groups_before = now + self._spec.detection_s + self._lag(fault), len(self._groups)
        self._news.append(_News(arrives, fault, self._tell_the_job(), groups_before))
        self._clock.at(arrives, self._plan)

    def _converge(self, health: Health) -> None:
        self._dcn.converge(health)
        self._job.routes_changed()

    def _lag(self, fault: Fault) -> float:
        """The controller hears from the promptest switch that sees the fault."""
        if not self._lags:
            return 0.0
        ring = self._spec.cluster.ring
        witnesses: set[int | None] = set(fault.fibre or fault.nodes)
        if fault.kind == "fail":
            witnesses = {ring.neighbour(node, hop) for node in fault.nodes for hop in ring.paths}
        return min(
            (self._lags.get(node, 0.0) for node in witnesses - self.health.dead if node is not None), default=0.0
        )

    def _plan(self) -> None:
        now = self._clock.now
        if now < self._back_at:
            self._clock.at(self._back_at, self._plan)
            return
        arrived = max((index + 1 for index, news in enumerate(self._news) if news.arrives <= now), default=0)
        if not (heard := [self._news.popleft() for _ in range(arrived)]):
            return
        plan = set(self._planner.plan(now, [news.fault for news in heard]))
        self._darken(self._lit_groups - plan)
        ready = now + self._spec.switching_s
        new = {group for group in plan - self._lit_groups if self.health.dead.isdisjoint(group)}
        self._lighting = {group: self._lighting.get(group, ready) for group in new}
        moved = self._tell_the_job()
        self._recoveries += [_Recovery(news, now, set(news.broken)) for news in heard if news.broken]
        for recovery in self._recoveries:
            recovery.touched |= moved
        self._switching += 1
        self._clock.at(ready, self._switch)

    def _switch(self) -> None:
        now = self._clock.now
        self._switching -= 1
        ready = [group for group, at in self._lighting.items() if at <= now]
        for group in ready:
            del self._lighting[group]
        self._light(ready)
        self._tell_the_job()
        for recovery in list(self._recoveries):
            recovery.relit |= bool(ready)
            restored = len(self._groups) >= recovery.news.groups_before
            if restored or not (self._switching or self._news):
                self._recoveries.remove(recovery)
                self._report(recovery, back=restored or recovery.relit)

    def _report(self, recovery: _Recovery, *, back: bool) -> None:
        now, fault = self._clock.now, recovery.news.fault
        times = recovery.detected, now, now if back else None, self._job.runs_again_at() if back else None
        detect, rewire, outage, resume = (
            None if time is None else round((time - fault.at_s) * 1e3, 6) for time in times
        )
        touched, switching = len(recovery.touched), self._spec.switching_s * 1e3
        self._emit(Recovered(fault.at_s, str(fault), detect, rewire, outage, resume, touched, switching))

    def _light(self, groups: Iterable[Group]) -> None:
        for group in groups:
            self._lit_groups.add(group)
            self._lit.update(dict.fromkeys(group, group))

    def _darken(self, groups: set[Group]) -> None:
        self._lit_groups -= groups
        for group in groups:
            for node in group:
                self._lit.pop(node, None)

    def _tell_the_job(self) -> set[Group]:
        """Find the groups that are lit and whole. Returns those that no longer are."""
        unusable = {self._lit.get(node) for node in self._damage.nodes} | set(map(self._group_on, self._damage.fibres))
        groups = self._lit_groups.difference(unusable)
        broken, formed, self._groups = self._groups - groups, groups - self._groups, groups
        shares: dict[Group, float] = {}
        for pair, share in self.health.slow_fibres.items():
            if group := self._group_on(pair):
                shares[group] = min(share, shares.get(group, 1.0))
        self._job.shares_changed(shares)
        if broken or formed:
            self._emit(RingsChanged.of(self._clock.now, sorted(broken), sorted(formed)))
            self._job.rings_changed(broken, formed)
        return broken

    def _group_on(self, pair: tuple[int, int]) -> Group | None:
        group = self._lit.get(pair[0])
        return group if group and any(fibre(*hop) == pair for hop in pairwise(group)) else None
