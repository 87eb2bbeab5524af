"""The circuits that splice a line of nodes into one ring of GPUs."""

from collections.abc import Iterable

from hbdlab.topologies.hbd.khop import KHopRing
from hbdlab.topologies.nodes import Group

Circuits = dict[int, int]
"""One switch's state: the output port of each lit input port. A circuit is two entries, one each way."""


def circuits_for(ring: KHopRing, groups: Iterable[Group]) -> dict[int, Circuits]:
    """The circuits of every node in ``groups``. All other nodes are dark."""
    return {
        node: _node_circuits(ring, node, group[max(0, index - 1) : index + 2])
        for group in groups
        for index, node in enumerate(group)
    }


def lit_hops(ring: KHopRing, group: Group) -> dict[int, frozenset[int]]:
    """For each node of a group, the hops of the paths that it must light."""
    return {
        node: frozenset(filter(None, (ring.hop_between(node, other) for other in group[max(0, index - 1) : index + 2])))
        for index, node in enumerate(group)
    }


def _node_circuits(ring: KHopRing, node: int, neighbours: Iterable[int]) -> Circuits:
    hops = [ring.hop_between(node, other) for other in neighbours]
    circuits = {}
    for bundle in ring.bundles:
        lanes = next((path.ports for path in bundle.paths if path.hop in hops), None)
        for one, other in zip(bundle.gpu_ports, lanes, strict=True) if lanes else [bundle.gpu_ports]:
            circuits[one], circuits[other] = other, one
    return circuits
