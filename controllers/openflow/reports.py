"""What the switches have reported, and what that says about the hardware.

A fibre is dark as soon as either end reports one of its lanes down. A node is dead when every neighbour that can still
speak has lost its light. Silence alone proves nothing, since a switch can lose its channel and keep its circuits.
"""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from hbdlab.topologies.hbd.khop import KHopRing
from hbdlab.topologies.nodes import Fibre, fibre

_LANES = 2


class Diagnosis(NamedTuple):
    dark: set[Fibre]
    dead: set[int]
    """The nodes that have no fibre known to be lit."""
    idle: set[int]
    """The nodes whose GPU ports are down."""
    disputed: list[tuple[int, int]]
    """Each connected switch that has yet to confirm a loss of light, with the node at that fibre's other end."""


class Reports:
    def __init__(self, ring: KHopRing) -> None:
        self.neighbours = [ring.neighbours(node) for node in range(ring.nodes)]
        self.absent = set(range(ring.nodes))
        """The switches without a channel."""
        self._behind = [_nodes_behind_ports(ring, node) for node in range(ring.nodes)]
        self._down: set[tuple[int, int]] = set()
        """Each node and port that was last reported down."""

    def connect(self, node: int, up: Iterable[int]) -> None:
        self.absent.discard(node)
        lit = set(up)
        for port in self._behind[node]:
            self.port(node, port, port in lit)

    def disconnect(self, node: int) -> None:
        self.absent.add(node)
        for other in self.absent.intersection(self.neighbours[node]):
            # Of a fibre between two silent switches, the later one knew more.
            self._down -= {(other, port) for port, behind in self._behind[other].items() if behind == node}

    def port(self, node: int, port: int, up: bool) -> bool:
        """Whether this is news. A port that is not in the wiring, such as Open vSwitch's local one, never is."""
        if node in self.absent or port not in self._behind[node]:
            return False
        was_up = (node, port) not in self._down
        if up == was_up:
            return False
        if up:
            self._down.remove((node, port))
        else:
            self._down.add((node, port))
        return True

    def diagnosis(self) -> Diagnosis:
        absent, behind = self.absent, self._behind
        # For each switch and each node behind its ports, how many of those ports are down.
        down = Counter([(node, behind[node][port]) for node, port in self._down])
        idle = {node for node, other in down if node == other}
        # A switch that still has its channel knows better than the last word of one that has not.
        dark = {fibre(node, other) for node, other in down if node != other and (node not in absent or other in absent)}
        suspects = {node for ends in dark for node in ends}
        dead = {node for node in suspects if self._is_dead(node, dark)}
        disputed = []
        for one, other in dark:
            if one not in absent and other not in absent:
                disputed += [end for end in ((one, other), (other, one)) if down[end] < _LANES]
        return Diagnosis(dark, dead, idle, disputed)

    def _is_dead(self, node: int, dark: set[Fibre]) -> bool:
        others = self.neighbours[node]
        if node in self.absent:  # Only the switches that can still speak are witnesses.
            others = [other for other in others if other not in self.absent]
        for other in others:
            if fibre(node, other) not in dark:
                return False
        return bool(others)


def _nodes_behind_ports(ring: KHopRing, node: int) -> dict[int, int]:
    """For a lane, the node at its other end. For a GPU port, the switch's own."""
    behind = {}
    for port in ring.ports(node):
        far_end = ring.far_end(node, port)
        behind[port] = far_end[0] if far_end else node
    return behind
