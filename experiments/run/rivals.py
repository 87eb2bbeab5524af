"""The rows of ``goodput``: the same job, through the same faults, on each rival. They run on the flow engine."""

import math
from collections import defaultdict
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from hbdlab.core.errors import ExperimentError, InputError
from hbdlab.core.forks import side_by_side
from hbdlab.core.waits import tracked
from hbdlab.emulator.events import Compared
from hbdlab.emulator.fabric_limits import check_fabric
from hbdlab.emulator.flow.limits import check_flow
from hbdlab.emulator.flow.planners import BuiltinPlanner
from hbdlab.emulator.flow.simulation import Simulation, healthy_step_s
from hbdlab.emulator.spec import ControllerSpec, RunSpec
from hbdlab.experiments.result.goodput import JobProgress, as_row
from hbdlab.experiments.result.model import GoodputRow, RunResult
from hbdlab.experiments.run.engines import FlowEngine, PacketEngine
from hbdlab.experiments.scenario import Scenario, to_spec
from hbdlab.experiments.scenario.generated import TraceReplay
from hbdlab.topologies.cluster import Demand
from hbdlab.topologies.faults import CONTROL_KINDS, Fault
from hbdlab.topologies.hbd.base import Hbd
from hbdlab.topologies.hbd.fabrics import DOMAIN_GPUS
from hbdlab.topologies.hbd.khop import KHopRing
from hbdlab.topologies.hbd.rivals import ARCHITECTURES


def compare(
    scenario: Scenario, engine: FlowEngine | PacketEngine, result: RunResult, processes: int = 1
) -> Generator[Compared, None, None]:
    """Each row as soon as it is known. ``result`` is that of the run which ``engine`` has ended.

    Only a job that rolls back is compared.
    """
    goodput = result.goodput
    assert goodput, "the job has begun"
    notes = _trace_notes(scenario, scenario.trace, goodput.span_s) if scenario.trace else []
    is_a_row_itself = isinstance(engine, FlowEngine) and engine.spec.controller == ControllerSpec()
    if goodput.rows and not is_a_row_itself:
        notes.append("The rows below the first ran on the flow engine, with the built-in repair.")
    yield Compared(result.duration_s, [], notes)
    if not goodput.rows:
        return
    rivals = _RivalRuns(scenario, engine.spec, engine.slowdown)

    def compared(name: str) -> Compared:
        same_run = is_a_row_itself and name == rivals.own_name
        row = replace(goodput.rows[0], architecture=name) if same_run else rivals.row(name)
        return Compared(result.duration_s, [asdict(row)], [], rivals.notes.pop(name, []))

    with closing(side_by_side([partial(compared, name) for name in rivals.names], processes)) as rows:
        for _ in tracked(rivals.names, "the same job and faults on each fabric"):
            yield next(rows)


def _trace_notes(scenario: Scenario, trace: TraceReplay, span_s: float) -> list[str]:
    cluster = scenario.hardware()
    notes = list(trace.notes(cluster, scenario.seed))
    covered = span_s / trace.length_s(cluster, scenario.seed)
    if covered < 0.99:
        notes.append(f"The job ended {covered:.1%} of the way through the trace; raise job.steps to cover more.")
    elif covered > 1.01:
        notes.append(f"The trace ended {1 / covered:.1%} of the way through the job, and no node failed after that.")
    if trace.compress != 1 and scenario.job.rolls_back:
        notes.append("The times of checkpoints and restarts are compressed with the trace.")
    return notes


class _RivalRuns:
    def __init__(self, scenario: Scenario, spec: RunSpec, slowdown: float) -> None:
        """``spec`` is what the scenario itself ran."""
        self._scenario, self._spec, self._slowdown = scenario, spec, slowdown
        cluster = scenario.cluster
        self.own_name = f"khop-{spec.cluster.ring.k}" if cluster.fabric == "khop" else cluster.fabric
        if cluster.fabric == "khop" and cluster.bundles:
            self.own_name += " with these bundles"
        self._trace_s = scenario.trace.length_s(spec.cluster, scenario.seed) if scenario.trace else math.inf
        self.names = list(dict.fromkeys([*ARCHITECTURES, self.own_name]))
        self.notes: dict[str, list[str]] = defaultdict(list)
        """By the name of the row that they are about."""

    def row(self, name: str) -> GoodputRow:
        scenario = self._on(name)
        hbd = scenario.hardware().hbd
        faults = tuple(self._faults_of(hbd))
        if any(fault.kind == "lose" for fault in self._spec.faults):
            self.notes[name].append("the flow engine has no packets, so no link loses any.")
        if faults != tuple(fault for fault in self._spec.faults if fault.kind != "lose"):
            self.notes[name].append("the faults of a fibre, a switch or a controller that it lacks are left out.")
        try:
            check_fabric(hbd, scenario.demand().tp, ControllerSpec())
            spec = to_spec(scenario, self._slowdown, faults)
            check_flow(spec)
        except InputError as error:
            self.notes[name].append(f"it cannot run this job ({str(error).partition(';')[0]}).")
            return GoodputRow(architecture=name, goodput=0.0, no_group=1.0, lost_work=0.0, restarting=0.0, restarts=0)
        if hbd.crosses_the_dcn(scenario.demand().tp // hbd.gpus_per_node):
            self.notes[name].append("TP crosses the DCN, and goodput is a share of its own, longer, healthy step.")
        return self._run(name, spec)

    def _run(self, name: str, spec: RunSpec) -> GoodputRow:
        progress = JobProgress(spec.job.steps, spec.job.demand.groups, lambda: healthy_step_s(spec))
        failed = False
        try:
            Simulation(spec, BuiltinPlanner(spec, progress.add), progress.add).run(past_the_job=False)
        except ExperimentError as error:
            failed = True
            self.notes[name].append(f"{error}.")
        goodput = progress.goodput(failed=failed)
        assert goodput, "a step takes time"
        if goodput.span_s > 1.01 * self._trace_s:
            self.notes[name].append("the job outlasts the trace, and no node fails after that.")
        return as_row(name, goodput, progress.restarts)

    def _on(self, name: str) -> Scenario:
        scenario = self._scenario
        if name == self.own_name:
            return scenario
        cluster = scenario.cluster.model_copy(update={"domain": None, "bundles": None} | self._keys_of(name))
        job = scenario.job
        if ":" in job.placement:  # a plug-in is written for one fabric
            job = job.model_copy(update={"placement": Demand.placement})
        return scenario.model_copy(update={"cluster": cluster, "job": job})

    def _keys_of(self, name: str) -> dict[str, Any]:
        if name.startswith("khop-"):
            return {"fabric": "khop", "k": int(name.removeprefix("khop-"))}
        domain = DOMAIN_GPUS.get(name, 0)
        if odd_gpus := domain % self._scenario.cluster.gpus_per_node:
            self.notes[name].append(f"a domain holds only whole nodes, so here it has {domain - odd_gpus} GPUs.")
            return {"fabric": "switch", "domain": domain - odd_gpus}
        return {"fabric": name}

    def _faults_of(self, hbd: Hbd) -> Iterator[Fault]:
        """Those of the run that strike a part which this fabric has too."""
        fibres = set(hbd.fibres()) if any(fault.fibre for fault in self._spec.faults) else set()
        for fault in self._spec.faults:
            if fault.kind in ("disconnect", "reconnect", "lose"):  # only a real controller or real packets notice
                shared = None
            elif fault.kind in CONTROL_KINDS:
                shared = fault if isinstance(hbd, KHopRing) else None
            elif fault.fibre:
                shared = fault if fault.fibre in fibres else None
            else:
                shared = replace(fault, domains=tuple(each for each in fault.domains if each < len(hbd.domains)))
            if shared and shared.targets:
                yield shared
