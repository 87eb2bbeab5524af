"""The K-Hop Ring's rivals, as hardware that a job can run on.

None has a controller that a user could replace. Each has *pools*: sets of nodes, any of which can form a group with
one another. A switch's domain is a pool with room for spares. A ring that is cabled once is a pool with none.
Domains, cubes and rings are runs of consecutive nodes.
"""

import math
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from hbdlab.topologies.hbd.base import Hbd
from hbdlab.topologies.nodes import Fibre, Group, fibre

TILE_SIDES = 4


@dataclass(frozen=True)
class PooledHbd(Hbd):
    name: str
    nodes: int
    gpus_per_node: int

    @property
    def label(self) -> str:
        return f"fabric {self.name}"

    @abstractmethod
    def pool_nodes(self, size: int) -> int:
        """How many nodes make a pool, for groups of ``size`` nodes. The last pool may be short."""

    def pools(self, size: int) -> list[range]:
        return _runs(self.nodes, self.pool_nodes(size))

    def can_form(self, nodes: Sequence[int]) -> bool:
        real = {node for node in nodes if 0 <= node < self.nodes} - self.spoilt_by(set())
        return len(real) == len(nodes) and len({node // self.pool_nodes(len(nodes)) for node in nodes}) == 1

    def fibres(self) -> Iterator[Fibre]:
        return iter(())

    def fibres_of(self, group: Group) -> Iterable[Fibre]:
        return ()


@dataclass(frozen=True)
class NoHbd(PooledHbd):
    """The Fat-Tree alone: TP runs over each GPU's DCN port, beside DP."""

    relays = False

    def pool_nodes(self, size: int) -> int:
        return self.nodes

    def crosses_the_dcn(self, size: int) -> bool:
        return True


@dataclass(frozen=True)
class SwitchedDomains(PooledHbd):
    """One switch to a domain, at a GPU's full HBD rate. A group that is larger than a domain may lie anywhere."""

    domain_nodes: int
    relays = False

    @cached_property
    def domains(self) -> Sequence[range]:
        return _runs(self.nodes, self.domain_nodes)

    def pool_nodes(self, size: int) -> int:
        return self.nodes if self.crosses_the_dcn(size) else self.domain_nodes

    def crosses_the_dcn(self, size: int) -> bool:
        return size > self.domain_nodes


@dataclass(frozen=True)
class CubePods(PooledHbd):
    """TPUv4: a pod's optical switch joins its whole cubes. A node that is out of service spoils its cube."""

    cube_nodes: int
    pod_nodes: int

    @cached_property
    def domains(self) -> Sequence[range]:
        return _runs(self.nodes, self.pod_nodes)

    def pool_nodes(self, size: int) -> int:
        return self.pod_nodes

    def spoilt_by(self, unusable: Set[int]) -> set[int]:
        return in_broken_blocks(self.nodes, self.cube_nodes, unusable)


@dataclass(frozen=True)
class FixedRings(PooledHbd):
    """SiP-Ring: each group is cabled once, as a ring. Nodes that are left over belong to none."""

    ring_nodes: int

    @cached_property
    def rings(self) -> list[Group]:
        return [tuple(run) for run in _runs(self.nodes, self.ring_nodes) if len(run) == self.ring_nodes]

    def pool_nodes(self, size: int) -> int:
        return self.ring_nodes

    def neighbours(self, node: int) -> list[int]:
        number, place = divmod(node, self.ring_nodes)
        if number >= len(self.rings):
            return []
        ring = self.rings[number]
        return sorted({ring[place - 1], ring[(place + 1) % len(ring)]} - {node})

    def fibres(self) -> Iterator[Fibre]:
        return (pair for ring in self.rings for pair in self.fibres_of(ring))

    def fibres_of(self, group: Group) -> Iterable[Fibre]:
        ring = sorted(group)
        closing = [(ring[0], ring[-1])] if len(ring) > 2 else []
        return [*(fibre(*pair) for pair in pairwise(ring)), *closing]


@dataclass(frozen=True)
class FixedTiles(PooledHbd):
    """TPUv3's torus and Dojo's mesh: each group is one tile of a grid that is as near a square as can be.

    A tile's traffic also passes through the tiles on its four sides. We assume that each side carries a quarter of it,
    and that a tile keeps a quarter however many are spoilt. At the edge of a mesh there is no tile to lose.
    """

    tile_nodes: int
    wraps: bool
    """Whether the grid is a torus."""

    def pool_nodes(self, size: int) -> int:
        return self.tile_nodes

    @property
    def tiles(self) -> int:
        return self.nodes // self.tile_nodes

    @cached_property
    def grid(self) -> tuple[int, int]:
        """Its rows and its columns of tiles. The last row may be short."""
        columns = math.isqrt(max(self.tiles - 1, 0)) + 1
        return -(-self.tiles // columns), columns

    def tiles_beside(self, tile: int) -> list[int]:
        """The tile on each of its sides. Round a narrow torus, one tile can lie on two sides."""
        _, columns = self.grid
        row, column = divmod(tile, columns)
        its_row = range(self.tiles)[row * columns :][:columns]
        its_column = range(column, self.tiles, columns)
        sides = [(its_row, column - 1), (its_row, column + 1), (its_column, row - 1), (its_column, row + 1)]
        beside = [line[place % len(line)] for line, place in sides if self.wraps or 0 <= place < len(line)]
        return [other for other in beside if other != tile]

    def slowed_by(self, dead: Set[int]) -> dict[int, float]:
        spoilt = {node // self.tile_nodes for node in dead} - {self.tiles}
        sides_lost = Counter(other for tile in spoilt for other in self._beside[tile])
        return {tile * self.tile_nodes: max(TILE_SIDES - lost, 1) / TILE_SIDES for tile, lost in sides_lost.items()}

    @cached_property
    def _beside(self) -> list[list[int]]:
        return list(map(self.tiles_beside, range(self.tiles)))


def in_broken_blocks(nodes: int, size: int, struck: Iterable[int]) -> set[int]:
    """All the nodes of the cubes, rings or tiles that hold a ``struck`` one, and of a last one that lacks nodes."""
    firsts = {node - node % size for node in (*struck, nodes)}
    return {node for first in firsts for node in range(first, min(first + size, nodes))}


def _runs(nodes: int, length: int) -> list[range]:
    return [range(first, min(first + length, nodes)) for first in range(0, nodes, length)]
