"""The event log: everything that an engine reports. The result, the plots and the report are all read from it.

``t`` is seconds since the first step began, and is negative before that. Events may be logged slightly out of order.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, ClassVar

from hbdlab.topologies.faults import Fault
from hbdlab.topologies.nodes import Group, node_name

Record = dict[str, Any]
"""An event as one line of events.jsonl: its fields, and its ``event`` name."""


@dataclass(frozen=True)
class Event:
    event: ClassVar[str]
    t: float

    def record(self) -> Record:
        return {"event": self.event} | vars(self)


Emit = Callable[[Event], None]


@dataclass(frozen=True)
class Started(Event):
    """The first step begins."""

    event = "started"


@dataclass(frozen=True)
class RingsChanged(Event):
    """TP groups stopped existing or came to exist. Apply ``broken`` first."""

    event = "rings"
    broken: list[list[str]]
    formed: list[list[str]]

    @classmethod
    def of(cls, t: float, broken: Iterable[Group], formed: Iterable[Group]) -> "RingsChanged":
        return cls(t, *([list(map(node_name, group)) for group in groups] for groups in (broken, formed)))


@dataclass(frozen=True)
class Injected(Event):
    """The injection of a fault began."""

    event = "fault"
    fault: str
    kind: str
    targets: list[str]
    value: float

    @classmethod
    def of(cls, t: float, fault: Fault) -> "Injected":
        return cls(t, str(fault), fault.kind, fault.targets, fault.value)


@dataclass(frozen=True)
class OpenFlowMessage(Event):
    """A port status, flow-mod or error between a switch and the controller, or the channel's opening or loss."""

    event = "openflow"
    node: str
    type: str
    """``port-status``, ``flow-mod``, ``error``, ``connected`` or ``disconnected``."""
    detail: str


@dataclass(frozen=True)
class Recovered(Event):
    """How a fault that hit a group was handled. ``t`` is its injection; the rest count from then, None if never."""

    event = "recovery"
    fault: str
    detect_ms: float | None
    rewire_ms: float | None
    outage_ms: float | None
    resume_ms: float | None
    groups_touched: int
    switching_ms: float | None = None
    """From the first flow-mod received to the last circuit set."""


@dataclass(frozen=True)
class Steps(Event):
    """``count`` identical steps, the first of them numbered ``step`` (from 1), ran from ``began`` until ``t``."""

    event = "steps"
    began: float
    step: int
    count: int
    groups: int
    tp_s: float
    """One TP collective, in the median group."""
    dp_s: float
    """One DP phase; 0 without DP."""
    tp_wrong: int = 0
    dp_wrong: int = 0
    interrupted: bool = False
    """Part of the step ran again, or waited for a ring."""
    tp_wire_s: float | None = None
    """Packet engine: what ``tp_s`` would be if only the links set the pace. None if a fault blurs that."""
    tp_worst: float | None = None
    """Of any group, the highest ratio of its time to that."""
    dp_wire_s: float | None = None
    """The same for ``dp_s``: the bytes counted on the busiest link, over its rate."""


@dataclass(frozen=True)
class Traffic(Event):
    """Bytes sent since the first step began. Between two of these, the rates count as constant."""

    event = "traffic"
    hbd_bytes: int
    dp_bytes: int
    cross_tor_bytes: int


@dataclass(frozen=True)
class LinkLoads(Event):
    """Bytes that each Fat-Tree link has carried, keyed like ``tor0-agg1``, as [up, down]. Idle links are left out."""

    event = "links"
    bytes: dict[str, list[int]]


@dataclass(frozen=True)
class Warned(Event):
    event = "warning"
    message: str
    invalidates: bool = False
    """The host, and not the modelled network, set the pace."""


@dataclass(frozen=True)
class SectionFigures(Event):
    """The figures so far of an optional part. The last one of each name becomes that key of the result."""

    event = "section"
    name: str
    figures: dict[str, Any]


@dataclass(frozen=True)
class Noted(Event):
    """A moment in an optional part that belongs on the timeline, such as a node starting to drain."""

    event = "note"
    section: str
    message: str
