"""A three-tier Fat-Tree.

Every GPU has its own link to its node's ToR. A ToR has one uplink to each aggregation switch of its pod. The i-th
aggregation switch of every pod reaches the i-th plane of cores. A single pod needs no cores.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

from hbdlab.topologies.dcn.base import Dcn, Numbers, Uplink, tor_name
from hbdlab.topologies.nodes import node_name

if TYPE_CHECKING:
    import networkx as nx


@dataclass(frozen=True)
class FatTree(Dcn):
    nodes: int
    nodes_per_tor: int = 2
    tors_per_pod: int = 256
    uplinks: int = 2
    """The width of ECMP: aggregation switches in a pod, and cores in a plane."""
    oversubscription: float = 1.0
    """A ToR's rate towards its GPUs over its rate towards the rest."""

    @cached_property
    def tors(self) -> int:
        return -(-self.nodes // self.nodes_per_tor)

    @cached_property
    def pods(self) -> int:
        return -(-self.tors // self.tors_per_pod)

    @cached_property
    def switches(self) -> tuple[str, ...]:
        sizes = {"tor": self.tors, "agg": self.pods * self.uplinks, "core": self.uplinks**2 if self.pods > 1 else 0}
        return tuple(f"{tier}{index}" for tier, size in sizes.items() for index in range(size))

    @property
    def link_count(self) -> int:
        """Without listing them, so that a tree that is too large is refused at once."""
        aggs_under_cores = self.pods * self.uplinks if self.pods > 1 else 0
        return (self.tors + aggs_under_cores) * self.uplinks

    def tor_of(self, node: Numbers) -> Numbers:
        """The ToR of the node's first GPU."""
        return node % self.racks

    def attachment(self, node: Numbers, gpu: Numbers) -> tuple[Numbers, Numbers]:
        return self.tor_of(node), node // self.tors

    def pod_of(self, tor: Numbers) -> Numbers:
        return tor // self.tors_per_pod

    def aggs_of(self, pod: int) -> list[str]:
        """A pod's aggregation switches, plane by plane."""
        return [f"agg{pod * self.uplinks + plane}" for plane in range(self.uplinks)]

    def links(self, tors: Iterable[int] | None = None) -> Iterator[Uplink]:
        """With ``tors``, the links of the other ToRs are left out."""
        width = self.uplinks
        for tor in range(self.tors) if tors is None else tors:
            for upper in self.aggs_of(self.pod_of(tor)):
                yield tor_name(tor), upper
        if self.pods > 1:
            for agg in range(self.pods * width):
                for core in range(width):
                    yield f"agg{agg}", f"core{agg % width * width + core}"

    def rate_bps(self, link: Uplink, node_bps: float) -> float:
        tor_uplink = node_bps * self.nodes_per_tor / self.oversubscription / self.uplinks
        if link[0].startswith("tor"):
            return tor_uplink
        return tor_uplink * min(self.tors, self.tors_per_pod) / self.uplinks

    def stranded(self, dead: frozenset[str], cut: frozenset[Uplink]) -> frozenset[int]:
        return _stranded(self, dead, cut)

    def stranded_tors(self, dead: frozenset[str], cut: frozenset[Uplink]) -> frozenset[int]:
        return _stranded_tors(self, dead, cut)

    def graph(self) -> nx.Graph:
        """Nodes and switches by name. A node stands for all its GPUs."""
        graph = self.switch_graph()
        graph.add_nodes_from(map(node_name, range(self.nodes)), kind="node")
        for node in range(self.nodes):
            graph.add_edges_from((node_name(node), tor_name(tor)) for tor in self.tors_of(node))
        return graph


@lru_cache(maxsize=8)
def _stranded(tree: FatTree, dead: frozenset[str], cut: frozenset[Uplink]) -> frozenset[int]:
    return frozenset(node for tor in _stranded_tors(tree, dead, cut) for node in tree.nodes_under(tor))


@lru_cache(maxsize=8)
def _stranded_tors(tree: FatTree, dead: frozenset[str], cut: frozenset[Uplink]) -> frozenset[int]:
    """Of the islands of ToRs that all reach one another, the mainland is the first with the most whole racks."""
    if not dead and not cut:
        return frozenset()
    import networkx as nx

    stands_for = _alike_tors(tree, dead, cut)
    graph = nx.Graph()
    graph.add_nodes_from(set(map(tor_name, stands_for)) - dead)
    graph.add_edges_from(link for link in tree.links(stands_for) if link not in cut and dead.isdisjoint(link))
    islands = [
        sorted(tor for representative in _tors_among(switches) for tor in stands_for[representative])
        for switches in nx.connected_components(graph)
    ]
    mainland = min(islands, key=lambda tors: (-_whole_racks(tree, tors), -len(tors), tors), default=[])
    return frozenset(range(tree.tors)).difference(mainland)


def _whole_racks(tree: FatTree, tors: Iterable[int]) -> int:
    racks = tree.racks
    return list(Counter(tor % racks for tor in tors).values()).count(tree.rails)


def _alike_tors(tree: FatTree, dead: frozenset[str], cut: frozenset[Uplink]) -> dict[int, list[int]]:
    """The undamaged ToRs of a pod are wired alike, so one stands for them all and the graph stays small."""
    damaged = set(_tors_among(dead.union(lower for lower, _ in cut)))
    stands_for = {tor: [tor] for tor in damaged}
    for pod in range(tree.pods):
        in_the_pod = range(tree.tors)[pod * tree.tors_per_pod :][: tree.tors_per_pod]
        alike = [tor for tor in in_the_pod if tor not in damaged]
        if dead.issuperset(tree.aggs_of(pod)):  # nothing joins them any more
            stands_for |= {tor: [tor] for tor in alike}
        elif alike:
            stands_for[alike[0]] = alike
    return stands_for


def _tors_among(switches: Iterable[str]) -> list[int]:
    return [int(name.removeprefix("tor")) for name in switches if name.startswith("tor")]
