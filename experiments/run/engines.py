"""A scenario made ready for one engine. All that can be refused is refused here, before anything starts."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

from hbdlab.core.errors import InputError, suggest
from hbdlab.emulator.events import Emit, Event, Steps
from hbdlab.emulator.fabric_limits import check_each_job, check_fabric, check_pipeline_fits
from hbdlab.emulator.job.spec import Job
from hbdlab.emulator.spec import ControllerSpec, Datapath, Framework, RunSpec
from hbdlab.experiments.run.command_words import split_command
from hbdlab.experiments.scenario import Scenario, to_spec
from hbdlab.experiments.scenario.slowdown import LeastSlowdown

ENGINES = ("packet", "flow")
_MOST_REHEARSALS = 3


def controller_spec(app: str | Path | None, framework: str, command: str | Sequence[str] | None) -> ControllerSpec:
    words = split_command(command, windows=os.name == "nt") if isinstance(command, str) else list(command or ())
    path = None if app is None or str(app) == "builtin" else Path(app).expanduser()
    spec = ControllerSpec(path, tuple(words), cast(Framework, framework))
    if spec != ControllerSpec():
        from hbdlab.emulator.control.process import check_controller  # on flows, the built-in one needs no process

        check_controller(spec)
    return spec


@dataclass(frozen=True)
class FlowEngine:
    spec: RunSpec
    slowdown: float

    @classmethod
    def prepare(cls, scenario: Scenario, controller: ControllerSpec) -> "FlowEngine":
        from hbdlab.emulator.flow.limits import check_flow

        slowdown = 1 if scenario.slowdown == "auto" else scenario.slowdown
        spec = replace(to_spec(scenario, slowdown), controller=controller)
        check_each_job(spec, lambda alone: check_fabric(spec.cluster.hbd, alone.job.demand.tp, controller))
        check_flow(spec)
        for extension in spec.extensions:
            extension.check(spec, "flow", slowdown)
        return cls(spec, slowdown)

    def run(self, emit: Emit, logs: Path) -> None:
        if self.spec.jobs:
            from hbdlab.emulator.flow.jobs.simulation import run_jobs

            run_jobs(self.spec, emit, logs)
        else:
            from hbdlab.emulator.flow.simulation import run_flow

            run_flow(self.spec, emit, logs)

    def warnings(self, sizes: Sequence[int]) -> list[str]:
        from hbdlab.emulator.flow.latency import latency_warnings

        return latency_warnings(self.spec, sizes)

    def measure_sizes(self, sizes: Sequence[int], logs: Path, timed: Callable[[int, list[Steps]], None]) -> None:
        for size in sizes:
            events: list[Event] = []
            replace(self, spec=_tp_alone(self.spec, size)).run(events.append, logs)
            timed(size, [event for event in events if isinstance(event, Steps)])


@dataclass(frozen=True)
class PacketEngine:
    spec: RunSpec
    slowdown: float
    datapath: Datapath
    captures: dict[str, Any]
    scenario: Scenario
    rehearsals_left: int = 0

    @classmethod
    def prepare(
        cls, scenario: Scenario, controller: ControllerSpec, datapath: str, pcap: Iterable[str] = (), largest: int = 0
    ) -> "PacketEngine":
        """``largest`` is a message size that must also fit in memory."""
        from hbdlab.emulator.packet.machine import pace, preflight
        from hbdlab.emulator.packet.network.capture_points import capture_points
        from hbdlab.experiments.run.model_on_packets import check_model

        check_fabric(scenario.hardware().hbd, scenario.demand().tp, controller)
        preflight.check_fabric_runs(scenario.hardware().hbd, datapath)
        for key, alone in scenario.each_job() if scenario.jobs else ():
            if alone.job.model:
                cause = "the packet lab counts a model's kinds of traffic for the whole cluster, and not by job"
                raise InputError(f"{key}.model: {cause}; use --engine flow, or run it as the only job")
        check_model(scenario.model_copy(update=_HARDWARE_ONLY), datapath, timing_sizes=bool(largest))
        preflight.check_size(to_spec(scenario.model_copy(update=_HARDWARE_ONLY), 1))
        captures = capture_points(scenario.hardware(), pcap)
        preflight.check_machine(datapath)
        slowdown, rehearsals = scenario.slowdown, _MOST_REHEARSALS
        if slowdown == "auto":
            slowdown = pace.choose_slowdown(to_spec(scenario, 1), datapath)
        elif isinstance(slowdown, LeastSlowdown):
            slowdown = pace.choose_from(to_spec(scenario, 1), datapath, int(slowdown))
        else:
            rehearsals = 0
        spec = _packet_spec(scenario, slowdown, controller, datapath)
        check_pipeline_fits(spec)
        preflight.check_room(spec)
        if largest:
            preflight.check_room(_tp_alone(spec, largest))
        return cls(spec, slowdown, cast(Datapath, datapath), captures, scenario, rehearsals)

    def run(self, emit: Emit, logs: Path) -> None:
        """Raises HostTooSlowError, before any event, if the slowdown may rise and a rehearsal shows that it must."""
        from hbdlab.emulator.packet.machine.pace import needs_a_rehearsal
        from hbdlab.emulator.packet.machine.preflight import lab_options
        from hbdlab.emulator.packet.outside import run_packets
        from hbdlab.experiments.run.model_on_packets import long_step_notes

        rehearse = self.rehearsals_left > 0 and needs_a_rehearsal(self.spec, self.datapath)
        options = replace(lab_options(self.spec, self.datapath, logs), captures=self.captures, rehearse=rehearse)
        for note in long_step_notes(self.scenario, self.spec):
            emit(note)
        run_packets(self.spec, emit, options)

    def slower(self, times: int) -> "PacketEngine":
        from hbdlab.emulator.packet.machine.pace import most_slowdown

        slowdown = self.slowdown * min(times, most_slowdown(self.spec))
        spec = _packet_spec(self.scenario, slowdown, self.spec.controller, self.datapath)
        return replace(self, spec=spec, slowdown=slowdown, rehearsals_left=self.rehearsals_left - 1)

    def warnings(self, sizes: Sequence[int]) -> list[str]:
        least = self.scenario.slowdown
        if not isinstance(least, LeastSlowdown) or self.slowdown == least:
            return []
        return [
            f"slowdown: this machine cannot carry {least}, so the run took {self.slowdown:.0f}, and its links were "
            f"{self.slowdown / least:.3g} times slower; compare it only with runs at that slowdown"
        ]

    def measure_sizes(self, sizes: Sequence[int], logs: Path, timed: Callable[[int, list[Steps]], None]) -> None:
        from hbdlab.emulator.packet.machine.preflight import lab_options
        from hbdlab.emulator.packet.outside import measure_sizes

        measure_sizes(_tp_alone(self.spec, min(sizes)), sizes, lab_options(self.spec, self.datapath, logs), timed)


_HARDWARE_ONLY = {"faults": (), "random_faults": None, "trace": None, "nics": None, "data": None}


def _packet_spec(scenario: Scenario, slowdown: float, controller: ControllerSpec, datapath: str) -> RunSpec:
    from hbdlab.emulator.packet.machine.pace import check_pace

    spec = replace(to_spec(scenario, slowdown), controller=controller)
    check_pace(spec, slowdown, datapath)
    for extension in spec.extensions:
        extension.check(spec, "packet", slowdown)
    return spec


def _tp_alone(spec: RunSpec, size: int) -> RunSpec:
    """One step on the healthy cluster. DP stays in the demand, because placement depends on it."""
    job = Job(spec.job.demand, spec.job.workload.alone("tp", size_bytes=size), steps=1, patience_s=0.0)
    return replace(spec, job=job, faults=(), extensions=())


def prepare(
    engine: str, scenario: Scenario, controller: ControllerSpec, datapath: str | None, pcap: Sequence[str], largest: int
) -> FlowEngine | PacketEngine:
    if engine not in ENGINES:
        raise InputError(f"there is no engine {engine!r}; {suggest(engine, ENGINES)}")
    if engine == "packet":
        return PacketEngine.prepare(scenario, controller, datapath or "kernel", pcap, largest)
    for option, given in (("--datapath", datapath not in (None, "kernel")), ("--pcap", pcap)):
        if given:
            raise InputError(f"{option}: the flow engine has no packets; leave it out, or use --engine packet")
    return FlowEngine.prepare(scenario, controller)
