"""A Rail-Optimized network: the Fat-Tree's switches, with the GPUs cabled to them another way.

GPU i of every node attaches to a ToR of rail i. A ToR has as many GPU ports as in the Fat-Tree, so it serves
``gpus_per_node`` times as many nodes, with one GPU each. DP joins GPUs of one number, and so stays under one ToR more
often. The price is that a dead ToR takes as many more nodes with it.

Above the ToRs nothing changes. That gives traffic between rails its path, and lets ``paths`` serve both networks.
"""

from dataclasses import dataclass, field
from functools import cached_property

from hbdlab.topologies.dcn.base import Numbers
from hbdlab.topologies.dcn.fattree import FatTree


@dataclass(frozen=True)
class RailOptimized(FatTree):
    """``nodes_per_tor`` still sizes a ToR: it has ports for the GPUs of that many nodes."""

    gpus_per_node: int = field(kw_only=True)

    @property
    def rails(self) -> int:
        return self.gpus_per_node

    @cached_property
    def tors(self) -> int:
        return self.first_rail.tors * self.rails

    @cached_property
    def first_rail(self) -> FatTree:
        """Rail 0 by itself. Nodes that share a ToR in it share one in every rail, so a placement needs no more."""
        return FatTree(self.nodes, self.nodes_per_tor * self.rails, self.tors_per_pod, self.uplinks)

    def attachment(self, node: Numbers, gpu: Numbers) -> tuple[Numbers, Numbers]:
        return gpu * self.racks + node % self.racks, node // self.racks
