"""Faulty nodes and cut fibres, as people type them or paste them from Slurm."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from hbdlab.core.errors import InputError
from hbdlab.topologies.cluster import Cluster
from hbdlab.topologies.nodes import Fibre, node_name

_WORD = re.compile(r"""(?:[\w.-]+\[[^\]]*\])?[^\s,;'"\[\]]*""")
_LOOSE_DASH = re.compile(r"\s*[-\u2013]\s+|\u2013")
_RANGE = re.compile(r"n?([0-9]{1,9})(?:-|\.\.)n?([0-9]{1,9})")
_HOSTLIST = re.compile(r"(.+)\[(.*)\](.*)")


@dataclass(frozen=True)
class NodeReader:
    cluster: Cluster
    hosts: Sequence[str] = ()
    """The nodes' real names, if the user gave them. They win over ours."""

    def nodes(self, text: str) -> frozenset[int]:
        """Reads ``n3``, ``3``, ``n3-n7``, ``n[3-5,9]``, host names, and ``tor2`` or ``hbd0`` for the nodes on it."""
        return frozenset(node for word in _words(text) for node in self._expand(word))

    def fibres(self, text: str) -> frozenset[Fibre]:
        """Reads nodes two by two: ``n4-n5,n7-n9`` or ``n4,n5``."""
        ends = []
        for word in _words(text.replace(":", ",")):
            pair = None if word in self._places else _RANGE.fullmatch(word)
            ends += [self._node(end) for end in (pair.groups() if pair else [word])]
        if len(ends) % 2:
            raise InputError(f"{node_name(ends[-1])} has no partner; name both ends of a fibre, such as n4-n5")
        return frozenset(map(self.cluster.hbd.fibre_between, ends[::2], ends[1::2]))

    @cached_property
    def _places(self) -> dict[str, int]:
        return {host.lower(): place for place, host in enumerate(self.hosts)}

    def _node(self, word: str) -> int:
        if word in self._places:
            return self._places[word]
        return self.cluster.hbd.node(f"n{word}" if word.isdecimal() else word)

    def _expand(self, word: str) -> Iterator[int]:
        if word in self._places:
            yield self._places[word]
        elif hostlist := _HOSTLIST.fullmatch(word):
            before, numbers, after = hostlist.groups()
            for part in numbers.replace(" ", "").split(","):
                for number in _numbers(part):
                    yield from self._expand(f"{before}{number}{after}")
        elif _RANGE.fullmatch(word):
            yield from (self.cluster.hbd.node(f"n{number}") for number in _numbers(word))
        elif word.startswith("tor"):
            yield from self._nodes_on(int(self.cluster.dcn.switch(word).removeprefix("tor")))
        elif word.startswith("hbd"):
            yield from self.cluster.hbd.domains[self.cluster.hbd.domain(word)]
        else:
            yield self._node(word)

    def _nodes_on(self, tor: int) -> set[int]:
        return {node for node, gpu in self.cluster.hbd.gpus() if self.cluster.dcn.attachment(node, gpu)[0] == tor}


def _words(text: str) -> list[str]:
    return [word for word in _WORD.findall(_LOOSE_DASH.sub("-", text.lower().replace("\ufeff", ""))) if word]


def _numbers(text: str) -> Iterator[str]:
    """The numbers of a range, padded with zeros as its first is. Anything else stands for itself."""
    if not (ends := _RANGE.fullmatch(text)):
        yield text
    elif int(ends[1]) > int(ends[2]):
        raise InputError(f"{text} runs backwards; put the lower end first, and split a range that wraps in two")
    else:
        yield from (str(number).zfill(len(ends[1])) for number in range(int(ends[1]), int(ends[2]) + 1))
