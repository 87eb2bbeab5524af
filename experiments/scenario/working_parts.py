"""The parts that a random fault can strike, and the choice among them."""

import random
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

from hbdlab.experiments.scenario.fault_timeline import Breakable, HbdSwitch
from hbdlab.topologies.cluster import Cluster

PartKind = Literal["node", "fibre", "switch", "uplink"]
Draw = Callable[[], float]


@dataclass(frozen=True)
class _Candidates:
    """Those of one kind."""

    parts: list[Breakable]
    redraw: Draw
    """Each kind has its own numbers for a second try, so that a fabric's fibres have no say in which nodes fail."""

    def take(self, draw: Draw) -> Breakable:
        parts = self.parts
        index = int(draw() * len(parts))
        parts[index], parts[-1] = parts[-1], parts[index]
        return parts.pop()


class WorkingParts:
    """A part that another source broke stays a candidate until it is drawn, so it changes no other draw."""

    def __init__(self, cluster: Cluster, kinds: Iterable[PartKind], seed: int) -> None:
        self._kinds = [
            _Candidates(_parts(cluster, kind), random.Random(f"redraw {kind} {seed}").random)
            for kind in dict.fromkeys(kinds)
        ]
        self._struck: dict[Breakable, _Candidates] = {}
        self._set_aside: dict[Breakable, _Candidates] = {}
        """Those that were drawn while another source had them down."""

    def strike(self, draw: Draw, is_down: Callable[[Breakable], bool]) -> Breakable | None:
        """Each kind is equally likely. None if no part works."""
        while kinds := [kind for kind in self._kinds if kind.parts]:
            kind = kinds[int(draw() * len(kinds))]
            while kind.parts:
                part = kind.take(draw)
                if not is_down(part):
                    self._struck[part] = kind
                    return part
                self._set_aside[part] = kind
                draw = kind.redraw
        return None

    def repaired(self, part: Breakable) -> None:
        """The end of a fault that ``strike`` gave."""
        self._struck.pop(part).parts.append(part)

    def came_back(self, parts: Iterable[Breakable]) -> None:
        for part in parts:
            if kind := self._set_aside.pop(part, None):
                kind.parts.append(part)


def _parts(cluster: Cluster, kind: PartKind) -> list[Breakable]:
    match kind:
        case "node":
            return list(range(cluster.hbd.nodes))
        case "fibre":
            return list(cluster.hbd.fibres())
        case "switch":
            return [*cluster.dcn.switches, *map(HbdSwitch, range(len(cluster.hbd.domains)))]
    return list(cluster.dcn.links())
