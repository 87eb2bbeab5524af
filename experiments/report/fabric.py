"""How each fabric is drawn, and the words for it. The page and topology.png both go by this."""

from dataclasses import dataclass, field
from typing import Literal

from hbdlab.topologies.dcn.base import Dcn
from hbdlab.topologies.hbd.base import Hbd
from hbdlab.topologies.hbd.khop import KHopRing
from hbdlab.topologies.hbd.pooled import CubePods, FixedRings, FixedTiles, SwitchedDomains


@dataclass(frozen=True)
class FabricShape:
    """Every fabric but the K-Hop Ring is drawn as *blocks* of consecutive nodes: domains, rings, cubes or tiles."""

    kind: Literal["khop", "domains", "rings", "cubes", "tiles", "none"]
    title: str
    carrier: str
    """What TP runs over, as the end of a sentence."""
    nodes: int
    size: int
    """The nodes of a whole block."""
    prefix: str = ""
    """Of a block's name, as in ``ring3``."""
    domain: int = 0
    """The nodes behind each of ``hbd0``, ``hbd1`` and so on; 0 if it has no such switch."""
    columns: int = 0
    """Of the grid that joins its blocks; 0 if none does."""
    closed: bool = False
    """Whether the K-Hop Ring, or the grid, joins up with itself."""
    hops: list[int] = field(default_factory=list)
    """How far the K-Hop Ring's fibres reach."""

    @property
    def has_controller(self) -> bool:
        return self.kind == "khop"

    def block_of(self, node: int) -> str:
        return f"{self.prefix}{node // self.size}"


def shape_of(hbd: Hbd, tp: int) -> FabricShape:
    nodes = hbd.nodes
    match hbd:
        case KHopRing():
            hops = sorted(hop for hop in hbd.paths if hop > 0)
            title = f"K-Hop Ring, K={hbd.k}"
            return FabricShape("khop", title, "on the ring's circuits", nodes, nodes, closed=hbd.closed, hops=hops)
        case SwitchedDomains(domain_nodes=size):
            title = f"{hbd.name}: switched domains of {size * hbd.gpus_per_node:,} GPUs"
            too_large = hbd.crosses_the_dcn(tp // hbd.gpus_per_node)
            carrier = "through the domains' switches and the DCN" if too_large else "through the domains' switches"
            return FabricShape("domains", title, carrier, nodes, size, "hbd", domain=size)
        case FixedRings(ring_nodes=size):
            return FabricShape(
                "rings", f"{hbd.name}: fixed rings of {tp:,} GPUs", "on fixed fibres", nodes, size, "ring"
            )
        case CubePods(cube_nodes=size):
            title = f"{hbd.name}: cubes of {size * hbd.gpus_per_node} GPUs on an optical switch"
            return FabricShape("cubes", title, "in and between cubes", nodes, size, "cube", domain=hbd.pod_nodes)
        case FixedTiles(tile_nodes=size):
            title = f"{hbd.name}: a {'torus' if hbd.wraps else 'mesh'} of tiles of {tp:,} GPUs"
            _, columns = hbd.grid
            return FabricShape("tiles", title, "in the tiles", nodes, size, "tile", columns=columns, closed=hbd.wraps)
    return FabricShape("none", "No HBD: the DCN alone", "through the DCN", nodes, nodes)


def dcn_title(dcn: Dcn) -> str:
    return "Rail-Optimized DCN" if dcn.rails > 1 else "Fat-Tree"
