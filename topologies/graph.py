"""A cluster as one networkx graph: the hosts and switches that the packet lab builds, and the links between them."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

import networkx as nx

from hbdlab.topologies.cluster import Cluster
from hbdlab.topologies.dcn.base import tor_name
from hbdlab.topologies.hbd.base import Hbd
from hbdlab.topologies.hbd.khop import KHopRing
from hbdlab.topologies.hbd.pooled import FixedRings, FixedTiles
from hbdlab.topologies.nodes import Gpu, domain_name, gpu_name, node_name

_LANES = 2
"""Of a fibre pair. Each carries what one port of a GPU sends."""


def cluster_graph(cluster: Cluster, hbd_bps: float, dcn_bps: float) -> nx.Graph:
    """The rates are those of one GPU."""
    graph = nx.Graph()
    for node, gpu in cluster.hbd.gpus():
        graph.add_node(gpu_name(node, gpu), kind="gpu", node=node_name(node))
    _add_hbd(graph, cluster.hbd, hbd_bps)
    _add_dcn(graph, cluster, dcn_bps)
    return graph


def join(graph: nx.Graph, one: str, other: str, network: str, link_bps: float, links: int = 1) -> None:
    """Parallel links are one edge, because many of networkx's algorithms take no multigraph."""
    graph.add_edge(one, other, network=network, rate_bps=links * link_bps, links=links)


def _add_hbd(graph: nx.Graph, hbd: Hbd, gpu_bps: float) -> None:
    port_bps = gpu_bps / 2  # on a ring, a GPU has two ports
    if isinstance(hbd, KHopRing):
        _add_khop_ring(graph, hbd, port_bps)
    for gpus in _fixed_rings(hbd):
        for near, far in pairwise([*gpus, gpus[0]]):
            join(graph, gpu_name(*near), gpu_name(*far), "hbd", port_bps)
    for domain, nodes in enumerate(hbd.domains):
        graph.add_node(domain_name(domain), kind="hbd")
        for gpu in hbd.gpus(nodes):
            join(graph, gpu_name(*gpu), domain_name(domain), "hbd", gpu_bps)


def _add_khop_ring(graph: nx.Graph, ring: KHopRing, port_bps: float) -> None:
    fibres = ring.graph()
    graph.update(fibres)
    for one, other in fibres.edges:
        join(graph, one, other, "hbd", port_bps, _LANES)
    ports_on_the_switch = Counter(gpu for gpu, _ in ring.port_of)
    for node, gpu in ring.gpus():
        if ports := ports_on_the_switch[gpu]:
            join(graph, gpu_name(node, gpu), node_name(node), "hbd", port_bps, ports)
        if (gpu, 1) not in ring.port_of:  # copper
            join(graph, gpu_name(node, gpu), gpu_name(node, (gpu + 1) % ring.gpus_per_node), "hbd", port_bps)


def _fixed_rings(hbd: Hbd) -> list[Sequence[Gpu]]:
    """A tile of a torus or a mesh is one too: the flow engine runs its collectives round a ring."""
    if isinstance(hbd, FixedRings):
        return [hbd.gpus(nodes) for nodes in hbd.rings]
    if isinstance(hbd, FixedTiles):
        return [hbd.gpus(nodes) for nodes in hbd.pools(hbd.tile_nodes)[: hbd.tiles]]
    return []


def _add_dcn(graph: nx.Graph, cluster: Cluster, gpu_bps: float) -> None:
    hbd, dcn = cluster.hbd, cluster.dcn
    graph.update(dcn.switch_graph())
    for link in dcn.links():
        join(graph, *link, "dcn", dcn.rate_bps(link, gpu_bps * hbd.gpus_per_node))
    for node, gpu in hbd.gpus():
        tor, _ = dcn.attachment(node, gpu)
        join(graph, gpu_name(node, gpu), tor_name(tor), "dcn", gpu_bps)
