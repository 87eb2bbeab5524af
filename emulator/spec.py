"""What an engine is asked to run: a scenario after every name, unit and default has been resolved."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol

from hbdlab.emulator.job.spec import Job, ScheduledJob
from hbdlab.topologies.cluster import Cluster
from hbdlab.topologies.faults import Fault

if TYPE_CHECKING:  # it brings the job runner and numpy, which a packet run's launcher does without
    from hbdlab.emulator.extension import Extension

EngineName = Literal["packet", "flow"]
Datapath = Literal["kernel", "ovs"]
Framework = Literal["os-ken", "ryu"]


@dataclass(frozen=True)
class ControllerSpec:
    """The controller to start: a Ryu app, any command, or with neither the built-in app."""

    app: Path | None = None
    command: tuple[str, ...] = ()
    framework: Framework = "os-ken"
    always_a_process: bool = False
    """The flow engine then starts the built-in app too, where it would only call its logic."""


class ExtensionSpec(Protocol):
    """An optional section of the scenario, resolved."""

    def check(self, spec: RunSpec, engine: EngineName, slowdown: float) -> None:
        """Refuse what this engine cannot run of it."""

    def create(self, spec: RunSpec, engine: EngineName) -> Extension[Any]: ...


@dataclass(frozen=True)
class RunSpec:
    cluster: Cluster
    job: Job
    hbd_bps: float
    """A GPU's HBD rate, both ports together, after the slowdown."""
    dcn_bps: float
    """A GPU's DCN rate, after the slowdown."""
    faults: tuple[Fault, ...] = ()
    """In order of time."""
    hop_latency_s: float = 0.0
    convergence_s: float = 0.05
    """From a fault in the DCN until the routes avoid it."""
    detection_s: float = 0.001
    """Flow engine: from loss of light until the controller knows."""
    switching_s: float = 0.001
    """Flow engine: from then until the circuits are set."""
    controller: ControllerSpec = field(default_factory=ControllerSpec)
    """Started only for an HBD that has circuits."""
    extensions: tuple[ExtensionSpec, ...] = ()
    demand_changes: bool = False
    """There are several jobs, or a resize. The controller then learns of them through the demand channel."""
    jobs: tuple[ScheduledJob, ...] = ()
    """If there are any, ``job`` is only the first of them, as it arrives."""
    contended_steps: int = 5000
    """Flow engine: how many steps of jobs that contend for links it plays out. It estimates those of a longer run."""

    def alone(self, job: Job) -> RunSpec:
        """What the parts of an engine that serve one job are given."""
        return replace(self, job=job, jobs=())

    def each_job(self) -> dict[str, RunSpec]:
        """Every job alone, at every size that it takes, by the key that it is written under."""
        return {
            f"jobs[{index}]" + (f".resize[{number - 1}]" if number else ""): self.alone(size.job)
            for index, scheduled in enumerate(self.jobs)
            for number, size in enumerate(scheduled.sizes)
        } or {"job": self}


class HostTooSlowError(Exception):
    """A rehearsal on packets has shown that the host cannot keep this spec's links full."""

    def __init__(self, times: int) -> None:
        super().__init__(times)
        self.times = times
        """How much slower the links should be."""
