"""What the lab and a rank tell each other."""

from typing import NamedTuple

from hbdlab.emulator.workloads.collectives import CollectiveKind
from hbdlab.emulator.workloads.graph import Role


class Lane(NamedTuple):
    """One way round a ring, as a rank sees it."""

    place: int
    send_device: str
    next_address: str
    receive_device: str
    previous_address: str


class Order(NamedTuple):
    """Run a collective, in place of any other of the same role."""

    serial: int
    role: Role
    """Each has its own connections."""
    epoch: int
    """Connections are kept for as long as this stays the same."""
    kind: CollectiveKind
    size_bytes: int
    ranks: int
    lanes: tuple[Lane, ...]
    room_bytes: int = 0
    """Memory to have at hand afterwards."""


class Abort(NamedTuple):
    role: Role


class RankReport(NamedTuple):
    serial: int
    role: Role
    state: str
    """``connected``, ``done``, or why the collective broke."""
    began: float = 0.0
    ended: float = 0.0
    wrong: int = 0
