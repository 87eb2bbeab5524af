"""The ``data`` section as an extension of either engine. Each engine's half is imported only for that engine."""

from dataclasses import dataclass
from typing import Any

from hbdlab.emulator.data.limits import check_flow_size, check_packet_limits
from hbdlab.emulator.data.spec import DataSpec
from hbdlab.emulator.extension import Extension
from hbdlab.emulator.spec import EngineName, RunSpec


@dataclass(frozen=True)
class DataExtension:
    data: DataSpec

    def check(self, spec: RunSpec, engine: EngineName, slowdown: float) -> None:
        if engine == "flow":
            check_flow_size(spec, self.data)
            return
        from hbdlab.emulator.packet.machine.pace import MIN_BPS

        check_packet_limits(spec, self.data, slowdown, MIN_BPS)

    def create(self, spec: RunSpec, engine: EngineName) -> Extension[Any]:
        if engine == "flow":
            from hbdlab.emulator.data.flow import FlowLoading

            return FlowLoading(spec, self.data)
        from hbdlab.emulator.data.packet import PacketLoading

        return PacketLoading(spec, self.data)
