"""A scenario's ``detector``: how often nodes send a heartbeat, and how long a silence is borne."""

from typing import Self

from pydantic import model_validator

from hbdlab.core.units import format_time
from hbdlab.emulator.spec import ExtensionSpec, RunSpec
from hbdlab.experiments.scenario.section import KeyedError, Section, Time

_SHORTEST_HEARTBEAT_S = 0.001


class DetectorSection(Section):
    heartbeat: Time = 0.1
    timeout: Time = 0.5

    @model_validator(mode="after")
    def _a_healthy_node_is_in_time(self) -> Self:
        if self.heartbeat < _SHORTEST_HEARTBEAT_S:
            raise KeyedError("heartbeat", f"{format_time(self.heartbeat)} is too short; use 1ms or more")
        if self.timeout <= self.heartbeat:
            raise KeyedError(
                "timeout",
                f"{format_time(self.timeout)} is no longer than the heartbeat of {format_time(self.heartbeat)}, so "
                "every node would be drained between two heartbeats; raise it, or lower detector.heartbeat",
            )
        return self

    def resolve(self, spec: RunSpec, slowdown: float) -> ExtensionSpec:
        from hbdlab.emulator.detector.section import DetectorExtension  # it brings the job runner, and numpy
        from hbdlab.emulator.detector.spec import DetectorSpec

        return DetectorExtension(DetectorSpec(self.heartbeat, self.timeout))
