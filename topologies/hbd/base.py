"""What every high-bandwidth domain (HBD) tells the rest of the lab."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence, Set

from hbdlab.core.errors import InputError
from hbdlab.topologies.nodes import Fibre, Gpu, Group


class Hbd(ABC):
    nodes: int
    gpus_per_node: int

    @abstractmethod
    def can_form(self, nodes: Sequence[int]) -> bool:
        """Whether these nodes, in this order, make a group when nothing is broken."""

    @abstractmethod
    def fibres(self) -> Iterator[Fibre]:
        """Every link between two nodes. A fault may cut or slow any of them."""

    @abstractmethod
    def fibres_of(self, group: Group) -> Iterable[Fibre]:
        """The links that a collective in this group takes."""

    @property
    def domains(self) -> Sequence[range]:
        """The nodes behind each of its switches, which users know as ``hbd0``, ``hbd1`` and so on."""
        return ()

    def crosses_the_dcn(self, size: int) -> bool:
        """Whether a collective in a group of ``size`` nodes needs the DCN."""
        return False

    def cut_off(self, dead: Set[int], cut: Set[Fibre]) -> Set[int]:
        """The further nodes that lose all their links with these, so that no group can use them."""
        return frozenset()

    def spoilt_by(self, unusable: Set[int]) -> Set[int]:
        """The further nodes that are of no use without these."""
        return frozenset()

    def gpus(self, nodes: Iterable[int] | None = None) -> list[Gpu]:
        """The GPUs of some nodes; by default, of all."""
        chosen = range(self.nodes) if nodes is None else nodes
        return [(node, gpu) for node in chosen for gpu in range(self.gpus_per_node)]

    def node(self, name: str) -> int:
        """The number of the node that a user calls ``name``."""
        match = re.fullmatch(r"n([0-9]{1,9})", name.strip().lower())
        if not match or int(match[1]) >= self.nodes:
            raise InputError(f"there is no node {name!r}; use n0 to n{self.nodes - 1}")
        return int(match[1])
