"""The scenario's faults, each at its time. One that comes too late makes the run not valid."""

from hbdlab.emulator.events import Warned
from hbdlab.emulator.packet.hbd import LabHbd
from hbdlab.emulator.packet.lab import Lab
from hbdlab.topologies.faults import Fault

_DELAY_S = 0.2
"""For the lab to turn to a fault that is due. An idle host takes a few milliseconds."""
_DELAY_S_PER_GPU = 0.00025
"""The lab reads the counters, and starts a collective, for all its GPUs at a stretch."""
_DELAYS_TO_STRIKE = 5
"""A repair first brings back ranks and links, and the faults behind it wait."""


class Punctuality:
    def __init__(self, gpus: int) -> None:
        self._longest_delay_s = _DELAY_S + _DELAY_S_PER_GPU * gpus
        self._reported_s = 0.0

    def doubt(self, fault: Fault, delay_s: float, late_s: float) -> str | None:
        """Why the run is not valid, if the lab turned to a fault after ``delay_s`` and it struck ``late_s`` late."""
        if delay_s > self._longest_delay_s:
            cause = "the host was busy; stop other programs, or raise slowdown"
        elif late_s > _DELAYS_TO_STRIKE * self._longest_delay_s:
            cause = "the host was slow to carry out the faults up to it; stop other programs, or space the faults out"
        else:
            return None
        if late_s < 2 * self._reported_s:  # one stall makes many faults late
            return None
        self._reported_s = late_s
        return f"the fault '{fault}', due at {fault.at_s:g} s, was injected {late_s:.2f} s late, because {cause}"


async def inject_on_time(lab: Lab[LabHbd]) -> None:
    scheduler = lab.scheduler
    punctuality = Punctuality(len(lab.spec.cluster.hbd.gpus()))
    free_at = zero = scheduler.started_at or 0.0
    for fault in lab.spec.faults:
        due = zero + fault.at_s
        await scheduler.sleep_until(due)
        began = scheduler.now
        await lab.injector.inject(fault)
        struck = max(began, lab.injector.last_at)  # an extension may have held it back
        if doubt := punctuality.doubt(fault, delay_s=began - max(due, free_at), late_s=struck - due):
            lab.emit(Warned(struck, doubt, invalidates=True))
        free_at = scheduler.now
