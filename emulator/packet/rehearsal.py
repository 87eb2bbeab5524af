"""Whether this host keeps the links full, tried in the lab itself before the job begins: by TP, or a model's kinds."""

import math
from dataclasses import replace
from statistics import median

from hbdlab.emulator.events import Steps
from hbdlab.emulator.job.runner import run_once
from hbdlab.emulator.packet.collectives import PacketCollectives
from hbdlab.emulator.packet.hbd import LabHbd
from hbdlab.emulator.packet.lab import Lab
from hbdlab.emulator.packet.network.devices import MTU
from hbdlab.emulator.packet.network.tp_ports import exchange_load, tp_load
from hbdlab.emulator.packet.stage_trials import trial
from hbdlab.emulator.spec import HostTooSlowError, RunSpec
from hbdlab.emulator.workloads.graph import Collective, Workload
from hbdlab.emulator.workloads.staged import Exchange, StagedWorkload

# A collective's time over its time on the wire. A run is valid up to 1.12.
_PLAINLY_IN_TIME = 1.04
_IN_TIME = 1.08
_TRIES = 3
_HEADROOM = 1.5
"""Slower links cost the host more for each byte, since it wakes up for fewer at once."""
_MOST_BYTES_A_RANK = 256 << 10
"""A larger message is no harder to keep up with, and only takes longer."""
_ENOUGH_S, _ENOUGH_BYTES = 0.5, 6 * MTU
"""A rehearsal ends once it has taken this long, and each port has sent this much."""


async def rehearse(lab: Lab[LabHbd], engine: PacketCollectives) -> None:
    """Raises HostTooSlowError, and then nothing of this lab is logged."""
    if isinstance(lab.spec.job.workload, StagedWorkload) and not lab.groups.seating:  # the job will say why
        return
    ratios, step = [], _rehearsed(lab.spec)
    for _ in range(_TRIES):
        ratios.append(_ratio(await run_once(step, lab.groups, engine), _head_start_s(lab.spec, step)))
        if ratios[-1] <= _PLAINLY_IN_TIME:
            return
    if median(ratios) > _IN_TIME:
        lab.journal.discard()
        raise HostTooSlowError(2 ** math.ceil(math.log2(_HEADROOM * median(ratios))))


def _rehearsed(spec: RunSpec) -> Workload | StagedWorkload:
    workload = spec.job.workload
    if isinstance(workload, Workload):
        size = min(workload.collectives("tp")[0].size_bytes, _MOST_BYTES_A_RANK * spec.job.demand.tp)
        [collective] = workload.alone("tp", size_bytes=size).collectives()
        return Workload((_first_hops(spec, collective),))

    def shortened(exchange: Exchange) -> Exchange:
        """It keeps its start-up time, beside which the host's own delay counts for as little as in a step."""
        sent = exchange_load(spec, workload.grid, exchange).sent_bytes
        most = _MOST_BYTES_A_RANK * (workload.grid.tp if exchange.role == "tp" else exchange.size_bytes / sent)
        return exchange._replace(size_bytes=min(exchange.size_bytes, 4 * math.ceil(most / 4)))

    return trial(workload, shortened)


def _first_hops(spec: RunSpec, collective: Collective) -> Collective:
    """Every hop round a ring asks the same of the host, and on a large lab's slow links all would take long."""
    load = tp_load(spec, collective)
    if load.sent_bytes <= _ENOUGH_BYTES or collective.kind == "all-to-all":
        return collective
    needed = max(_ENOUGH_S / load.least_s(spec.hop_latency_s), _ENOUGH_BYTES / load.sent_bytes)
    return replace(collective, first_hops=math.ceil(needed * load.stages)) if needed < 1 else collective


def _head_start_s(spec: RunSpec, step: Workload | StagedWorkload) -> float:
    """An idle link lets its first frame through at once. In a few hops, that would hide a host that falls behind."""
    if isinstance(step, Workload) and (collective := step.collectives()[0]).first_hops:
        return 8 * MTU / tp_load(spec, collective).rate_bps
    return 0.0


def _ratio(steps: Steps, head_start_s: float) -> float:
    tp_ratio = (steps.tp_s + head_start_s) / steps.tp_wire_s if steps.tp_wire_s else 1.0
    excess_s = steps.excess_s["all"] if steps.excess_s else 0.0
    return max(tp_ratio, steps.step_s / (steps.step_s - excess_s))
