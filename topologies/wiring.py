"""The wiring file: all that a controller is told before the switches connect.

On rails its ToRs and pods are those of rail 0. So a controller that knows no rails still learns which nodes share ToRs.
"""

import json
from pathlib import Path
from typing import Any

from hbdlab.core.errors import InputError
from hbdlab.topologies.cluster import Cluster, Demand
from hbdlab.topologies.dcn.fattree import FatTree
from hbdlab.topologies.dcn.rail import RailOptimized
from hbdlab.topologies.hbd.khop import STANDARD_HOPS, KHopRing
from hbdlab.topologies.nodes import node_name

FORMAT = 1


def wiring_document(cluster: Cluster, demand: Demand) -> dict[str, Any]:
    ring, tree = cluster.ring, cluster.tree
    return {
        "format": FORMAT,
        "k": ring.k,
        "gpus_per_node": ring.gpus_per_node,
        "closed": ring.closed,
        "tp": demand.tp,
        "groups": demand.groups,
        "dp": demand.dp,
        "placement": demand.placement,
        "seed": demand.seed,
        "hops": [list(hops) for hops in ring.hops],
        "nodes_per_tor": tree.nodes_per_tor,
        "tors_per_pod": tree.tors_per_pod,
        "rails": cluster.dcn.rails,
        "nodes": [
            {
                "name": node_name(node),
                "dpid": node + 1,
                "tor": tree.tor_of(node),
                "pod": tree.pod_of(tree.tor_of(node)),
                "bundles": _bundles(ring, node),
            }
            for node in range(ring.nodes)
        ],
    }


def _bundles(ring: KHopRing, node: int) -> list[dict[str, Any]]:
    return [
        {
            "gpu_ports": list(bundle.gpu_ports),
            "paths": [
                {
                    "to": node_name(other),
                    "hop": path.hop,
                    "ports": list(path.ports),
                    "peer_ports": list(ring.paths[-path.hop].ports),
                }
                for path in bundle.paths
                if (other := ring.neighbour(node, path.hop)) is not None
            ],
        }
        for bundle in ring.bundles
    ]


def read_wiring(path: Path) -> tuple[Cluster, Demand]:
    try:
        document = json.loads(path.read_bytes())
        if document["format"] != FORMAT:
            raise ValueError(f"it has format {document['format']}, and this release reads {FORMAT}")
        nodes = document["nodes"]
        hops = tuple(map(tuple, document.get("hops") or STANDARD_HOPS[document["k"]]))
        tree = FatTree(
            len(nodes),
            document.get("nodes_per_tor") or sum(node["tor"] == 0 for node in nodes),
            document.get("tors_per_pod") or len({node["tor"] for node in nodes if node["pod"] == 0}),
        )
        if (rails := document.get("rails", 1)) > 1:
            tree = RailOptimized(len(nodes), tree.nodes_per_tor // rails, tree.tors_per_pod, gpus_per_node=rails)
        demand = Demand(*(document[key] for key in ("tp", "groups", "dp", "placement", "seed")))
        return Cluster(KHopRing(len(nodes), document["gpus_per_node"], hops), tree), demand
    except KeyError as error:
        raise InputError(f"{path} is not a wiring file: it lacks {error}") from None
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"{path} is not a wiring file: {error}") from None
