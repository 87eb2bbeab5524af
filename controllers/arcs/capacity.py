"""Capacity: the most groups that fit on arcs of the ring that do not overlap, each running in ring order."""

from hbdlab.controllers.arcs.free_arcs import FreeArcs
from hbdlab.topologies.damage import Damage
from hbdlab.topologies.hbd.khop import KHopRing


def capacity(ring: KHopRing, size: int, damage: Damage) -> int:
    return len(FreeArcs(ring, size, damage).pack())
