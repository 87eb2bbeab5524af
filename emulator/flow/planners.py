"""Who decides which groups exist: a controller, or for an HBD without circuits a rule."""

import math
from collections.abc import Collection, Sequence
from typing import Protocol

from hbdlab.controllers.openflow.state_machine import BURST_S
from hbdlab.controllers.repair.ongoing import OngoingRepair
from hbdlab.controllers.sharing import Held, JobDemand, share
from hbdlab.emulator.events import Emit
from hbdlab.emulator.flow.messages import MAX_NODES, ModelledMessages
from hbdlab.emulator.scheduling.shared_groups import SharedGroups
from hbdlab.emulator.spec import RunSpec
from hbdlab.topologies.damage import Damage
from hbdlab.topologies.faults import Fault
from hbdlab.topologies.hbd.khop import KHopRing
from hbdlab.topologies.health import Health
from hbdlab.topologies.nodes import Group


class Planner(Protocol):
    def plan(self, now: float, news: Sequence[Fault]) -> Collection[Group]:
        """The groups that exist once these further faults have been dealt with."""


class JobsPlanner(Planner, Protocol):
    """With each plan it also says in the ``SharedGroups`` whose the groups are."""

    def ask(self, demands: Sequence[JobDemand]) -> None:
        """The next plan is for these."""


class FixedPlanner:
    """For a run with no faults, on groups that have been chosen already."""

    def __init__(self, groups: Sequence[Group]) -> None:
        self._groups = list(groups)

    def plan(self, now: float, news: Sequence[Fault]) -> list[Group]:
        return self._groups


class BuiltinPlanner:
    """The built-in controller's decisions, called directly. Like it, this plans a burst of news as one."""

    def __init__(self, spec: RunSpec, emit: Emit) -> None:
        self._spec = spec
        hbd = spec.cluster.hbd
        logged = isinstance(hbd, KHopRing) and hbd.nodes <= MAX_NODES
        self._messages = ModelledMessages(spec.cluster, emit) if logged else None
        self._health = Health()
        self._damage: Damage | None = None
        self._repair = OngoingRepair(spec.cluster, spec.job.demand)
        self._groups = frozenset[Group]()
        self._planned_at = -math.inf

    def plan(self, now: float, news: Sequence[Fault]) -> frozenset[Group]:
        for fault in news:
            self._health = self._health.after(fault)
            if self._messages:
                self._messages.heard(now, self._health)
        if (damage := self._health.damage(self._spec.cluster)) != self._damage:
            if now - self._planned_at > BURST_S:
                self._settle()
            self._groups = self._choose(damage)
            self._damage = damage
            self._planned_at = now if news else -math.inf
        if self._messages:
            self._messages.planned(now, self._groups)
        return self._groups

    def _settle(self) -> None:
        self._repair.settle()

    def _choose(self, damage: Damage) -> frozenset[Group]:
        return self._repair.plan(damage)


class SharingPlanner(BuiltinPlanner):
    """The same for several jobs."""

    def __init__(self, spec: RunSpec, emit: Emit, shared: SharedGroups) -> None:
        super().__init__(spec, emit)
        self._shared = shared
        self._demands: Sequence[JobDemand] = ()
        self._held: Held = {}

    def ask(self, demands: Sequence[JobDemand]) -> None:
        self._demands, self._damage, self._planned_at = demands, None, -math.inf

    def _settle(self) -> None:
        self._held = self._shared.allotted

    def _choose(self, damage: Damage) -> frozenset[Group]:
        tenants = self._shared.tenants
        demands = [tenants[each.name].demand for each in self._demands]  # some may have started since they asked
        self._shared.allotted = share(self._spec.cluster, demands, self._held, damage)
        return frozenset(self._shared.all_allotted())
