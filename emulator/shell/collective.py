"""One all-reduce on the rings that exist now, run by the same ranks as a job's."""

import asyncio
from collections.abc import Collection
from dataclasses import replace
from typing import Any

from hbdlab.core.errors import ExperimentError, InputError
from hbdlab.emulator.packet.communicator import Communicator, CommunicatorRun
from hbdlab.emulator.packet.hbd import LabHbd
from hbdlab.emulator.packet.lab import Lab
from hbdlab.emulator.packet.machine.room import memory_available
from hbdlab.emulator.packet.network.tp_ports import tp_crosses_the_dcn
from hbdlab.emulator.packet.ranks.lanes import dp_lanes
from hbdlab.emulator.packet.ranks.ring_run import RingRun
from hbdlab.emulator.workloads.collectives import bus_factor
from hbdlab.emulator.workloads.graph import Collective
from hbdlab.topologies.nodes import Group, gpu_name, link_name, node_name


async def all_reduce(lab: Lab[LabHbd], collective: Collective, down: list[str], wait_s: float) -> list[dict[str, Any]]:
    """In every TP group at once, or on every DP ring. Gives a row for each.

    The links that are ``down`` by hand break no group, and a ring that needs one would wait for ever. So if there are
    any, the rings get only ``wait_s`` to connect. The same goes for a link that loses everything.
    """
    spec, groups, size = lab.spec, sorted(lab.groups), collective.size_bytes
    if not groups:
        raise ExperimentError(f"no ring of {spec.job.demand.tp} GPUs is whole, so there is no TP group to run on")
    if hung := [node for group in sorted(lab.groups.hung) for node in group if node in lab.injector.health.hung]:
        names = " ".join(map(node_name, hung))
        raise ExperimentError(f"the all-reduce would wait for ever for the hung {names}; drain or repair {names}")
    if collective.role == "dp":
        rings = dp_lanes(spec.cluster, groups, spec.job.demand.dp, lab.network.dp_endpoint)
        members = [[gpu_name(*gpu) for gpu in ring] for ring in rings]
    else:
        rings = [lab.hbd.lanes(group, collective.kind, lab.network.dp_endpoint) for group in groups]
        members = [list(map(node_name, group)) for group in groups]
    if not rings:
        raise ExperimentError("there is no DP ring: that takes two groups, and job.dp of 2 or more")
    if size == 0 or size % 4:
        raise InputError(f"{size} bytes is not a whole number of float32 elements; use {size // 4 * 4 + 4}")
    if size > (most := memory_available() // 2 // len(rings)):  # a ring's ranks hold a chunk each
        raise InputError(f"the data under way would not fit in memory; use at most {most >> 20}MiB")
    down = down + [link_name(link) for link, share in lab.injector.health.lossy.items() if share == 1]
    communicator = Communicator(rings)
    try:
        # The first makes the connections, which are not to be timed.
        async with asyncio.timeout(wait_s if down else None):
            await _run(lab, communicator, replace(collective, size_bytes=4 * 2 * len(rings[0])))
    except (TimeoutError, ExperimentError):
        if not down:
            raise
        cure = f"bring it up, as in: link {down[0].replace('-', ' ')} up"
        raise ExperimentError(f"a ring cannot connect with {' '.join(down)} down; {cure}") from None
    return [
        {
            "members": names,
            "size_bytes": size,
            "time_s": ring.seconds,
            "algbw_bps": 8 * size / ring.seconds,
            "busbw_bps": 8 * size / ring.seconds * bus_factor("all-reduce", len(ring.members)),
            "ideal_bps": spec.dcn_bps if collective.role == "dp" or tp_crosses_the_dcn(spec) else spec.hbd_bps,
            "wrong": ring.wrong,
        }
        for names, ring in zip(members, await _run(lab, communicator, collective), strict=True)
    ]


async def _run(lab: Lab[LabHbd], communicator: Communicator, collective: Collective) -> list[RingRun]:
    changed, regrouped = asyncio.Event(), asyncio.Event()

    def groups_changed(broken: Collection[Group], formed: Collection[Group]) -> None:
        regrouped.set()
        changed.set()

    run = CommunicatorRun(lab.ranks, communicator, collective, changed.set)
    lab.groups.listeners.append(groups_changed)
    try:
        while not run.done:
            if regrouped.is_set():
                raise ExperimentError("the rings changed under the all-reduce; run it again")
            if run.failures:
                raise ExperimentError(f"the all-reduce broke ({run.failures[0]})")
            await changed.wait()
            changed.clear()
    finally:
        lab.groups.listeners.remove(groups_changed)
        run.abort()
    return run.rings
