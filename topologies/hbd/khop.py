"""The K-Hop Ring: nodes, their bundles of transceivers, and the fibres between them.

A node's GPUs form a cycle. Each slot between two neighbouring GPUs is copper or a bundle, and a bundle has up to two
paths, each a fibre pair to the node some hops away. All nodes are alike, so a bundle is described once, by its hops.
A node's number is its place on the ring.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import TYPE_CHECKING

from hbdlab.core.errors import InputError
from hbdlab.topologies.hbd.base import Hbd
from hbdlab.topologies.nodes import Fibre, Group, fibre, node_name

if TYPE_CHECKING:
    import networkx as nx

Hops = tuple[tuple[int, ...], ...]

STANDARD_HOPS: dict[int, Hops] = {
    1: ((-1,), (1,)),
    2: ((-1, -2), (1, 2)),
    3: ((-1, -2), (1, 2), (-3, 3)),
    4: ((-1, -2), (1, 2), (-3, -4), (3, 4)),
}


@dataclass(frozen=True)
class Path:
    hop: int
    bundle: int
    ports: tuple[int, int]


@dataclass(frozen=True)
class Bundle:
    number: int
    gpu_ports: tuple[int, int]
    gpus: tuple[tuple[int, int], tuple[int, int]]
    """The (GPU, side) behind each of ``gpu_ports``."""
    paths: tuple[Path, ...]


@dataclass(frozen=True)
class KHopRing(Hbd):
    nodes: int
    gpus_per_node: int = 4
    hops: Hops = STANDARD_HOPS[2]
    """For each bundle, the hops of its paths."""

    def __post_init__(self) -> None:
        every = [hop for bundle in self.hops for hop in bundle]
        if not 2 <= len(self.hops) <= self.gpus_per_node:
            raise InputError(f"a node of {self.gpus_per_node} GPUs has 2 to {self.gpus_per_node} bundles")
        if any(not 1 <= len(bundle) <= 2 for bundle in self.hops):
            raise InputError("a bundle has one or two paths, such as [-1, -2]")
        for hop in every:
            if hop == 0 or every.count(hop) > 1:
                raise InputError(f"hop {hop} must lead to another node and appear once")
            if -hop not in every:
                raise InputError(f"hop {hop:+} has no far end; give some bundle the hop {-hop:+}")

    @classmethod
    def standard(cls, nodes: int, k: int = 2, gpus_per_node: int = 4) -> KHopRing:
        if k not in STANDARD_HOPS:
            raise InputError(f"k: {k} is not a K-Hop Ring that exists; use 1 to 4")
        return cls(nodes, gpus_per_node, STANDARD_HOPS[k])

    @property
    def label(self) -> str:
        return "the K-Hop Ring"

    @cached_property
    def k(self) -> int:
        return max(self.paths)

    @cached_property
    def closed(self) -> bool:
        """False for a cluster too small for its K, which is cabled as a line."""
        return self.nodes > 2 * self.k

    @cached_property
    def bundles(self) -> tuple[Bundle, ...]:
        count = self.gpus_per_node
        # Slot s lies between GPUs s and s + 1. Bundles 1 and 2 face each other, and so do 3 and 4.
        spread = [count - 1, count // 2 - 1, count // 4 - 1, 3 * count // 4 - 1]
        slots = spread + [slot for slot in range(count) if slot not in spread]
        bundles = []
        for number, (hops, slot) in enumerate(zip(self.hops, slots, strict=False), 1):
            before, after, base = (slot, 1), ((slot + 1) % count, 0), 10 * number
            paths = tuple(Path(hop, number, (base + 3 + 2 * i, base + 4 + 2 * i)) for i, hop in enumerate(hops))
            gpus = (after, before) if number % 2 else (before, after)
            bundles.append(Bundle(number, (base + 1, base + 2), gpus, paths))
        return tuple(bundles)

    @cached_property
    def paths(self) -> dict[int, Path]:
        """Every path of a node, by hop."""
        return {path.hop: path for bundle in self.bundles for path in bundle.paths}

    @cached_property
    def gpu_at(self) -> dict[int, tuple[int, int]]:
        """The (GPU, side) behind each GPU port of a node's switch."""
        return {port: gpu for b in self.bundles for port, gpu in zip(b.gpu_ports, b.gpus, strict=True)}

    @cached_property
    def port_of(self) -> dict[tuple[int, int], int]:
        """The switch port of each (GPU, side) that is not on copper."""
        return {gpu: port for port, gpu in self.gpu_at.items()}

    @cached_property
    def _lanes(self) -> dict[int, tuple[int, int]]:
        return {
            port: (hop, far)
            for hop, path in self.paths.items()
            for port, far in zip(path.ports, self.paths[-hop].ports, strict=True)
        }

    def neighbour(self, node: int, hop: int) -> int | None:
        """The node at the end of a path; None past the end of a line."""
        if self.closed:
            return (node + hop) % self.nodes
        return node + hop if 0 <= node + hop < self.nodes else None

    def neighbours(self, node: int) -> list[int]:
        """The nodes that a node has fibres to, nearest first."""
        return [other for hop in sorted(self.paths, key=abs) if (other := self.neighbour(node, hop)) is not None]

    def hop_between(self, node: int, other: int) -> int | None:
        """The hop that leads from ``node`` to ``other``; None if no fibre joins them."""
        hop = other - node
        if self.closed:
            hop = (hop + self.k) % self.nodes - self.k
        return hop if hop in self.paths else None

    def path_between(self, node: int, other: int) -> Path:
        """The path that leads from ``node`` to ``other``. A fibre must join them."""
        return self.paths[self.hop_between(node, other) or 0]

    def far_end(self, node: int, port: int) -> tuple[int, int] | None:
        """The (node, port) at the other end of a lane; None if ``port`` is no lane."""
        if port not in self._lanes:
            return None
        hop, far_port = self._lanes[port]
        other = self.neighbour(node, hop)
        return None if other is None else (other, far_port)

    def ports(self, node: int) -> list[int]:
        """The ports of a node's switch."""
        return sorted([*self.gpu_at, *(port for port in self._lanes if self.far_end(node, port))])

    def fibres(self) -> Iterator[Fibre]:
        for node in range(self.nodes):
            for hop in sorted(hop for hop in self.paths if hop > 0):
                if (other := self.neighbour(node, hop)) is not None:
                    yield fibre(node, other)

    def can_pass(self, arriving_hop: int, leaving_hop: int) -> bool:
        """Whether a line can run through a node by these hops: a bundle lights only one path."""
        return self.paths[-arriving_hop].bundle != self.paths[leaving_hop].bundle

    def is_line(self, nodes: Sequence[int]) -> bool:
        """Whether these nodes, in this order, can be spliced into one ring of GPUs."""
        if len({node for node in nodes if 0 <= node < self.nodes}) != len(nodes):
            return False
        hops = [hop for pair in pairwise(nodes) if (hop := self.hop_between(*pair)) is not None]
        return len(hops) == len(nodes) - 1 and all(self.can_pass(*pair) for pair in pairwise(hops))

    def can_form(self, nodes: Sequence[int]) -> bool:
        return self.is_line(nodes)

    def fibres_of(self, group: Group) -> list[Fibre]:
        return [fibre(*pair) for pair in pairwise(group)]

    def cut_off(self, dead: Set[int], cut: Set[Fibre]) -> frozenset[int]:
        """The nodes whose fibres are all dark."""
        return _cut_off(self, frozenset(dead), frozenset(cut))

    def lane_ends(self, pair: Fibre) -> list[tuple[int, int]]:
        """The four (node, port) ends of a fibre pair's two lanes, those at its first node first."""
        return [(near, port) for near, far in (pair, pair[::-1]) for port in self.path_between(near, far).ports]

    def graph(self) -> nx.Graph:
        """Nodes by name, with an edge for each fibre pair."""
        import networkx as nx

        graph = nx.Graph()
        graph.add_nodes_from(map(node_name, range(self.nodes)), kind="node")
        for one, other in self.fibres():
            graph.add_edge(node_name(one), node_name(other), hop=abs(self.hop_between(one, other) or 0))
        return graph


@lru_cache(maxsize=4)
def _cut_off(ring: KHopRing, dead: frozenset[int], cut: frozenset[Fibre]) -> frozenset[int]:
    def is_dark(node: int) -> bool:
        return all(far in dead or fibre(node, far) in cut for far in ring.neighbours(node))

    if not ring.closed:
        return frozenset(filter(is_dark, set[int]().union(*cut, *map(ring.neighbours, dead))))
    # But for the ends of cut fibres, a suspect has a dead node at the end of every path. Each hop leaves far fewer.
    nodes, first, *others = ring.nodes, *ring.paths
    suspects = [node - first for node in dead if (node - first + others[0]) % nodes in dead]
    for hop in others[1:]:
        suspects = [node for node in suspects if (node + hop) % nodes in dead]
    return frozenset(filter(is_dark, {node % nodes for node in suspects}.union(*cut)))
