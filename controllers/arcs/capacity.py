"""Capacity: the most groups that fit on arcs of the ring that do not overlap, each running in ring order."""

from itertools import chain

from hbdlab.controllers.arcs.free_arcs import FreeArcs
from hbdlab.topologies.damage import Damage
from hbdlab.topologies.hbd.base import Hbd
from hbdlab.topologies.hbd.khop import STANDARD_HOPS, KHopRing


def capacity(ring: KHopRing, size: int, damage: Damage) -> int:
    return FreeArcs(ring, size, damage).most_lines()


def capacity_notes(hbd: Hbd) -> list[str]:
    """What a reader must know where that may fall far short of what the fibres allow, as on a torus."""
    if not isinstance(hbd, KHopRing) or _is_a_line(hbd):
        return []
    return [
        "cluster.bundles: the built-in placements and repair try only groups in ring order, and capacity and waste "
        "count only those. On this wiring more may fit; a job.placement of your own can place them."
    ]


def _is_a_line(ring: KHopRing) -> bool:
    """A standard wiring is one. So is any that joins neighbours, and on which a group cannot turn back."""
    bundles = set(map(frozenset, ring.hops))
    if any(bundles == set(map(frozenset, hops)) for hops in STANDARD_HOPS.values()):
        return True
    hops = set(chain(*ring.hops))
    return 1 in hops and not any(
        ring.can_pass(forward, back) for forward in hops for back in hops if forward > 0 > back
    )
