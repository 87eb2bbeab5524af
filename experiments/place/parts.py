"""The parts that a rival HBD is built of: domains, fixed rings, cubes or tiles."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from hbdlab.topologies.hbd.base import Hbd
from hbdlab.topologies.hbd.pooled import CubePods, FixedRings, FixedTiles, SwitchedDomains
from hbdlab.topologies.nodes import domain_name


@dataclass(frozen=True)
class HbdParts:
    """Each part is a run of ``length`` nodes, from n0 on. The last may be short."""

    kind: Literal["domain", "ring", "cube", "tile"]
    nodes: int
    length: int
    caption: str
    columns: int | None = None
    """How many lie side by side, where the hardware is a grid."""

    @property
    def runs(self) -> Sequence[range]:
        return [range(first, min(first + self.length, self.nodes)) for first in range(0, self.nodes, self.length)]

    def name(self, number: int) -> str:
        if self.kind == "domain":
            return domain_name(number)
        return f"{self.kind}{number}" if (number + 1) * self.length <= self.nodes else "rest"


def parts_of(hbd: Hbd) -> HbdParts | None:
    """None for the K-Hop Ring, which is one piece, and for the Fat-Tree alone."""
    match hbd:
        case SwitchedDomains():
            caption = f"Domains of {hbd.domain_nodes * hbd.gpus_per_node:,} GPUs, each on one switch"
            return HbdParts("domain", hbd.nodes, hbd.domain_nodes, caption)
        case FixedRings():
            caption = f"Fixed rings of {hbd.ring_nodes * hbd.gpus_per_node:,} GPUs"
            return HbdParts("ring", hbd.nodes, hbd.ring_nodes, caption)
        case CubePods():
            caption = f"Cubes of {hbd.cube_nodes * hbd.gpus_per_node} GPUs, {hbd.pod_nodes // hbd.cube_nodes} to a pod"
            return HbdParts("cube", hbd.nodes, hbd.cube_nodes, caption)
        case FixedTiles():
            rows, columns = hbd.grid
            shape = "torus" if hbd.wraps else "mesh"
            caption = f"Tiles of {hbd.tile_nodes * hbd.gpus_per_node:,} GPUs, in a {shape} of {rows} x {columns}"
            return HbdParts("tile", hbd.nodes, hbd.tile_nodes, caption, columns)
    return None
