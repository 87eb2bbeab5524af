"""Which faults are tried, on which rings. Everything here is pure and seeded.

The search is a list of stages. Each begins and ends with whole hardware, and the simplest come first.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, combinations
from random import Random
from typing import Any, NamedTuple

from hbdlab.experiments.check.script import ActiveFaults, CheckStep, TimedFault, burst, undoing
from hbdlab.topologies.faults import Fault, FaultKind
from hbdlab.topologies.hbd.khop import KHopRing
from hbdlab.topologies.nodes import fibre

RINGS: tuple[dict[str, Any], ...] = (
    {"cluster": {"nodes": 8, "k": 2}, "job": {"tp": 8, "groups": 3, "dp": 3}},
    {"cluster": {"nodes": 9, "k": 3}, "job": {"tp": 12, "groups": 3}},
    {"cluster": {"nodes": 13, "k": 2}, "job": {"tp": 16, "groups": 3}},
    {"cluster": {"nodes": 16, "k": 3}, "job": {"tp": 12, "groups": 4, "dp": 2}},
)
"""The scenarios that are searched by default. They have two spares, none, one and four."""
SMALL = 10
"""Up to this many nodes, a ring has each pattern of faults tried at every place."""
_MOST_SINGLES = 64
_LATE_S = (0.002, 0.01, 0.03)
_GAPS_S = (0.0, 0.0, 0.001, 0.004)


class Stage(NamedTuple):
    name: str
    steps: list[CheckStep]


def basic_stages(ring: KHopRing, rng: Random) -> list[Stage]:
    return [Stage("single nodes", _each(_node_faults(ring), rng))]


def full_stages(ring: KHopRing, rng: Random, events: int, *, exhaustive: bool) -> list[Stage]:
    """``events`` is shared among the random stages."""
    first = _fault("fail", 0)
    stages = [
        *basic_stages(ring, rng),
        Stage("single fibres", _each(_fibre_faults(ring), rng)),
        Stage("rest", [burst(first), (), burst(undoing(first))]),
        Stage("runs of dead nodes", list(_runs(ring))),
    ]
    if exhaustive:
        stages.append(Stage("every set of up to three", list(_every_set(ring))))
    for name, move in _MOVES.items():
        # A restart costs as much time as twenty other events.
        share = events / (len(_MOVES) - 1) / (4 if name == "restarts" else 1)
        stages.append(Stage(name, _RandomWalk(ring, rng).steps(move, share)))
    return [stage for stage in stages if stage.steps]


def _fault(kind: FaultKind, node: int, value: float = 0.0) -> Fault:
    return Fault(0.0, kind, (node,), value=value)


def _node_faults(ring: KHopRing) -> list[Fault]:
    return [_fault("fail", node) for node in range(ring.nodes)]


def _fibre_faults(ring: KHopRing) -> list[Fault]:
    return [Fault(0.0, "cut", fibre=ends) for ends in ring.fibres()]


def _each(faults: list[Fault], rng: Random) -> list[CheckStep]:
    """Each fault and its repair. Of very many, those where the ring wraps and a sample of the others."""
    if len(faults) > _MOST_SINGLES:
        faults = [*faults[:8], *rng.sample(faults[8:-8], _MOST_SINGLES - 16), *faults[-8:]]
    return [burst(event) for fault in faults for event in (fault, undoing(fault))]


def _runs(ring: KHopRing) -> Iterator[CheckStep]:
    """The longest run that can be bypassed, the shortest that cannot, and two that leave one node between them."""
    patterns = [[*range(ring.k)], [*range(ring.k - 1), *range(ring.k, 2 * ring.k - 1)]]
    for pattern in patterns:
        for start in range(ring.nodes) if ring.nodes <= SMALL else (-ring.k, -1, 1):
            faults = [_fault("fail", node) for node in dict.fromkeys((start + step) % ring.nodes for step in pattern)]
            if faults:
                yield from map(burst, faults)
                yield burst(*map(undoing, faults))


def _every_set(ring: KHopRing) -> Iterator[CheckStep]:
    """From each set to the next in one step. A cut at a dead node changes nothing, so such sets are left out."""
    parts = _node_faults(ring) + _fibre_faults(ring)
    active: tuple[Fault, ...] = ()
    for faults in chain(combinations(parts, 2), combinations(parts, 3), [()]):
        dead = {node for fault in faults for node in fault.nodes}
        if all(dead.isdisjoint(fault.fibre or ()) for fault in faults):
            repairs = [undoing(fault) for fault in active if fault not in faults]
            if step := burst(*repairs, *(fault for fault in faults if fault not in active)):
                yield step
            active = faults


class _RandomWalk:
    """Random faults and repairs that keep most of the ring alive, and cluster, since neighbouring faults are harder."""

    def __init__(self, ring: KHopRing, rng: Random) -> None:
        self._ring, self._rng = ring, rng
        self._active = ActiveFaults()
        self._near = 0

    def steps(self, move: "Callable[[_RandomWalk], Iterable[CheckStep]]", events: float) -> list[CheckStep]:
        steps: list[CheckStep] = []
        while events > 0:
            for step in move(self):
                steps.append(step)
                events -= len(step)
        if self._active.faults:
            steps.append(burst(*map(undoing, self._active.faults)))
        return steps

    def repairs(self) -> Iterator[CheckStep]:
        yield burst(self._change())

    def bursts(self) -> Iterator[CheckStep]:
        yield self._with_gaps([self._change() for _ in range(self._rng.randint(2, 4))])

    def mid_rewire(self) -> Iterator[CheckStep]:
        yield TimedFault(self._change()), TimedFault(self._change(), mid_rewire=True)

    def flapping(self) -> Iterator[CheckStep]:
        fault = self._breakage()
        yield self._with_gaps(
            [self._record(undoing(fault) if turn % 2 else fault) for turn in range(self._rng.randint(2, 5))]
        )
        yield burst(self._change())

    def late(self) -> Iterator[CheckStep]:
        lags = [self._record(_fault("lag", node, self._rng.choice(_LATE_S))) for node in {self._node(), self._node()}]
        yield burst(*lags, self._change())
        yield self._with_gaps([self._change() for _ in range(self._rng.randint(1, 3))])
        yield burst(*(self._record(undoing(lag)) for lag in lags), self._change())

    def duplicates(self) -> Iterator[CheckStep]:
        fault = self._change()
        witness = fault.fibre[0] if fault.fibre else (fault.nodes[0] + self._rng.choice((-1, 1))) % self._ring.nodes
        yield from self._one_step_or_two(fault, _fault("duplicate", witness))

    def lost_channels(self) -> Iterator[CheckStep]:
        lost = self._record(_fault("disconnect", self._node()))
        yield burst(lost)
        for _ in range(self._rng.randint(0, 2)):
            yield burst(self._change())
        yield burst(self._record(undoing(lost)))

    def restarts(self) -> Iterator[CheckStep]:
        yield burst(self._change())
        yield burst(self._change())
        yield from self._one_step_or_two(Fault(0.0, "restart"), self._change())

    def _one_step_or_two(self, first: Fault, second: Fault) -> list[CheckStep]:
        return [burst(first, second)] if self._rng.random() < 0.5 else [burst(first), burst(second)]

    def _with_gaps(self, faults: list[Fault]) -> CheckStep:
        return tuple(TimedFault(fault, self._rng.choice(_GAPS_S) if rank else 0.0) for rank, fault in enumerate(faults))

    def _record(self, fault: Fault) -> Fault:
        self._active = self._active.after(fault)
        return fault

    def _change(self) -> Fault:
        """A new fault or a repair. The more is broken, the likelier a repair."""
        broken = [fault for fault in self._active.faults if fault.kind in ("fail", "cut")]
        if self._rng.random() < len(broken) / min(8, self._ring.nodes):
            return self._record(undoing(self._rng.choice(broken)))
        fault = self._breakage()
        return self._record(undoing(fault) if fault in broken else fault)

    def _breakage(self) -> Fault:
        node = self._node()
        other = self._ring.neighbour(node, self._rng.choice(sorted(self._ring.paths)))
        if other is None or self._rng.random() < 0.6:
            return _fault("fail", node)
        return Fault(0.0, "cut", fibre=fibre(node, other))

    def _node(self) -> int:
        """Usually one within reach of the last."""
        reach = self._ring.k + 1 if self._rng.random() < 0.7 else self._ring.nodes
        self._near = (self._near + self._rng.randint(-reach, reach)) % self._ring.nodes
        return self._near


_MOVES: dict[str, Callable[[_RandomWalk], Iterable[CheckStep]]] = {
    "faults and repairs": _RandomWalk.repairs,
    "bursts": _RandomWalk.bursts,
    "faults in mid-rewire": _RandomWalk.mid_rewire,
    "flapping": _RandomWalk.flapping,
    "late port events": _RandomWalk.late,
    "duplicate port events": _RandomWalk.duplicates,
    "lost channels": _RandomWalk.lost_channels,
    "restarts": _RandomWalk.restarts,
}
