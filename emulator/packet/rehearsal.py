"""Whether this host keeps the links full, found by running TP in the lab itself before the job begins."""

import math
from statistics import median

from hbdlab.emulator.job.runner import run_once
from hbdlab.emulator.packet.collectives import PacketCollectives
from hbdlab.emulator.packet.hbd import LabHbd
from hbdlab.emulator.packet.lab import Lab
from hbdlab.emulator.spec import HostTooSlowError

# A collective's time over its time on the wire. A run is valid up to 1.12.
_PLAINLY_IN_TIME = 1.04
_IN_TIME = 1.08
_TRIES = 3
_HEADROOM = 1.5
"""Slower links cost the host more for each byte, since it wakes up for fewer at once."""
_MOST_BYTES_A_RANK = 256 << 10
"""A larger message is no harder to keep up with, and only takes longer."""


async def rehearse(lab: Lab[LabHbd], engine: PacketCollectives) -> None:
    """Raises HostTooSlowError, and then nothing of this lab is logged."""
    job = lab.spec.job
    size = min(job.workload.collectives("tp")[0].size_bytes, _MOST_BYTES_A_RANK * job.demand.tp)
    ratios = []
    for _ in range(_TRIES):
        steps = await run_once(job.workload.alone("tp", size_bytes=size), lab.groups, engine)
        if not steps.tp_wire_s or steps.tp_s <= _PLAINLY_IN_TIME * steps.tp_wire_s:
            return
        ratios.append(steps.tp_s / steps.tp_wire_s)
    if median(ratios) > _IN_TIME:
        lab.journal.discard()
        raise HostTooSlowError(2 ** math.ceil(math.log2(_HEADROOM * median(ratios))))
