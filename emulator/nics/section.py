"""The ``nics`` section as an extension of either engine."""

from dataclasses import dataclass
from typing import Any

from hbdlab.emulator.extension import Extension
from hbdlab.emulator.nics.rollout import Rollout
from hbdlab.emulator.nics.spec import NicsSpec
from hbdlab.emulator.spec import EngineName, RunSpec


@dataclass(frozen=True)
class NicsExtension:
    nics: NicsSpec

    def check(self, spec: RunSpec, engine: EngineName, slowdown: float) -> None:
        """Both engines run all that the section allows."""

    def create(self, spec: RunSpec, engine: EngineName) -> Extension[Any]:
        if engine == "flow":
            return Rollout(spec, self.nics)
        from hbdlab.emulator.nics.packet import PacketRollout

        return PacketRollout(spec, self.nics)
