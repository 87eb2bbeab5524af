"""HBD architectures, each as the rule that says how many TP groups its healthy GPUs can form.

Every rule takes many fault states at once, because a study asks about a year of them. GPUs are numbered node by node,
and an architecture's domains, cubes and tiles are runs of consecutive GPUs.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from hbdlab.topologies.hbd.fabrics import CUBE_GPUS, DOMAIN_GPUS, POD_GPUS
from hbdlab.topologies.hbd.pooled import TILE_SIDES

Counts = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class FaultStates:
    faulty: NDArray[np.bool_]
    """A row for each state of the cluster and a column for each node."""
    gpus_per_node: int
    _runs: dict[int, Counts] = field(default_factory=dict, init=False, repr=False)

    @property
    def nodes(self) -> int:
        return int(self.faulty.shape[1])

    @property
    def gpus(self) -> int:
        return self.nodes * self.gpus_per_node

    @cached_property
    def healthy_before(self) -> NDArray[np.int32]:
        """In each state, the healthy nodes before each place; the last column has them all."""
        counts = np.zeros((len(self.faulty), self.nodes + 1), np.int32)
        np.cumsum(~self.faulty, axis=1, out=counts[:, 1:])
        return counts

    @cached_property
    def healthy_gpus(self) -> Counts:
        return self.healthy_before[:, -1].astype(np.int64) * self.gpus_per_node

    def healthy_in_runs(self, size: int) -> Counts:
        """In each state, the healthy GPUs of each run of ``size`` GPUs. The last run may be short."""
        if size not in self._runs:
            self._runs[size] = self._count_runs(size)
        return self._runs[size]

    def _count_runs(self, size: int) -> Counts:
        node, within = np.divmod(np.append(np.arange(0, self.gpus, size), self.gpus), self.gpus_per_node)
        before = np.multiply(self.healthy_before.take(node, axis=1), self.gpus_per_node, dtype=np.int64)
        if within.any():
            before += within * ~self.faulty[:, np.minimum(node, self.nodes - 1)]
        return np.diff(before, axis=1)


@dataclass(frozen=True)
class Reach:
    """The GPUs that one fault reaches. None where it is not known, or where there is no switch."""

    node_stops: int | None
    node_slows: int | None
    switch_reaches: int | None


class Architecture(Protocol):
    @property
    def name(self) -> str: ...

    def groups(self, states: FaultStates, tp: int) -> Counts:
        """For each state, the most TP groups of ``tp`` GPUs that can run."""

    def reach(self, nodes: int, gpus_per_node: int, tp: int) -> Reach: ...


@dataclass(frozen=True)
class Switched:
    """Any GPUs of one domain can form a group."""

    name: str
    domain: int | None
    """GPUs in a domain; None for one switch over the whole cluster."""

    def groups(self, states: FaultStates, tp: int) -> Counts:
        return _per_state(states.healthy_in_runs(self.domain or states.gpus) // tp)

    def reach(self, nodes: int, gpus_per_node: int, tp: int) -> Reach:
        gpus = nodes * gpus_per_node
        return Reach(gpus_per_node, 0, min(self.domain or gpus, gpus))


@dataclass(frozen=True)
class Cubes:
    """A central optical switch joins the whole cubes of a pod. A fault spoils its cube."""

    name: str
    cube: int = CUBE_GPUS
    pod: int = POD_GPUS

    def groups(self, states: FaultStates, tp: int) -> Counts:
        whole = (states.healthy_in_runs(self.cube) == self.cube).astype(np.int64)
        per_pod = np.add.reduceat(whole, np.arange(0, whole.shape[1], self.pod // self.cube), axis=1)
        return _per_state(per_pod * self.cube // tp)

    def reach(self, nodes: int, gpus_per_node: int, tp: int) -> Reach:
        gpus = nodes * gpus_per_node
        return Reach(min(max(self.cube, gpus_per_node), gpus), 0, min(self.pod, gpus))


@dataclass(frozen=True)
class Fixed:
    """Each group is cabled once, as a ring or a tile. A fault spoils it."""

    name: str
    neighbours: int = 0
    """The tiles whose traffic passes through this one, away from the edge of a mesh."""

    def groups(self, states: FaultStates, tp: int) -> Counts:
        return _per_state(states.healthy_in_runs(tp) == tp)

    def reach(self, nodes: int, gpus_per_node: int, tp: int) -> Reach:
        return Reach(tp, min(self.neighbours, nodes * gpus_per_node // tp - 1) * tp, None)


@dataclass(frozen=True)
class KHop:
    """K faulty nodes in a row split the ring, and any healthy nodes of one piece can form a group."""

    name: str
    k: int

    def groups(self, states: FaultStates, tp: int) -> Counts:
        closed = states.nodes > 2 * self.k
        splits = states.faulty.copy()
        for hop in range(1, self.k):
            splits &= np.roll(states.faulty, -hop, axis=1)
        if not closed:
            splits[:, max(0, states.nodes - self.k + 1) :] = False
            splits[:, 0] = True
        state, place = np.divmod(np.flatnonzero(splits), states.nodes)
        groups = states.healthy_gpus // tp
        if len(state) == 0:
            return groups
        # A piece runs from one split to the next, and a state's last piece runs round to its first split.
        start = states.healthy_before[state, place].astype(np.int64)
        first = np.flatnonzero(np.diff(state, prepend=-1))
        end = np.roll(start, -1)
        end[np.roll(first, -1) - 1] = start[first] + states.healthy_before[state[first], -1]
        groups[state[first]] = np.add.reduceat((end - start) * states.gpus_per_node // tp, first)
        return groups

    def reach(self, nodes: int, gpus_per_node: int, tp: int) -> Reach:
        # The only switches are inside the node's own transceivers.
        return Reach(gpus_per_node, 0, gpus_per_node)


def _per_state(groups: Counts | NDArray[np.bool_]) -> Counts:
    total: Counts = groups.sum(axis=1, dtype=np.int64)
    return total


_BUILT_IN: tuple[Architecture, ...] = (
    KHop("khop-2", 2),
    KHop("khop-3", 3),
    Switched("big-switch", None),
    *(Switched(name, gpus) for name, gpus in DOMAIN_GPUS.items()),
    Cubes("tpuv4"),
    Fixed("sip-ring"),
    Fixed("tpuv3", neighbours=TILE_SIDES),
    Fixed("dojo", neighbours=TILE_SIDES),
)
ARCHITECTURES = {architecture.name: architecture for architecture in _BUILT_IN}
