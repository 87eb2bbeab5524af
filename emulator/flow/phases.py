"""The two phases of a step that send: the TP collectives on their rings, and the DP all-reduce on the Fat-Tree."""

import math
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import chain
from statistics import median

import numpy as np

from hbdlab.controllers.placement.dp_layout import dp_layout
from hbdlab.core.arrays import Floats
from hbdlab.emulator.flow.dcn import FluidDcn
from hbdlab.emulator.flow.sharing import Paths
from hbdlab.emulator.spec import RunSpec
from hbdlab.emulator.workloads.collectives import bus_factor, port_bytes, stages
from hbdlab.topologies.nodes import Group


@dataclass(frozen=True, eq=False)
class _Run:
    """A collective under way. Groups that began together at the same rate share one."""

    since: float
    seconds: float
    """What the whole collective takes at its present rate."""
    done: float = 0.0
    spent: float = 0.0
    """The share that was done by ``since``, and the time that it took."""

    @property
    def rest(self) -> float:
        return (1 - self.done) * self.seconds

    def progress(self, now: float) -> float:
        return 1.0 if now >= self.since + self.rest else self.done + (now - self.since) / self.seconds


class TpPhase:
    """One step's collectives. Lit circuits are never shared, so each ring runs at the pace of its slowest link."""

    def __init__(self, spec: RunSpec) -> None:
        job, ranks = spec.job, spec.demand.tp
        sent = port_bytes(job.collective, ranks, job.tp_bytes)
        self._group_bytes = 2 * ranks * sent
        self._sending_s = 8 * sent / (spec.hbd_bps / 2)
        self._latency_s = stages(job.collective, ranks) * spec.hop_latency_s
        self._runs: dict[Group, _Run] = {}
        self._abandoned = 0.0

    def start(self, groups: Iterable[Group], now: float) -> None:
        self._runs.update(dict.fromkeys(groups, _Run(now, self._latency_s + self._sending_s)))

    def set_share(self, group: Group, share: float, now: float) -> None:
        """From now on the group's slowest fibre has ``share`` of the full rate."""
        if (run := self._runs.get(group)) and (done := run.progress(now)) < 1:
            self._runs[group] = _Run(now, self._latency_s + self._sending_s / share, done, run.spent + now - run.since)

    def stop(self, group: Group, now: float) -> None:
        if run := self._runs.pop(group, None):
            self._abandoned += run.progress(now)

    def ends(self) -> float:
        return max((run.since + run.rest for run in set(self._runs.values())), default=-math.inf)

    def median_s(self) -> float:
        seconds = {run: run.spent + run.rest for run in set(self._runs.values())}
        return median(seconds.values() if len(seconds) == 1 else map(seconds.__getitem__, self._runs.values()))

    def sent_bytes(self, now: float) -> float:
        finished = sum(groups * run.progress(now) for run, groups in Counter(self._runs.values()).items())
        return (self._abandoned + finished) * self._group_bytes


@dataclass(frozen=True)
class DpRings:
    """The DP rings of a set of groups, each as one flow that crosses the links of all its hops.

    A rank can only pass on what it has received, so every hop of a ring moves at the pace of the slowest.
    """

    paths: Paths
    sizes: Floats
    """What each rank of the ring sends."""
    hops: Floats
    hops_across_tors: Floats
    latency_s: float


def dp_rings(spec: RunSpec, groups: Collection[Group], dcn: FluidDcn) -> DpRings | None:
    """None when no DP set has two groups."""
    if spec.demand.dp == 1 or not (rings := dp_layout(spec.cluster, list(groups), spec.demand.dp).rings()):
        return None
    per_node = spec.cluster.ring.gpus_per_node
    lengths = np.fromiter(map(len, rings), np.int64)
    senders = np.fromiter(chain.from_iterable(rings), np.int64)
    ends = np.cumsum(lengths)
    receivers = np.roll(senders, -1)
    receivers[ends - 1] = senders[ends - lengths]
    sources, targets, ring_of = (
        (first[:, None] * per_node + np.arange(per_node)).ravel()
        for first in (senders, receivers, np.repeat(np.arange(lengths.size), lengths))
    )
    routes = dcn.between_gpus(sources, targets)
    paths = Paths(ring_of[routes.flow], routes.link)
    ranks = np.repeat(lengths, per_node).astype(np.float64)
    factor = np.array([bus_factor("all-reduce", max(size, 1)) for size in range(lengths.max() + 1)])
    shares = np.repeat(factor[lengths], per_node)
    # The last byte makes 2(n-1) of the ring's n hops: it crosses the ring's links as often as the bus factor says.
    crossed = float((np.bincount(paths.flow) * shares).max())
    across = np.bincount(ring_of, dcn.tor_of(sources) != dcn.tor_of(targets)).astype(np.float64)
    return DpRings(paths, shares * spec.job.dp_bytes, ranks, across, crossed * spec.hop_latency_s)
