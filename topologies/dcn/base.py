"""What every data-centre network (DCN) tells the rest of the lab."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING, TypeVar

from hbdlab.core.errors import InputError

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Uplink = tuple[str, str]
"""A link between two switches by name, the lower tier first."""
Numbers = TypeVar("Numbers", int, "NDArray[np.int64]")
"""One number or many."""


def tor_name(tor: int) -> str:
    """A top-of-rack switch (ToR) is one that GPUs attach to."""
    return f"tor{tor}"


class Dcn(ABC):
    nodes: int

    @property
    @abstractmethod
    def tors(self) -> int: ...

    @property
    @abstractmethod
    def switches(self) -> tuple[str, ...]:
        """Every switch by name, tier by tier, so that a ToR's number is its index."""

    @property
    def link_count(self) -> int:
        return sum(1 for _ in self.links())

    @abstractmethod
    def attachment(self, node: Numbers, gpu: Numbers) -> tuple[Numbers, Numbers]:
        """The ToR of a GPU, and its node's place among the nodes under that ToR."""

    @abstractmethod
    def links(self) -> Iterator[Uplink]:
        """The links between switches."""

    @abstractmethod
    def rate_bps(self, link: Uplink, node_bps: float) -> float:
        """The rate of a link, when all the GPUs of a node together have ``node_bps``."""

    @abstractmethod
    def stranded(self, dead: frozenset[str], cut: frozenset[Uplink]) -> frozenset[int]:
        """The nodes outside the largest set of ToRs that all reach one another; of equal sets, the first counts."""

    def switch(self, name: str) -> str:
        """The switch that a user calls ``name``."""
        spelled = name.strip().lower()
        if spelled not in self.switches:
            tiers = Counter(switch.rstrip("0123456789") for switch in self.switches)
            known = ", ".join(f"{tier}0 to {tier}{size - 1}" for tier, size in tiers.items())
            raise InputError(f"there is no switch {name!r}; use {known}")
        return spelled

    def link(self, one: str, other: str) -> Uplink:
        """The link between two switches that a user names, in either order."""
        near, far = self.switch(one), self.switch(other)
        peers = []
        for link in self.links():
            if {near, far} == set(link):
                return link
            if near in link:
                peers += [end for end in link if end != near]
        raise InputError(f"no link joins {one} and {other}; {one} reaches {', '.join(peers[:8])}")
