"""The memory, connections and open files that a lab takes, and which worker serves each rank."""

import math
from contextlib import suppress
from pathlib import Path

from hbdlab.emulator.packet.machine.load import cores, of_all_ranks
from hbdlab.emulator.packet.network.tp_ports import connections_on_a_port, party_ranks, tp_load
from hbdlab.emulator.packet.sandbox.syscalls import open_files_allowed
from hbdlab.emulator.spec import RunSpec
from hbdlab.emulator.workloads.graph import Collective
from hbdlab.emulator.workloads.staged import StagedWorkload
from hbdlab.topologies.nodes import Gpu

_PROCESSES_BYTES = 256 << 20
_GPU_BYTES = 1 << 20
"""Its namespace, its interfaces and its share of the switches."""
_SOCKETS_BESIDE_THE_WIDEST = 32
"""A rank's listeners, and its connections for TP, DP and a model's other kinds."""
_RUNS_A_WORKER = 4


def tp_connections(spec: RunSpec) -> int:
    """In the whole lab."""
    return round(of_all_ranks(spec, _ranks_connections))


def _ranks_connections(spec: RunSpec) -> int:
    return max((tp_load(spec, collective).connections for collective in spec.job.workload.collectives("tp")), default=0)


def _ranks_sockets(spec: RunSpec) -> int:
    """At the most."""
    widest = max(_ranks_connections(spec), connections_on_a_port(spec))
    return 2 * widest + _SOCKETS_BESIDE_THE_WIDEST


def gpus_by_worker(spec: RunSpec) -> list[list[Gpu]]:
    """A worker for each processor, or more if the ranks' sockets would be too many for so few processes.

    Data that stays on one processor moves a third faster, so workers take runs of neighbours. They take them in turn,
    and the runs are short enough that the smallest job is spread over all of them.
    """
    gpus, jobs = spec.cluster.hbd.gpus(), spec.each_job().values()
    ranks_a_worker = max(1, open_files_allowed() // max(map(_ranks_sockets, jobs)))
    unevenness = 1 + 1 / _RUNS_A_WORKER
    workers = min(len(gpus), math.ceil(max(cores(), unevenness * len(gpus) / ranks_a_worker)))
    fewest_ranks = min(len(gpus), *(each.job.demand.tp * each.job.demand.groups for each in jobs))
    run = max(1, fewest_ranks // (_RUNS_A_WORKER * workers))
    served: list[list[Gpu]] = [[] for _ in range(workers)]
    for index, gpu in enumerate(gpus):
        served[index // run % workers].append(gpu)
    return served


def memory_needed(spec: RunSpec) -> int:
    hbd = spec.cluster.hbd
    idle_bytes = _PROCESSES_BYTES + hbd.nodes * hbd.gpus_per_node * _GPU_BYTES
    return round(idle_bytes + of_all_ranks(spec, _ranks_bytes_under_way))


def _ranks_bytes_under_way(spec: RunSpec) -> float:
    """Data that is only sent and checked is never held. What is passed on may wait: in a ring, one chunk a rank."""
    workload, demand = spec.job.workload, spec.job.demand
    if isinstance(workload, StagedWorkload):  # DP may run beside one of the others
        passed_on = [each for each in workload.exchanges if each.kind not in ("send", "all-to-all")]
        chunks = [each.size_bytes / party_ranks(workload.grid, each) for each in passed_on]
        return 2 * max(chunks, default=0)
    dp_chunks = [each.size_bytes / demand.dp for each in workload.collectives("dp") if demand.dp > 1]
    return max([0.0, *dp_chunks, *(_tp_bytes_under_way(spec, each) for each in workload.collectives("tp"))])


def _tp_bytes_under_way(spec: RunSpec, collective: Collective) -> float:
    """An all-to-all that is relayed has all its blocks under way at once."""
    return collective.size_bytes / (1 if collective.kind == "all-to-all" else spec.job.demand.tp)


def memory_available() -> int:
    lines = dict(line.split(":") for line in Path("/proc/meminfo").read_text().splitlines())
    available = int(lines["MemAvailable"].split()[0]) << 10
    with suppress(OSError, ValueError):
        available = min(available, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return available
