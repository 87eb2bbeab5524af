"""The flow engine: a scenario in simulated time, with no packets, no root and no Mininet."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from hbdlab.core.errors import InputError
from hbdlab.emulator.events import Emit, Started
from hbdlab.emulator.flow.clock import Clock
from hbdlab.emulator.flow.control import ControlPlane
from hbdlab.emulator.flow.dcn import FluidDcn
from hbdlab.emulator.flow.job import TrainingJob
from hbdlab.emulator.flow.planners import BuiltinPlanner, Planner
from hbdlab.emulator.spec import ControllerSpec, RunSpec

MAX_GPUS = 1 << 21
MAX_CABLES = 1 << 21
MAX_LIVE_NODES = 256
"""With a real controller, every node's switch holds a TCP connection to it."""


def check_flow(spec: RunSpec) -> None:
    """Refuse what the flow engine cannot run, before anything starts."""
    ring, tree = spec.cluster.ring, spec.cluster.tree
    if (gpus := ring.nodes * ring.gpus_per_node) > MAX_GPUS:
        raise InputError(
            f"cluster.nodes: {gpus:,} GPUs are above the flow engine's limit of {MAX_GPUS:,}; "
            f"use at most {MAX_GPUS // ring.gpus_per_node:,} nodes"
        )
    if (cables := (tree.tors + (tree.pods * tree.uplinks if tree.pods > 1 else 0)) * tree.uplinks) > MAX_CABLES:
        raise InputError(
            f"cluster.uplinks: the Fat-Tree would have {cables:,} links, above the flow engine's limit of "
            f"{MAX_CABLES:,}; use fewer uplinks, or more nodes_per_tor or tors_per_pod"
        )
    if _needs_a_real_controller(spec) and ring.nodes > MAX_LIVE_NODES:
        what = "a disconnect fault" if spec.controller == ControllerSpec() else "a controller process"
        raise InputError(
            f"cluster.nodes: with {what} the flow engine's limit is {MAX_LIVE_NODES} nodes, not {ring.nodes:,}; "
            "use fewer nodes, or run without it"
        )
    if spec.data:
        from hbdlab.emulator.data.limits import check_flow_size

        check_flow_size(spec)


def run_flow(spec: RunSpec, emit: Emit, logs: Path) -> None:
    """Run the job and its faults. Raises ExperimentError if the job cannot finish."""
    check_flow(spec)
    if spec.nics:
        from hbdlab.emulator.nics.flow import rolling

        with rolling(spec, spec.nics, emit) as (rolled_out, watch):
            run_flow(rolled_out, watch, logs)
        return
    clock = Clock()
    dcn = FluidDcn(clock.network, spec.cluster, spec.dcn_bps, spec.demand.seed)
    job = TrainingJob(spec, clock, dcn, emit)
    with _planner(spec, emit, logs) as planner:
        control = ControlPlane(spec, clock, dcn, job, planner, emit)
        control.start()
        if spec.data:
            from hbdlab.emulator.data.flow import FlowLoading

            job.feeder = FlowLoading(spec, clock, dcn, job, control, emit)
        for fault in spec.faults:
            clock.at(fault.at_s, partial(control.inject, fault))
        emit(Started(0.0))
        job.run()
        while clock.wait():
            pass


def _needs_a_real_controller(spec: RunSpec) -> bool:
    """What the built-in app makes of a lost channel depends on all that it has and has not heard."""
    return spec.controller != ControllerSpec() or any(fault.kind == "disconnect" for fault in spec.faults)


@contextmanager
def _planner(spec: RunSpec, emit: Emit, logs: Path) -> Iterator[Planner]:
    if not _needs_a_real_controller(spec):
        yield BuiltinPlanner(spec, emit)
        return
    from hbdlab.emulator.control.rig import MemoryRig
    from hbdlab.emulator.flow.process_planner import LivePlanner

    with MemoryRig(spec.cluster, spec.demand, spec.controller, logs) as rig:
        yield LivePlanner(rig, emit)
