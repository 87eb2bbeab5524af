"""What is done to a controller: steps of faults. The invariants are judged after each step."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple

from hbdlab.topologies.faults import Fault, FaultKind

_UNDO: dict[FaultKind, FaultKind] = {"fail": "repair", "cut": "mend", "drain": "undrain", "disconnect": "reconnect"}


class TimedFault(NamedTuple):
    fault: Fault
    gap_s: float = 0.0
    """Since the step's previous event."""
    mid_rewire: bool = False
    """It strikes when the controller has rewired one switch for the events before it, and not yet the others."""

    def __str__(self) -> str:
        when = "in mid-rewire, " if self.mid_rewire else f"{self.gap_s * 1e3:g} ms later, " if self.gap_s else ""
        return f"{when}{self.fault}"


CheckStep = tuple[TimedFault, ...]
"""A burst of events. In a step with none, the controller is only watched, to see that it stays at rest."""


def burst(*faults: Fault) -> CheckStep:
    return tuple(map(TimedFault, faults))


def describe_step(step: CheckStep) -> str:
    return " + ".join(map(str, step)) or "nothing happens for a while"


def undoing(fault: Fault) -> Fault:
    return replace(fault, value=0.0) if fault.kind == "lag" else replace(fault, kind=_UNDO[fault.kind])


@dataclass(frozen=True)
class ActiveFaults:
    """The faults that are in force, oldest first, each on one node, switch or link."""

    faults: tuple[Fault, ...] = ()

    def after(self, fault: Fault) -> "ActiveFaults":
        faults = list(self.faults)
        for part in single_faults(fault):
            if part.kind == "lag":
                faults = [old for old in faults if (old.kind, old.nodes) != ("lag", part.nodes)] + [part] * bool(
                    part.value
                )
            elif part.kind in _UNDO:
                faults += [part] * (part not in faults)
            else:
                faults = [old for old in faults if undoing(old) != part]
        return ActiveFaults(tuple(faults))

    def after_steps(self, steps: Iterable[CheckStep]) -> "ActiveFaults":
        active = self
        for step in steps:
            for event in step:
                active = active.after(event.fault)
        return active


def single_faults(fault: Fault) -> list[Fault]:
    """A fault on several nodes or switches as one on each, and without its time."""
    bare = replace(fault, at_s=0.0, nodes=(), switches=())
    parts = [replace(bare, nodes=(node,)) for node in fault.nodes]
    return parts + [replace(bare, switches=(switch,)) for switch in fault.switches] or [bare]


def tidied(steps: Iterable[CheckStep]) -> list[CheckStep]:
    """Without the events that do nothing, such as the repair of a node that never failed."""
    active, tidy = ActiveFaults(), []
    for step in steps:
        events = []
        for event in step:
            before, active = active, active.after(event.fault)
            if active != before or event.fault.kind in ("restart", "duplicate"):
                events.append(event)
        if events or not step:
            tidy.append(burst(*(event.fault for event in events[:1])) + tuple(events[1:]))
    return tidy


def steps_of(faults: Sequence[Fault], burst_s: float) -> list[CheckStep]:
    """A scenario's faults, in order of time. Those less than ``burst_s`` apart make one step."""
    numbered, number = [], 0
    for index, fault in enumerate(faults):
        gap_s = round(fault.at_s - faults[index - 1].at_s, 6) if index else 0.0
        number += gap_s >= burst_s
        numbered += [
            (number, TimedFault(part, 0.0 if rank else gap_s)) for rank, part in enumerate(single_faults(fault))
        ]
    return tidied(tuple(event for _, event in step) for _, step in groupby(numbered, key=lambda pair: pair[0]))
