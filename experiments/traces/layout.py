"""From a trace's servers to a ring's nodes, and from faults to the cluster's state over time."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hbdlab.core.errors import InputError
from hbdlab.experiments.traces.fault_trace import Trace, ring_place
from hbdlab.topologies.hbd.rivals import FaultStates

SERVER_GPUS = 8
"""The size assumed for a trace's servers when there are too few of them to be one node each."""
_CELLS_AT_ONCE = 4_000_000


class Outage(NamedTuple):
    start_day: float
    end_day: float
    node: int


@dataclass(frozen=True)
class Layout:
    """How a trace's servers become the nodes of a ring."""

    trace: Trace
    nodes: int
    gpus_per_node: int = 4
    trace_nodes: int | None = None
    """Servers that the trace covers, with those that never failed."""
    server_gpus: int | None = None
    together: bool = False
    """Whether a fault takes all the nodes of its server. If not, each of n fails with probability 1/n."""

    def __post_init__(self) -> None:
        self.trace.fleet(self.trace_nodes)
        if self.server_gpus is not None and (self.server_gpus < 1 or self.server_gpus % self.gpus_per_node):
            raise InputError(
                f"a server of {self.server_gpus} GPUs is not a whole number of nodes of {self.gpus_per_node}; "
                f"use {self.gpus_per_node} or {2 * self.gpus_per_node}"
            )
        if self._named and self.nodes_per_server > 1:
            raise InputError(f"{self.trace.name} names nodes of the ring, so a server is one node; drop its size")
        if self._named and max(self._named.values()) >= self.nodes:
            last = max(self._named.values())
            raise InputError(
                f"{self.trace.name} names n{last}, and the ring ends at n{self.nodes - 1}; "
                f"use at least {last + 1} nodes"
            )

    @property
    def _named(self) -> dict[str, int]:
        return {f.server: place for f in self.trace.faults if (place := ring_place(f.server)) is not None}

    @property
    def is_random(self) -> bool:
        """False when every server names its place, so that there is only one layout."""
        return not self.trace.names_nodes

    @property
    def servers(self) -> int:
        return self.trace.fleet(self.trace_nodes)

    @property
    def nodes_per_server(self) -> int:
        if self.server_gpus is not None:
            return self.server_gpus // self.gpus_per_node
        if self._named or self.nodes <= self.servers or SERVER_GPUS % self.gpus_per_node:
            return 1
        return SERVER_GPUS // self.gpus_per_node

    def notes(self) -> list[str]:
        """What this layout assumes, in words."""
        if not self.is_random:
            return [*self.trace.caveats(self.nodes), "Servers named like n12 keep their place on the ring."]
        size, notes = self.nodes_per_server, self.trace.caveats(self.trace_nodes)
        places = -(-self.nodes // size)
        if self._named:
            return [*notes, "Servers named like n12 keep their place on the ring, and the rest are placed at random."]
        fails = "which fail together" if self.together else f"each failing with probability 1/{size} in a fault"
        notes.append(
            f"{min(places, self.servers)} of the trace's {self.servers} servers are placed at random, each as "
            + ("one node." if size == 1 else f"{size} neighbouring nodes, {fails}.")
        )
        if places > self.servers:
            notes.append("The ring is larger than the fleet, so the rest replays the trace, shifted in time.")
        return notes

    def outages(self, rng: np.random.Generator) -> list[Outage]:
        """One random layout's outages, in order. Those of one node are merged where they overlap or touch."""
        size = self.nodes_per_server
        days = self.trace.days
        named = self._named
        others = sorted({fault.server for fault in self.trace.faults} - named.keys())
        places = -(-self.nodes // size)
        servers = self.servers
        # A ring larger than the fleet is filled with further copies of it, each shifted in time.
        copies = 1 if named else -(-places // servers)
        # Drawn from more places than the ring has, so a ring smaller than the fleet gets a fair sample of it.
        free = np.setdiff1d(np.arange(max(places, copies * servers)), list(named.values()))
        drawn = iter(rng.permutation(free).tolist())
        outages = []
        for copy in range(copies):
            place_of = named | dict(zip(others, drawn, strict=False))
            shift = rng.uniform(0, days) if copy else 0.0
            hit = rng.random((len(self.trace.faults), size)) < (1 if self.together else 1 / size)
            for index, part in np.argwhere(hit).tolist():
                fault = self.trace.faults[index]
                if (node := place_of[fault.server] * size + part) < self.nodes:
                    spans = _wrapped(fault.start_day + shift, fault.end_day + shift, days)
                    outages += [Outage(start, end, node) for start, end in spans]
        return merged(outages)


def _wrapped(start: float, end: float, days: float) -> list[tuple[float, float]]:
    if end <= days:
        return [(start, end)]
    return [(start - days, end - days)] if start >= days else [(start, days), (0.0, end - days)]


def merged(outages: Iterable[Outage]) -> list[Outage]:
    """The same downtime with no two outages of a node overlapping or touching, in order of their start."""
    result: list[Outage] = []
    latest: dict[int, int] = {}
    for outage in sorted(outages):
        index = latest.get(outage.node)
        if index is not None and outage.start_day <= result[index].end_day:
            result[index] = result[index]._replace(end_day=max(result[index].end_day, outage.end_day))
        else:
            latest[outage.node] = len(result)
            result.append(outage)
    return result


class Timeline:
    """A trace as spans of time in which no node changes. Span i lasts from ``edges[i]`` to ``edges[i + 1]``."""

    def __init__(self, outages: Iterable[Outage], days: float) -> None:
        start, end, node = np.array(merged(outages), float).reshape(-1, 3).T
        self.edges: NDArray[np.float64] = np.unique(np.concatenate([[0, days], start, end]))
        self.lengths: NDArray[np.float64] = np.diff(self.edges)
        self._first: NDArray[np.intp] = np.asarray(np.searchsorted(self.edges, start))
        self._after: NDArray[np.intp] = np.asarray(np.searchsorted(self.edges, end))
        self._node: NDArray[np.int64] = node.astype(np.int64)

    def faulty_nodes(self) -> NDArray[np.int64]:
        """How many nodes are down in each span."""
        size = len(self.edges)
        changes = np.bincount(self._first, minlength=size) - np.bincount(self._after, minlength=size)
        return np.cumsum(changes, dtype=np.int64)[:-1]

    def means(self, values: NDArray[np.float64], bins: NDArray[np.float64]) -> NDArray[np.float64]:
        """The time-weighted mean of a value for each span, between each two neighbouring days of ``bins``."""
        area = np.concatenate([[0], np.cumsum(values * self.lengths)])
        means: NDArray[np.float64] = np.diff(np.interp(bins, self.edges, area)) / np.diff(bins)
        return means

    def states(self, nodes: int, gpus_per_node: int) -> Iterator[FaultStates]:
        """The state in each span, in batches that keep memory small."""
        step = states_at_once(nodes)
        for low in range(0, len(self.lengths), step):
            high = min(low + step, len(self.lengths))
            faulty = np.zeros((high - low, nodes), bool)
            for index in np.flatnonzero((self._first < high) & (self._after > low)):
                faulty[max(self._first[index] - low, 0) : self._after[index] - low, self._node[index]] = True
            yield FaultStates(faulty, gpus_per_node)


def states_at_once(nodes: int) -> int:
    return max(1, _CELLS_AT_ONCE // nodes)
