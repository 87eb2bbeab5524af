"""A controller's process as the flow engine's planner. Simulated time stands still while it thinks."""

from collections.abc import Sequence
from dataclasses import replace

from hbdlab.core.errors import ExperimentError
from hbdlab.emulator.control.rig import MemoryRig
from hbdlab.emulator.control.settling import groups_that_fit
from hbdlab.emulator.events import Emit
from hbdlab.topologies.faults import Fault
from hbdlab.topologies.hbd.tracing import trace_groups
from hbdlab.topologies.nodes import Group

_QUIET_S = 0.05
_SILENCE_S = 1.0
_DEADLINE_S = 6.0


class ProcessPlanner:
    def __init__(self, rig: MemoryRig, emit: Emit) -> None:
        self._rig, self._emit = rig, emit

    def plan(self, now: float, news: Sequence[Fault]) -> list[Group]:
        rig = self._rig
        for fault in news:
            if fault.kind != "lag":  # it has already passed, in simulated time
                rig.apply(fault)
        damage = rig.health.damage(rig.cluster)
        possible = groups_that_fit(rig.cluster, rig.demand, damage)

        def groups() -> list[Group]:
            return [found.nodes for found in trace_groups(rig.cluster.ring, rig.state, damage, rig.demand.tp)]

        try:
            if not rig.settle(_QUIET_S, _DEADLINE_S, lambda: len(groups()) >= possible, _SILENCE_S):
                raise ExperimentError(
                    f"the controller had not come to rest {_DEADLINE_S:g} s after "
                    f"{news[-1] if news else 'it started'}; hbdlab check shows what it does wrong"
                )
        finally:
            for message in rig.messages:
                self._emit(replace(message, t=now))
            rig.messages.clear()
        return groups()
