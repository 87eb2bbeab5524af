"""How an optional section of a scenario joins the packet lab."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from hbdlab.emulator.events import Steps
from hbdlab.emulator.spec import RunSpec
from hbdlab.topologies.faults import Fault
from hbdlab.topologies.health import Health
from hbdlab.topologies.nodes import Group

if TYPE_CHECKING:
    from hbdlab.emulator.packet.job import TrainingJob
    from hbdlab.emulator.packet.lab import Lab
    from hbdlab.emulator.packet.network.topo import ClusterTopo


class Part:
    """It is made inside the sandbox before any thread starts, so it may fork there. Each hook does nothing here."""

    def extend(self, topo: ClusterTopo) -> None:
        """Add hosts and links before the network is built."""

    async def start(self, lab: Lab) -> None:
        """The network is built, and the first step waits for this."""

    async def rehearse(self, job: TrainingJob) -> None:
        """The first groups exist, and neither the clock nor the counters have started."""

    async def run(self) -> None:
        """Work beside the job, from its first step. The run does not end before this does."""

    async def before_step(self, groups: Sequence[Group]) -> None:
        """Each step waits for this before it computes."""

    async def after_step(self, steps: Steps, groups: Sequence[Group]) -> None:
        """A step has ended on these groups."""

    def admit(self, fault: Fault) -> Fault | None:
        """Someone else is about to inject a fault. Returns what is left of it, if this part holds some of it back."""
        return fault

    async def prepare(self, health: Health) -> None:
        """Hardware is coming back, and the lab will be in this state. Its light waits for this."""

    def changed(self, health: Health) -> None:
        """A fault has been injected. It must not block: a recovery is being timed."""

    def finish(self) -> None:
        """The lab is closing, whether or not the job is done."""


def parts_for(spec: RunSpec) -> list[Part]:
    """A section that is absent costs nothing, not even its import."""
    parts: list[Part] = []
    if spec.nics:
        from hbdlab.emulator.nics.part import NicsPart

        parts.append(NicsPart(spec, spec.nics))
    if spec.data:
        from hbdlab.emulator.data.packet import PacketLoading

        parts.append(PacketLoading(spec))
    return parts
