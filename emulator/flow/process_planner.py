"""A real controller as the flow engine's planner. Simulated time stands still while it thinks."""

from collections.abc import Sequence
from dataclasses import replace

from hbdlab.controllers.arcs.capacity import capacity
from hbdlab.core.errors import ExperimentError
from hbdlab.emulator.control.rig import MemoryRig
from hbdlab.emulator.events import Emit
from hbdlab.topologies.faults import Fault
from hbdlab.topologies.hbd.tracing import trace_rings
from hbdlab.topologies.nodes import Group

_QUIET_S = 0.05
_PATIENCE_S = 1.0
"""How long a silent controller is waited for while more groups would fit."""
_DEADLINE_S = 5.0


class LivePlanner:
    def __init__(self, rig: MemoryRig, emit: Emit) -> None:
        self._rig, self._emit = rig, emit

    def plan(self, now: float, news: Sequence[Fault]) -> list[Group]:
        rig = self._rig
        for fault in news:
            if fault.kind != "lag":  # it has already passed, in simulated time
                rig.apply(fault)
        ring, damage = rig.cluster.ring, rig.health.damage(rig.cluster)
        size = rig.demand.tp // ring.gpus_per_node
        possible = min(rig.demand.groups, capacity(ring, size, damage))

        def groups() -> list[Group]:
            rings = trace_rings(ring, rig.state, damage)
            return [found.nodes for found in rings if len(found.links) == rig.demand.tp and len(found.nodes) == size]

        try:
            complete = rig.settle(_QUIET_S, _PATIENCE_S, lambda: len(groups()) >= possible)
            if not complete and not rig.settle(_QUIET_S, _DEADLINE_S):
                raise ExperimentError(
                    f"the controller had not come to rest {_PATIENCE_S + _DEADLINE_S:g} s after "
                    f"{news[-1] if news else 'it started'}; hbdlab check shows what it does wrong"
                )
        finally:
            for message in rig.messages:
                self._emit(replace(message, t=now))
            rig.messages.clear()
        return groups()
