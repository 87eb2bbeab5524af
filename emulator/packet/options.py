"""What a packet lab is told beside its scenario."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from hbdlab.emulator.packet.network.capture_points import Devices
from hbdlab.emulator.spec import Datapath


@dataclass(frozen=True)
class LabOptions:
    logs: Path
    datapath: Datapath = "kernel"
    captures: Mapping[str, Devices] = field(default_factory=dict)
    """Saved beside ``logs``."""
    patience_s: float = 10.0
    """How long the controller may take to form the first group."""
    rehearse: bool = False
    """Whether to try TP before the job, and end with HostTooSlowError if the host cannot keep the links full."""
