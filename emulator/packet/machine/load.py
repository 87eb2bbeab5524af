"""What this machine can carry, estimated in a few milliseconds. The run itself is judged by its own clocks."""

import os
import socket
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

from hbdlab.emulator.packet.network.devices import MTU
from hbdlab.emulator.packet.network.shaping import frames_at_once
from hbdlab.emulator.spec import RunSpec
from hbdlab.emulator.workloads.collectives import port_bytes, stages

# Processor time in the lab, in units of ``frame_s``. Fitted to /proc/stat over runs of several sizes.
_PER_FRAME = 2.7
_PER_PACKET = 17.0
_PER_STAGE = 12.0
_PER_COLLECTIVE = 150.0
_PER_OVS_FRAME, _PER_OVS_FRAME_AND_NODE = 6.0, 0.4
_RANK_BYTES = 5 << 20


@cache
def frame_s() -> float:
    """The processor time to pass one frame through a socket from Python: this machine's yardstick."""
    one, other = socket.socketpair()
    frame, into, rounds = bytes(MTU), bytearray(MTU), []
    with one, other:
        for _ in range(30):
            began = time.perf_counter()
            for _ in range(100):
                one.send(frame)
                other.recv_into(into)
            rounds.append((time.perf_counter() - began) / 100)
    return min(rounds)


def cores() -> float:
    count = float(len(os.sched_getaffinity(0)))
    with suppress(OSError, ValueError):  # no control group, or no quota in it
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        count = min(count, int(quota) / int(period))
    return count


def load(spec: RunSpec, datapath: str) -> float:
    """The share of the machine's processors that the busier phase would need, to keep its links full."""
    job, tp, dp = spec.job, spec.demand.tp, spec.demand.dp
    sent, hops = port_bytes(job.collective, tp, job.tp_bytes), stages(job.collective, tp)
    seconds = 8 * sent / (spec.hbd_bps / 2) + hops * spec.hop_latency_s
    demands = [2 * _cost(sent, _PER_FRAME + _PER_PACKET / frames_at_once(sent), hops) / seconds / cores()]
    if datapath == "ovs" and not Path("/sys/module/openvswitch").exists():  # one thread polls every port
        per_frame = _PER_OVS_FRAME + _PER_OVS_FRAME_AND_NODE * spec.cluster.ring.nodes
        demands.append(2 * sent / MTU * per_frame / seconds)
    if dp > 1:
        sent, hops = 2 * port_bytes("all-reduce", dp, job.dp_bytes), stages("all-reduce", dp)
        seconds = 8 * sent / spec.dcn_bps + hops * spec.hop_latency_s
        demands.append(_cost(sent, _PER_FRAME + 2 * _PER_PACKET, hops) / seconds / cores())  # routers shape it again
    return max(demands) * tp * spec.demand.groups * frame_s()


def _cost(sent: float, per_frame: float, hops: int) -> float:
    """Of one rank's part in one direction of a collective."""
    # No slowdown helps a message of a few frames, which passes in one burst.
    fixed = _PER_COLLECTIVE + hops * _PER_STAGE if sent > 10 * MTU else 0.0
    return sent / MTU * per_frame + fixed


def memory_needed(spec: RunSpec) -> int:
    ring, job, tp = spec.cluster.ring, spec.job, spec.demand.tp
    buffer = job.tp_bytes * (1 + tp / 4 if job.collective == "all-to-all" else 1)
    working = max(buffer, job.dp_bytes if spec.demand.dp > 1 else 0)
    return round(ring.nodes * ring.gpus_per_node * _RANK_BYTES + tp * spec.demand.groups * working)


def memory_available() -> int:
    lines = dict(line.split(":") for line in Path("/proc/meminfo").read_text().splitlines())
    available = int(lines["MemAvailable"].split()[0]) << 10
    with suppress(OSError, ValueError):
        available = min(available, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return available
