"""One all-reduce on the rings that exist now, run by the same ranks as a job's."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import count
from typing import Any

from hbdlab.core.errors import ExperimentError, InputError
from hbdlab.emulator.packet.job import dp_lanes, tp_lanes
from hbdlab.emulator.packet.lab import Lab
from hbdlab.emulator.packet.machine import load as host
from hbdlab.emulator.packet.ranks.pool import Gpu, Operation
from hbdlab.emulator.packet.ranks.rank import Lane
from hbdlab.emulator.workloads.collectives import bus_factor
from hbdlab.topologies.nodes import gpu_name, node_name

Ring = Mapping[Gpu, tuple[Lane, ...]]
_epochs = count()
_LOOK_S = 0.1


async def all_reduce(lab: Lab, size: int, *, dp: bool) -> list[dict[str, Any]]:
    """In every TP group at once, or on every DP ring. Gives a row for each."""
    if not (groups := lab.rings.groups):
        raise ExperimentError(f"no ring of {lab.spec.demand.tp} GPUs is lit, so there is no TP group to run on")
    if dp:
        rings = dp_lanes(lab)
        members = [[gpu_name(*gpu) for gpu in ring] for ring in rings]
    else:
        rings = list(map(tp_lanes, groups))
        members = [list(map(node_name, live.nodes)) for live in groups]
    if not rings:
        raise ExperimentError("there is no DP ring: that takes two lit groups, and job.dp of 2 or more")
    if size == 0 or size % 4:
        raise InputError(f"{size} bytes is not a whole number of float32 elements; use {size // 4 * 4 + 4}")
    if size > (most := host.memory_available() // 2 // sum(map(len, rings))):
        raise InputError(f"the ranks' buffers would not fit in memory; use at most {most >> 20}MiB")
    kind, epoch = "dp" if dp else "tp", next(_epochs)
    await _run(lab, rings, kind, epoch, 4 * len(rings[0]) * 2)  # makes the connections, which are not to be timed
    return [
        {
            "members": names,
            "size_bytes": size,
            "time_s": operation.seconds,
            "algbw_bps": 8 * size / operation.seconds,
            "busbw_bps": 8 * size / operation.seconds * bus_factor("all-reduce", len(operation.members)),
            "ideal_bps": lab.spec.dcn_bps if dp else lab.spec.hbd_bps,
            "wrong": operation.wrong,
        }
        for names, operation in zip(members, await _run(lab, rings, kind, epoch, size), strict=True)
    ]


async def _run(lab: Lab, rings: Sequence[Ring], kind: str, epoch: int, size: int) -> list[Operation]:
    changed, groups = asyncio.Event(), lab.rings.groups
    operations = [lab.ranks.run(ring, kind, epoch, "all-reduce", size, changed.set) for ring in rings]
    try:
        while not all(operation.done for operation in operations):
            if lab.rings.groups != groups:
                raise ExperimentError("the rings changed under the all-reduce; run it again")
            if failure := next((operation.failure for operation in operations if operation.failure), None):
                raise ExperimentError(f"the all-reduce broke ({failure})")
            changed.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(_LOOK_S):
                    await changed.wait()
    finally:
        for operation in operations:
            lab.ranks.abort(operation)
    return operations
