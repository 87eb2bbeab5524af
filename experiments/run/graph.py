"""``hbdlab.graph``: the hardware that a scenario would run on, for networkx."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import networkx as nx

from hbdlab.core.errors import InputError
from hbdlab.emulator.data.section import DataExtension
from hbdlab.emulator.data.spec import DataSpec, server_name
from hbdlab.experiments.scenario import Scenario, load_scenario, to_spec
from hbdlab.topologies.cluster import Cluster
from hbdlab.topologies.dcn.base import tor_name
from hbdlab.topologies.graph import cluster_graph, join

# networkx keeps a dictionary for each vertex and each edge. At these limits a graph takes about a gigabyte.
MAX_GPUS = 1 << 19
MAX_CABLES = 1 << 19


def graph(scenario: str | Path | Mapping[str, Any] | Scenario, *, settings: Iterable[str] = ()) -> nx.Graph:
    """The healthy cluster of a scenario (a file, the name of an example, or a mapping), with the lab's names.

    A vertex has a ``kind``: gpu, node, hbd, tor, agg, core or server. An edge has its ``network``, hbd or dcn; the
    number of parallel ``links`` that it stands for; and their ``rate_bps`` together, each way, before any slowdown.
    A fibre pair of the K-Hop Ring also has its ``hop``.
    """
    loaded = load_scenario(scenario, settings)
    _check_size(loaded.hardware())
    spec = to_spec(loaded.model_copy(update={"nics": None}), slowdown=1, faults=())
    whole = cluster_graph(spec.cluster, spec.hbd_bps, spec.dcn_bps)
    for extension in spec.extensions:
        if isinstance(extension, DataExtension):
            _add_servers(whole, extension.data)
    return whole


def _check_size(cluster: Cluster) -> None:
    hbd = cluster.hbd
    if (gpus := hbd.nodes * hbd.gpus_per_node) > MAX_GPUS:
        raise InputError(
            f"cluster.nodes: {gpus:,} GPUs are above a graph's limit of {MAX_GPUS:,}; "
            f"use at most {MAX_GPUS // hbd.gpus_per_node:,} nodes"
        )
    if (cables := cluster.dcn.link_count) > MAX_CABLES:
        raise InputError(
            f"cluster.uplinks: the DCN would have {cables:,} links, above a graph's limit of {MAX_CABLES:,}; "
            "use fewer uplinks, or more nodes_per_tor or tors_per_pod"
        )


def _add_servers(whole: nx.Graph, data: DataSpec) -> None:
    for server, tor in enumerate(data.tors):
        whole.add_node(server_name(server), kind="server")
        join(whole, server_name(server), tor_name(tor), "dcn", data.server_bps)
