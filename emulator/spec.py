"""What an engine is asked to run: a scenario after every name, unit and default has been resolved."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from hbdlab.emulator.workloads.collectives import Collective
from hbdlab.topologies.cluster import Cluster, Demand
from hbdlab.topologies.faults import Fault

if TYPE_CHECKING:
    from hbdlab.emulator.data.spec import DataSpec
    from hbdlab.emulator.nics.spec import NicsSpec

Datapath = Literal["kernel", "ovs"]
Framework = Literal["os-ken", "ryu"]


@dataclass(frozen=True)
class ControllerSpec:
    """The controller to start: a Ryu app, any command, or with neither the built-in app."""

    app: Path | None = None
    command: tuple[str, ...] = ()
    framework: Framework = "os-ken"


@dataclass(frozen=True)
class Job:
    steps: int = 10
    collective: Collective = "all-reduce"
    tp_bytes: int = 2 << 20
    dp_bytes: int = 128 << 10
    compute_s: float = 0.0
    patience_s: float = 0.5
    """How long a step waits for a broken group to come back before it goes on without it."""


@dataclass(frozen=True)
class RunSpec:
    cluster: Cluster
    demand: Demand
    hbd_bps: float
    """A GPU's HBD rate, both ports together, after the slowdown."""
    dcn_bps: float
    """A GPU's DCN rate, after the slowdown."""
    job: Job = field(default_factory=Job)
    faults: tuple[Fault, ...] = ()
    """In order of time."""
    hop_latency_s: float = 0.0
    convergence_s: float = 0.05
    """From a Fat-Tree fault until the routes avoid it."""
    detection_s: float = 0.001
    """Flow engine: from loss of light until the controller knows."""
    switching_s: float = 0.001
    """Flow engine: from then until the circuits are set."""
    controller: ControllerSpec = field(default_factory=ControllerSpec)
    nics: NicsSpec | None = None
    data: DataSpec | None = None
