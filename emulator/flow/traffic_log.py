"""When the flow engine logs its traffic. Readers take the rates as constant between two entries."""

from hbdlab.emulator.events import Emit, LinkLoads, Steps
from hbdlab.emulator.flow.collectives import FlowCollectives
from hbdlab.emulator.flow.dcn import FluidDcn
from hbdlab.emulator.job.runner import StepHooks

_LOGGED_CABLES = 128
"""A DCN with more cables than this has its loads logged only at the end."""


class TrafficLog(StepHooks):
    def __init__(self, steps: int, collectives: FlowCollectives, dcn: FluidDcn, emit: Emit) -> None:
        self._last_step, self._collectives, self._dcn, self._emit = steps, collectives, dcn, emit

    def after_step(self, steps: Steps) -> None:
        self.log_traffic()
        if len(self._dcn.cables) <= _LOGGED_CABLES or steps.step + steps.count > self._last_step:
            self.log_loads()

    def after_restart(self) -> None:
        self.log_traffic()

    def log_traffic(self) -> None:
        self._emit(self._collectives.traffic())

    def log_loads(self) -> None:
        self._emit(LinkLoads(self._collectives.now, self._dcn.loads()))
