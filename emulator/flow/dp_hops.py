"""Who sends to whom in a job's DP rings, and by which ways. A hop is routed again only when its receiver changes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from hbdlab.controllers.placement.dp_layout import matched_shards
from hbdlab.controllers.placement.dp_sets import DpSet, DpSets
from hbdlab.core.arrays import Flags, Floats, Ints
from hbdlab.emulator.flow.dcn import FluidDcn
from hbdlab.emulator.flow.sharing import Paths
from hbdlab.emulator.spec import RunSpec
from hbdlab.emulator.workloads.collectives import bus_factor
from hbdlab.topologies.dcn.paths import NO_WAY
from hbdlab.topologies.nodes import Group

_NOBODY = -1
_PORTS_IN_A_HOP = 2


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


class NumberedRings(NamedTuple):
    of_gpu: Ints
    """The ring that each GPU is in; negative for none."""
    ways: Ints
    """A row of ``PathFinder.table`` for each hop across ToRs."""
    of_row: Ints
    hops: Floats
    bus_factors: Floats

    def paths(self, kept: Flags, first_link: int) -> Paths:
        """Over those of the ``ways`` that are ``kept``."""
        taken = np.flatnonzero(kept)
        return Paths(self.of_row.take(taken // self.ways.shape[1]), first_link + self.ways.take(taken))


def ring_factor(ranks: int) -> float:
    return bus_factor("all-reduce", ranks)


class DpHops:
    """A ring of nodes is as many rings of GPUs as a node has: each joins the GPUs of one number."""

    def __init__(self, spec: RunSpec, dcn: FluidDcn) -> None:
        self._dcn, self._hop_latency_s = dcn, spec.hop_latency_s
        self._nodes, self._per_node = spec.cluster.hbd.nodes, spec.cluster.hbd.gpus_per_node
        self._racks, self.dp = spec.cluster.dcn.racks, spec.job.demand.dp
        self._layout = DpSets(self._racks, self.dp)
        self.sets: dict[int, dict[DpSet, Ints]] = {}
        """By their length, those that have a ring. Each has a row of nodes for each group, in shard order."""
        self._most_ways: dict[int, dict[DpSet, int]] = {}
        """Likewise, in any one ring."""
        self._ways: Ints = np.zeros((0, 0, 0), np.int64)
        """By node and GPU, a row of ``PathFinder.table``."""
        self._routes_changed = False
        self._rings: DpRings | None = None
        self.listeners: list[Callable[[Ints, Ints], None]] = []
        """Each is given the ways of the hops that are about to go, and those of the hops that come."""

    def toggle(self, groups: Iterable[Group]) -> None:
        """These have come or gone."""
        if self.dp == 1:
            return
        changed = self._layout.toggle(groups)
        old = [self._drop(members) for members in changed.gone if len(members) > 1]
        self._route(old, [members for members in sorted(changed.new) if len(members) > 1])

    def routes_changed(self) -> None:
        self._routes_changed = True

    def follow_the_routes(self) -> None:
        """Call it before reading the hops, unless the routes are known to be the same."""
        if self._routes_changed:
            self._routes_changed = False
            if every := [members for sets in self.sets.values() for members in sets]:
                self._receivers.fill(_NOBODY)
                self._route([], every)

    @property
    def count(self) -> int:
        """Of hops between GPUs."""
        return sum(len(sets) * next(iter(sets.values())).size for sets in self.sets.values()) * self._per_node

    @property
    def latency_s(self) -> float:
        """The last byte makes 2(n-1) of the ring's n hops: it crosses its links as often as the bus factor says."""
        if not self._hop_latency_s:
            return 0.0
        links = {ranks: ranks * _PORTS_IN_A_HOP + max(ways.values()) for ranks, ways in self._most_ways.items()}
        return max(count * ring_factor(ranks) for ranks, count in links.items()) * self._hop_latency_s

    def ways_from(self, nodes: Ints) -> Ints:
        """It adds two axes: the GPU, and its row of ways."""
        return self._ways.take(nodes, axis=0)

    def rings(self) -> DpRings | None:
        """None when no DP set has two groups."""
        self.follow_the_routes()
        if self.sets and not self._rings:
            dcn, rings = self._dcn, self.numbered_rings()
            gpus = np.flatnonzero(rings.of_gpu >= 0)
            parts = [Paths(rings.of_gpu[gpus], ports[gpus]) for ports in (dcn.from_gpu, dcn.to_gpu)]
            parts.append(rings.paths(rings.ways != NO_WAY, dcn.between_switches.start))
            across = np.bincount(rings.of_row, minlength=rings.hops.size).astype(np.float64)
            self._rings = DpRings(Paths.joined(parts), rings.bus_factors, rings.hops, across, self.latency_s)
        return self._rings

    def numbered_rings(self) -> NumberedRings:
        """There must be some. They keep their numbers until the groups change."""
        of_node, hops, factors = np.full(self._nodes, _NOBODY), [], []
        count = 0
        for ranks, sets in sorted(self.sets.items()):
            nodes = np.concatenate(list(sets.values())).reshape(len(sets), ranks, -1)
            of_node[nodes] = count + np.arange(nodes.size // ranks).reshape(len(sets), 1, -1)
            count += nodes.size // ranks
            hops.append(np.full(nodes.size // ranks * self._per_node, float(ranks)))
            factors.append(np.full(hops[-1].size, ring_factor(ranks)))
        of_gpu = _for_each_gpu(of_node, self._per_node).ravel()
        far = np.flatnonzero(self._way_counts.ravel() > 0)
        ways = self._ways.reshape(of_gpu.size, -1).take(far, axis=0)
        return NumberedRings(of_gpu, ways, of_gpu.take(far), np.concatenate(hops), np.concatenate(factors))

    @cached_property
    def _receivers(self) -> Ints:
        return np.full(self._nodes, _NOBODY)

    def _drop(self, members: DpSet) -> Ints:
        ranks = len(members)
        nodes = self.sets[ranks].pop(members)
        del self._most_ways[ranks][members]
        if not self.sets[ranks]:
            del self.sets[ranks], self._most_ways[ranks]
        return nodes

    def _route(self, old: Sequence[Ints], new: Iterable[DpSet]) -> None:
        """The sets with the ``old`` nodes have made way for the ``new`` ones."""
        stacked = list(self._add(new))
        none = np.zeros(0, np.int64)
        senders = np.concatenate([none, *(nodes.ravel() for _, nodes in stacked)])
        receivers = np.concatenate([none, *(np.roll(nodes, -1, axis=1).ravel() for _, nodes in stacked)])
        stopped = np.concatenate(old, axis=None) if old else none
        moved = self._receivers[senders] != receivers
        self._receivers[stopped] = _NOBODY
        self._receivers[senders] = receivers
        self._set_ways(senders[moved], receivers[moved], stopped[self._receivers[stopped] == _NOBODY])
        for sets, nodes in stacked:
            in_each_ring = self._way_counts.take(nodes, axis=0).sum(axis=1)
            most = in_each_ring.reshape(len(sets), -1).max(axis=1)
            self._most_ways.setdefault(len(sets[0]), {}).update(zip(sets, most.tolist(), strict=True))
        self._rings = None

    def _add(self, new: Iterable[DpSet]) -> Iterator[tuple[list[DpSet], Ints]]:
        """Gives the sets of each length, and their nodes as one array."""
        by_length: dict[int, dict[DpSet, Ints]] = {}
        for members in new:
            by_length.setdefault(len(members), {})[members] = _in_shard_order(members, self._racks)
        for ranks, sets in by_length.items():
            self.sets.setdefault(ranks, {}).update(sets)
            yield list(sets), np.array(list(sets.values()))

    @cached_property
    def _way_counts(self) -> Ints:
        return np.zeros((self._nodes, self._per_node), np.int64)

    def _set_ways(self, senders: Ints, receivers: Ints, silent: Ints) -> None:
        per_node = self._per_node
        ways = self._dcn.ways_between(*(_for_each_gpu(nodes, per_node).ravel() for nodes in (senders, receivers)))
        width = ways.shape[1]
        if width > self._ways.shape[2]:  # at first, and when a path dips through a third ToR
            narrow, self._ways = self._ways, np.full((self._nodes, per_node, width), NO_WAY)
            if narrow.size:
                self._ways[:, :, : narrow.shape[2]] = narrow
        changed = np.append(senders, silent)
        for listener in self.listeners:
            listener(self.ways_from(changed), ways.reshape(-1, per_node, width))
        self._ways[changed if width < self._ways.shape[2] else silent] = NO_WAY
        self._ways[senders, :, :width] = ways.reshape(-1, per_node, width)
        self._way_counts[silent] = 0
        self._way_counts[senders] = np.count_nonzero(np.ascontiguousarray(ways.T) != NO_WAY, 0).reshape(-1, per_node)


@lru_cache(8192)
def _in_shard_order(members: DpSet, racks: int) -> Ints:
    return np.array(matched_shards(members, racks))


def one_way(spec: RunSpec, pairs: Sequence[tuple[int, int]], dcn: FluidDcn) -> DpRings:
    """From each GPU of a pair's first node to the same GPU of its second: rings of which only one hop sends."""
    sources, targets = (_for_each_gpu(nodes, spec.cluster.hbd.gpus_per_node).ravel() for nodes in np.array(pairs).T)
    paths = dcn.between_gpus(sources, targets)
    return DpRings(
        paths,
        bus_factors=np.ones(sources.size),
        hops=np.ones(sources.size),
        hops_across_tors=(dcn.tor_of(sources) != dcn.tor_of(targets)).astype(np.float64),
        latency_s=float(np.bincount(paths.flow).max()) * spec.hop_latency_s,
    )


def _for_each_gpu(nodes: Ints, per_node: int) -> Ints:
    return nodes[..., None] * per_node + np.arange(per_node)
