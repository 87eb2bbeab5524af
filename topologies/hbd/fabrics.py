"""The rivals by the names that ``cluster.fabric`` gives them."""

from typing import Literal

from hbdlab.topologies.hbd.pooled import CubePods, FixedRings, FixedTiles, NoHbd, PooledHbd, SwitchedDomains

Fabric = Literal[
    "khop",
    "sip-ring",
    "fat-tree",
    "dgx",
    "nvl-36",
    "nvl-72",
    "nvl-576",
    "big-switch",
    "switch",
    "tpuv4",
    "tpuv3",
    "dojo",
]
DOMAIN_GPUS = {"dgx": 8, "nvl-36": 36, "nvl-72": 72, "nvl-576": 576}
CUBE_GPUS, POD_GPUS = 64, 4096


def rival(name: Fabric, nodes: int, gpus_per_node: int, tp: int, domain_gpus: int | None = None) -> PooledHbd:
    """Fixed rings and tiles are cabled for the job's ``tp``. Only ``switch`` takes ``domain_gpus``."""
    cluster = name, nodes, gpus_per_node
    match name:
        case "fat-tree":
            return NoHbd(*cluster)
        case "sip-ring":
            return FixedRings(*cluster, tp // gpus_per_node)
        case "tpuv3" | "dojo":
            return FixedTiles(*cluster, tp // gpus_per_node, wraps=name == "tpuv3")
        case "tpuv4":
            return CubePods(*cluster, CUBE_GPUS // gpus_per_node, POD_GPUS // gpus_per_node)
        case "big-switch":
            return SwitchedDomains(*cluster, nodes)
    return SwitchedDomains(*cluster, (domain_gpus or DOMAIN_GPUS[name]) // gpus_per_node)
