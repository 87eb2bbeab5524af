"""What runs in the lab: the job with its faults, or the table of message sizes."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import replace

from hbdlab.core.errors import ExperimentError
from hbdlab.emulator.events import Steps
from hbdlab.emulator.packet.job import TrainingJob
from hbdlab.emulator.packet.lab import Lab
from hbdlab.emulator.packet.network import devices as at

_SAMPLE_S = 0.05
_SAMPLE_S_PER_GPU = 0.002
"""Keeps the reading of counters to a few percent of one core."""
_REST_S = 0.3
_STALL_S = 20.0
_WARM_UP_S = 120
_SIZE_S, _SIZE_REPEATS = 0.3, 20


async def run_job(lab: Lab) -> None:
    await lab.first_groups()
    sources: list[asyncio.Task[None]] = []

    def hope() -> bool:
        return lab.recoveries.under_way or _rewiring(lab) or not all(source.done() for source in sources)

    job = TrainingJob(lab, hope)
    await _warm_up(job)
    for part in lab.parts:
        await part.rehearse(job)
    lab.counters.reset()
    lab.journal.begin()
    sources += [asyncio.create_task(work) for work in (_inject_on_time(lab), *(part.run() for part in lab.parts))]
    lab.start_service(_sample(lab, job))
    lab.closing.callback(lambda: list(map(lab.emit, lab.counters.sample(time.monotonic()))))
    await asyncio.gather(_run_steps(lab, job), *sources)
    while lab.recoveries.under_way or lab.tasks or _rewiring(lab):
        await asyncio.sleep(0.01)


async def _warm_up(job: TrainingJob, *, with_dp: bool = True) -> None:
    try:
        await asyncio.wait_for(job.warm_up(with_dp=with_dp), _WARM_UP_S)
    except TimeoutError:
        raise ExperimentError(
            f"the ranks could not exchange one element in {_WARM_UP_S} s; run hbdlab doctor"
        ) from None


def _rewiring(lab: Lab) -> bool:
    """A repair breaks no group, and yet the controller may answer it. One that never rests is not waited for."""
    now, injected = time.monotonic(), lab.injector.last_at
    if now - injected > lab.options.patience_s / 2 + lab.recoveries.lag_s:
        return False
    return now - max(injected, lab.last_switched) < _REST_S or len(lab.rings.groups) < lab.groups_that_fit()


async def _run_steps(lab: Lab, job: TrainingJob) -> None:
    lab.recoveries.job_running = True
    while job.steps_done < lab.spec.job.steps:
        lab.emit(steps := await job.step(lab.spec.job.tp_bytes))
        for part in lab.parts:
            await part.after_step(steps, [live.nodes for live in lab.rings.groups])
    lab.recoveries.job_running = False


async def _inject_on_time(lab: Lab) -> None:
    for fault in lab.spec.faults:
        if (wait_s := (lab.journal.zero or 0) + fault.at_s - time.monotonic()) > 0:
            await asyncio.sleep(wait_s)
        await lab.injector.inject(fault)


async def _sample(lab: Lab, job: TrainingJob) -> None:
    spec, ring = lab.spec, lab.spec.cluster.ring
    interval_s = max(_SAMPLE_S, _SAMPLE_S_PER_GPU * ring.nodes * ring.gpus_per_node)
    slowest_bps = min(spec.hbd_bps, spec.dcn_bps) * min([1, *(f.value for f in spec.faults if f.kind == "slow")])
    stall_s = _STALL_S + 2 * spec.convergence_s + 100 * at.MTU * 8 / slowest_bps
    moved, moved_at, loads = None, time.monotonic(), None
    while True:
        await asyncio.sleep(interval_s)
        if lab.timing_a_recovery():
            continue
        now = time.monotonic()
        traffic, links = lab.counters.sample(now)
        lab.emit(traffic)
        if links.bytes != loads:
            lab.emit(links)
        loads = links.bytes
        if replace(traffic, t=0) != moved or not (job.communicating and lab.rings.groups):
            moved, moved_at = replace(traffic, t=0), now
        elif now - moved_at > stall_s + spec.job.patience_s:
            raise ExperimentError(f"step {job.steps_done + 1} is stuck: no byte has moved for {now - moved_at:.0f} s")


async def measure_sizes(sizes: Sequence[int], lab: Lab) -> dict[int, list[Steps]]:
    """TP alone at each size, repeated while that is quick."""
    await lab.first_groups()
    job = TrainingJob(lab, hope=lambda: False)
    await _warm_up(job, with_dp=False)
    measured: dict[int, list[Steps]] = {}
    for size in sizes:
        steps = measured[size] = [await job.step(size, with_dp=False)]
        while len(steps) < _SIZE_REPEATS and steps[-1].t - steps[0].began < _SIZE_S:
            steps.append(await job.step(size, with_dp=False))
    return measured
