"""What runs in the lab: the job with its faults, or the table of message sizes."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from functools import cache, partial

from hbdlab.core.errors import ExperimentError
from hbdlab.emulator.events import Steps
from hbdlab.emulator.job.any_runner import AnyRunner
from hbdlab.emulator.job.runner import JobRunner, run_once
from hbdlab.emulator.packet.collectives import PacketCollectives
from hbdlab.emulator.packet.hbd import LabHbd
from hbdlab.emulator.packet.lab import Lab
from hbdlab.emulator.packet.monitor import Monitor, ProgressWatch
from hbdlab.emulator.packet.program.runner import ProgramRunner
from hbdlab.emulator.packet.rehearsal import rehearse
from hbdlab.emulator.packet.sandbox.namespaces import WIND_UP
from hbdlab.emulator.packet.stage_trials import trial
from hbdlab.emulator.packet.timetable import inject_on_time
from hbdlab.emulator.spec import RunSpec
from hbdlab.emulator.workloads.graph import Role, Workload
from hbdlab.emulator.workloads.staged import StagedWorkload
from hbdlab.topologies.nodes import Group

_WARM_UP_S = 120
_SIZE_S, _SIZE_REPEATS = 0.3, 20


async def run_job(lab: Lab[LabHbd]) -> None:
    """Returns when the steps are done, and the faults have struck and been dealt with."""
    beside_the_job: list[asyncio.Task[None]] = []

    def at_rest() -> bool:
        busy = lab.scheduler.busy or lab.pending
        return all(task.done() for task in beside_the_job) and not busy and lab.hbd.settled()

    engine = PacketCollectives(lab, repair_pending=lambda: not at_rest())
    await lab.hbd.first_groups()
    await get_ready(lab, engine)
    for extension in lab.extensions:
        await extension.rehearse(engine)
        await _warm_up_the_parties(lab, engine)  # it may have taken their ports
    estimate = cache(partial(_simulated_step_s, lab.spec, list(lab.groups)))
    if (lab.spec.faults or lab.extensions) and not lab.spec.job.program:
        estimate()  # now, since it would hold up a recovery
    lab.counters.reset()
    lab.journal.begin()
    runner: AnyRunner = (
        ProgramRunner(lab, engine, lambda: not at_rest(), lab.extensions)
        if lab.spec.job.program
        else JobRunner(lab.spec.job, lab.groups, engine, lab.emit, lab.extensions, estimate)
    )
    lab.scheduler.closing.callback(lambda: lab.groups.recoveries.flush(lab.scheduler.now))
    lab.scheduler.closing.callback(runner.close)
    lab.scheduler.loop.add_signal_handler(WIND_UP, lab.scheduler.fail, ExperimentError("the run was interrupted"))
    Monitor(lab, ProgressWatch(lab, runner, lab.scheduler.fail).sampled).start()
    beside_the_job.append(asyncio.create_task(inject_on_time(lab)))
    beside_the_job.extend(asyncio.create_task(extension.run()) for extension in lab.extensions)
    await asyncio.gather(runner.run(), *beside_the_job)
    while not at_rest():
        await asyncio.sleep(0.01)


async def get_ready(lab: Lab[LabHbd], engine: PacketCollectives) -> None:
    await _warm_up(lab, engine, ["tp", "dp"] if lab.spec.job.demand.dp > 1 else ["tp"])
    if lab.options.rehearse:
        await rehearse(lab, engine)


def _simulated_step_s(spec: RunSpec, groups: list[Group]) -> float:
    from hbdlab.emulator.flow.simulation import healthy_step_s

    return healthy_step_s(spec, groups)


async def measure_sizes(sizes: Sequence[int], lab: Lab[LabHbd]) -> AsyncIterator[tuple[int, list[Steps]]]:
    """TP alone at each size, repeated while that is quick."""
    engine = PacketCollectives(lab, repair_pending=lambda: False)
    await lab.hbd.first_groups()
    await _warm_up(lab, engine, ["tp"])
    for size in sizes:
        workload = lab.spec.job.workload.alone("tp", size_bytes=size)
        steps = [await run_once(workload, lab.groups, engine)]
        while len(steps) < _SIZE_REPEATS and steps[-1].t - steps[0].began < _SIZE_S:
            steps.append(await run_once(workload, lab.groups, engine))
        yield size, steps


async def _warm_up(lab: Lab[LabHbd], engine: PacketCollectives, roles: Sequence[Role]) -> None:
    """Make the connections, untimed, as nccl-tests does. It sends one element."""
    workload = lab.spec.job.workload
    if isinstance(workload, StagedWorkload):
        await _warm_up_the_parties(lab, engine)
        return
    await _exchange_one_element(lab, engine, workload.alone(*roles, size_bytes=4))


async def _warm_up_the_parties(lab: Lab[LabHbd], engine: PacketCollectives) -> None:
    workload = lab.spec.job.workload
    if isinstance(workload, StagedWorkload) and workload.exchanges and lab.groups.seating:
        step = trial(workload, lambda exchange: exchange._replace(size_bytes=4, startup_s=0.0))
        await _exchange_one_element(lab, engine, step)


async def _exchange_one_element(lab: Lab[LabHbd], engine: PacketCollectives, step: Workload | StagedWorkload) -> None:
    try:
        await asyncio.wait_for(run_once(step, lab.groups, engine), _WARM_UP_S)
    except TimeoutError:
        raise ExperimentError(
            f"the ranks could not exchange one element in {_WARM_UP_S} s; run hbdlab doctor"
        ) from None
