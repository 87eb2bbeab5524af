"""What the processors can carry, estimated in a few milliseconds. The run itself is judged by its own clocks."""

import socket
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path

from hbdlab.core.processors import cores as cores
from hbdlab.emulator.packet.network.devices import MTU
from hbdlab.emulator.packet.network.shaping import frames_at_once
from hbdlab.emulator.packet.network.tp_ports import PortLoad, exchange_load, tp_crosses_the_dcn, tp_load
from hbdlab.emulator.spec import RunSpec
from hbdlab.emulator.workloads.collectives import port_bytes, stages
from hbdlab.emulator.workloads.graph import Collective
from hbdlab.emulator.workloads.staged import Exchange, Grid, StagedWorkload

# Processor time in the lab, in units of ``frame_s``. Fitted to runs of several sizes that filled an EPYC.
_PER_FRAME = 0.5
_PER_PACKET = 4.4
_PER_STAGE = 2.0
_PER_COLLECTIVE = 30.0
_PER_OVS_FRAME, _PER_OVS_FRAME_AND_NODE = 6.0, 0.4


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


def processor_share(spec: RunSpec, datapath: str) -> float:
    """The share of the machine's processors that the busiest collective would need, to keep its links full."""
    return of_all_ranks(spec, lambda alone: _ranks_cost(alone, datapath)) * frame_s()


def of_all_ranks(spec: RunSpec, of_one: Callable[[RunSpec], float]) -> float:
    """Any of several jobs may run side by side, so the cluster is filled with the ranks that cost most."""
    hbd, total = spec.cluster.hbd, 0.0
    free = hbd.nodes * hbd.gpus_per_node
    costs = [(of_one(alone), alone.job.demand.tp * alone.job.demand.groups) for alone in spec.each_job().values()]
    for cost, ranks in sorted(costs, reverse=True):
        total += cost * min(ranks, free)
        free -= min(ranks, free)
    return total


def _ranks_cost(spec: RunSpec, datapath: str) -> float:
    demand, workload = spec.job.demand, spec.job.workload
    frames_a_second = [_tp_cost(spec, collective, datapath) for collective in workload.collectives("tp")]
    if isinstance(workload, StagedWorkload):
        frames_a_second += [_exchange_cost(spec, workload.grid, each) for each in _largest_of_each_kind(workload)]
    elif demand.dp > 1:
        frames_a_second += [_dp_cost(spec, collective) for collective in workload.collectives("dp")]
    return max(frames_a_second, default=0.0)


def _tp_cost(spec: RunSpec, collective: Collective, datapath: str) -> float:
    """For one rank, in units of ``frame_s`` a second on each processor that can share the work."""
    load = tp_load(spec, collective)
    sent = load.sent_bytes
    # A switch shapes each packet again, and the DCN takes frames one at a time.
    packets_a_frame = load.links_a_stage / (1 if tp_crosses_the_dcn(spec) else frames_at_once(sent))
    wake_ups = max(load.stages, load.connections // load.ports)
    cost = load.ports * _cost(sent, _PER_FRAME + _PER_PACKET * packets_a_frame, wake_ups) / cores()
    if datapath == "ovs" and not Path("/sys/module/openvswitch").exists():  # one thread polls every port
        per_frame = _PER_OVS_FRAME + _PER_OVS_FRAME_AND_NODE * spec.cluster.hbd.nodes
        cost = max(cost, 2 * sent / MTU * per_frame)
    return cost / load.least_s(spec.hop_latency_s)


def _dp_cost(spec: RunSpec, collective: Collective) -> float:
    kind, ranks = collective.kind, spec.job.demand.dp
    sent, hops = 2 * port_bytes(kind, ranks, collective.size_bytes), stages(kind, ranks)
    seconds = 8 * sent / spec.dcn_bps + hops * spec.hop_latency_s
    return _cost(sent, _PER_FRAME + 2 * _PER_PACKET, hops) / seconds / cores()  # routers shape it again


def _largest_of_each_kind(workload: StagedWorkload) -> list[Exchange]:
    """But for TP."""
    by_size = sorted(workload.exchanges, key=lambda each: each.size_bytes)
    return list({(each.role, each.experts): each for each in by_size if each.role != "tp"}.values())


def _exchange_cost(spec: RunSpec, grid: Grid, exchange: Exchange) -> float:
    load = exchange_load(spec, grid, exchange)
    return exchange_frames(load) / load.least_s(spec.hop_latency_s) / cores()


def exchange_frames(load: PortLoad) -> float:
    """One rank's part in an exchange through switches, in units of ``frame_s``."""
    return _cost(load.ports * load.sent_bytes, _PER_FRAME + 2 * _PER_PACKET, max(load.stages, load.connections))


def _cost(sent: float, per_frame: float, hops: int) -> float:
    """Of one rank's part in one direction of a collective."""
    # No slowdown helps a message of a few frames, which passes in one burst.
    fixed = _PER_COLLECTIVE + hops * _PER_STAGE if sent > 10 * MTU else 0.0
    return sent / MTU * per_frame + fixed
