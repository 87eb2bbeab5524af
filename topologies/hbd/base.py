"""What every high-bandwidth domain (HBD) tells the rest of the lab."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set

from hbdlab.core.errors import InputError
from hbdlab.topologies.nodes import Fibre, Gpu, Group, domain_name, fibre, node_name


class Hbd(ABC):
    nodes: int
    gpus_per_node: int

    @property
    def label(self) -> str:
        """What a message calls it."""
        return "this fabric"

    @abstractmethod
    def can_form(self, nodes: Sequence[int]) -> bool:
        """Whether these nodes, in this order, make a group when nothing is broken."""

    @abstractmethod
    def fibres(self) -> Iterator[Fibre]:
        """Every link between two nodes. A fault may cut or slow any of them."""

    @abstractmethod
    def fibres_of(self, group: Group) -> Iterable[Fibre]:
        """The links that a collective in this group takes."""

    def neighbours(self, node: int) -> list[int]:
        """The nodes that a node has fibres to."""
        return []

    @property
    def domains(self) -> Sequence[range]:
        """The nodes behind each of its switches, which users know as ``hbd0``, ``hbd1`` and so on."""
        return ()

    def domains_of(self, nodes: Iterable[int]) -> set[int]:
        """The numbers of the switches that these nodes are behind."""
        return {node // len(self.domains[0]) for node in nodes} if self.domains else set()

    @property
    def relays(self) -> bool:
        """Whether a GPU reaches only its two neighbours in a ring, and the others through them."""
        return True

    def crosses_the_dcn(self, size: int) -> bool:
        """Whether a collective in a group of ``size`` nodes needs the DCN."""
        return False

    def cut_off(self, dead: Set[int], cut: Set[Fibre]) -> Set[int]:
        """The further nodes that lose all their links with these, so that no group can use them."""
        return frozenset()

    def spoilt_by(self, unusable: Set[int]) -> Set[int]:
        """The further nodes that are of no use without these."""
        return frozenset()

    def slowed_by(self, dead: Set[int]) -> Mapping[int, float]:
        """A node of each group that loses bandwidth with these, and the share of its rate that the group has left."""
        return {}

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

    def domain(self, name: str) -> int:
        """The number of the switch that a user calls ``name``."""
        if not self.domains:
            raise InputError(f"{self.label} has no HBD switch such as {name!r}; name a node, or use fabric: nvl-72")
        match = re.fullmatch(r"hbd([0-9]{1,9})", name.strip().lower())
        if not match or int(match[1]) >= len(self.domains):
            last = f" to {domain_name(len(self.domains) - 1)}" if len(self.domains) > 1 else ""
            raise InputError(f"there is no HBD switch {name!r}; use hbd0{last}")
        return int(match[1])

    def fibre_between(self, one: int, other: int) -> Fibre:
        """The fibre between two nodes that a user names."""
        if other in self.neighbours(one):
            return fibre(one, other)
        if not any(self.fibres()):
            cure = "name a node" + (" or a switch, such as hbd0" if self.domains else "")
            raise InputError(f"{self.label} has no fibres between its nodes; {cure}, or use fabric: khop")
        reach = ", ".join(map(node_name, sorted(self.neighbours(one)))) or "no node"
        raise InputError(f"no fibre joins n{one} and n{other}; n{one} reaches {reach}")
