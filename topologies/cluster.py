"""A cluster, and what a job asks of it."""

from dataclasses import dataclass

from hbdlab.topologies.dcn.base import Dcn
from hbdlab.topologies.dcn.fattree import FatTree
from hbdlab.topologies.dcn.rail import RailOptimized
from hbdlab.topologies.hbd.base import Hbd
from hbdlab.topologies.hbd.khop import KHopRing
from hbdlab.topologies.nodes import domain_name, node_name


class NoRingError(TypeError):
    """Code that is written for the K-Hop Ring met another fabric."""


@dataclass(frozen=True)
class Cluster:
    """The same nodes on two networks.

    Code that serves any design reads ``hbd`` and ``dcn``. Controllers and placements read ``ring`` and ``tree``.
    """

    hbd: Hbd
    dcn: Dcn

    @property
    def ring(self) -> KHopRing:
        if not isinstance(self.hbd, KHopRing):
            raise NoRingError(f"this cluster's HBD is a {type(self.hbd).__name__}, not a K-Hop Ring")
        return self.hbd

    @property
    def tree(self) -> FatTree:
        """Which nodes share a ToR. On rails this is rail 0 alone: ask ``dcn`` about switches, links and faults."""
        if isinstance(self.dcn, RailOptimized):
            return self.dcn.first_rail
        if not isinstance(self.dcn, FatTree):
            raise TypeError(f"this cluster's DCN is a {type(self.dcn).__name__}, not a Fat-Tree")
        return self.dcn


def part_name(cluster: Cluster, name: str) -> str:
    """The proper name of the node or switch that a user calls ``name``. Raises InputError if there is none."""
    spelled = name.strip().lower()
    if spelled.startswith(("tor", "agg", "core")):
        return cluster.dcn.switch(spelled)
    if spelled.startswith("hbd"):
        return domain_name(cluster.hbd.domain(spelled))
    return node_name(cluster.hbd.node(spelled))


@dataclass(frozen=True)
class Demand:
    """The TP groups that a job wants."""

    tp: int
    groups: int
    dp: int = 1
    placement: str = "orchestrated"
    seed: int = 0
