"""A DP all-reduce in simulated time: flows that share the DCN."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from hbdlab.controllers.placement.dp_layout import dp_layout
from hbdlab.core.arrays import Floats, Ints
from hbdlab.emulator.flow.clock import Clock
from hbdlab.emulator.flow.dcn import FluidDcn
from hbdlab.emulator.flow.sharing import Paths
from hbdlab.emulator.job.engine import Timing
from hbdlab.emulator.spec import RunSpec
from hbdlab.emulator.workloads.collectives import bus_factor
from hbdlab.topologies.nodes import Group


@dataclass(frozen=True)
class DpRings:
    """The DP rings of a set of groups, each as one flow that crosses the links of all its hops.

    A rank can only pass on what it has received, so every hop of a ring moves at the pace of the slowest.
    """

    paths: Paths
    bus_factors: Floats
    """For each ring, what a rank sends over the size of the all-reduce."""
    hops: Floats
    hops_across_tors: Floats
    latency_s: float


def dp_rings(spec: RunSpec, groups: Collection[Group], dcn: FluidDcn) -> DpRings | None:
    """None when no DP set has two groups."""
    dp = spec.job.demand.dp
    node_rings = dp_layout(spec.cluster, list(groups), dp).rings() if dp > 1 else []
    if not node_rings:
        return None
    lengths = np.fromiter(map(len, node_rings), np.int64)
    senders = np.fromiter(chain.from_iterable(node_rings), np.int64)
    ends = np.cumsum(lengths)
    receivers = np.roll(senders, -1)
    receivers[ends - 1] = senders[ends - lengths]

    # A ring of nodes is as many rings of GPUs as a node has: each joins the GPUs of one number.
    per_node = spec.cluster.hbd.gpus_per_node
    sources, targets = _for_each_gpu(senders, per_node), _for_each_gpu(receivers, per_node)
    ring_of_hop = _for_each_gpu(np.repeat(np.arange(lengths.size), lengths), per_node)
    hop_paths = dcn.between_gpus(sources, targets)
    paths = Paths(ring_of_hop[hop_paths.flow], hop_paths.link)

    factor_by_length = np.array([bus_factor("all-reduce", max(length, 1)) for length in range(lengths.max() + 1)])
    bus_factors = np.repeat(factor_by_length[lengths], per_node)
    # The last byte makes 2(n-1) of the ring's n hops: it crosses the ring's links as often as the bus factor says.
    links_in_a_row = float((np.bincount(paths.flow) * bus_factors).max())
    return DpRings(
        paths,
        bus_factors,
        hops=np.repeat(lengths, per_node).astype(np.float64),
        hops_across_tors=np.bincount(ring_of_hop, dcn.tor_of(sources) != dcn.tor_of(targets)).astype(np.float64),
        latency_s=links_in_a_row * spec.hop_latency_s,
    )


def one_way(spec: RunSpec, pairs: Sequence[tuple[int, int]], dcn: FluidDcn) -> DpRings:
    """From each GPU of a pair's first node to the same GPU of its second: rings of which only one hop sends."""
    sources, targets = (_for_each_gpu(nodes, spec.cluster.hbd.gpus_per_node) for nodes in np.array(pairs).T)
    paths = dcn.between_gpus(sources, targets)
    return DpRings(
        paths,
        bus_factors=np.ones(sources.size),
        hops=np.ones(sources.size),
        hops_across_tors=(dcn.tor_of(sources) != dcn.tor_of(targets)).astype(np.float64),
        latency_s=float(np.bincount(paths.flow).max()) * spec.hop_latency_s,
    )


def _for_each_gpu(numbers: Ints, per_node: int) -> Ints:
    return (numbers[:, None] * per_node + np.arange(per_node)).ravel()


class SimulatedDp:
    """One all-reduce on every DP ring. It ends when the last byte has been sent and has arrived."""

    retried = False

    def __init__(self, route: Callable[[], DpRings | None], size_bytes: int, clock: Clock) -> None:
        """``route`` gives the rings on the routes of the moment."""
        self._route, self._clock = route, clock
        self._rings = rings = route()
        self._began = clock.now
        self.done = rings is None
        self.ends = clock.now if rings is None else math.inf
        """Infinite until the last byte has been sent."""
        self.sent_bytes = 0.0
        self.bytes_across_tors = 0.0
        if rings:
            self._transfer = clock.network.start(rings.paths, rings.bus_factors * size_bytes)

    def time_passed(self) -> None:
        if self.done or self._rings is None:
            return
        if self._transfer.done and self.ends == math.inf:
            self.ends = self._clock.now + self._rings.latency_s
        if self._clock.now >= self.ends:
            self._end(self._rings)

    def reroute(self) -> None:
        if not self.done and (rings := self._route()):
            self._clock.network.reroute(self._transfer, rings.paths)

    def abort(self, groups: Collection[Group]) -> None:
        if self._rings and not self.done:
            self._end(self._rings)

    def timings(self) -> list[Timing]:
        return [Timing(self.ends - self._began)]

    def _end(self, rings: DpRings) -> None:
        self.done = True
        self._clock.network.cancel(self._transfer)
        sent = self._transfer.sizes - self._transfer.left
        self.sent_bytes = (sent * rings.hops).sum()
        self.bytes_across_tors = (sent * rings.hops_across_tors).sum()
