"""What the lab and a rank tell each other."""

from typing import Literal, NamedTuple

from hbdlab.emulator.workloads.collectives import CollectiveKind
from hbdlab.topologies.nodes import Gpu

Fate = Literal["start", "kill", "freeze", "thaw"]
"""What becomes of a rank itself. The answer to ``start`` is ``ready``."""


class Lane(NamedTuple):
    """A connection out and a connection in, as a rank sees them: usually one way round a ring."""

    place: int
    send_device: str
    next_address: str
    receive_device: str
    previous_address: str
    shift: int = 0
    """In an all-to-all that is sent directly: how many places ahead the next rank is, and the previous one behind."""
    one_way: bool = False
    """In a ring of two, whatever the collective: place 0 sends its whole buffer to place 1, and that is all."""


class Order(NamedTuple):
    """Run a collective, in place of any other on the same port."""

    serial: int
    port: int
    """The TCP port. Each has its own connections."""
    epoch: int
    """Connections are kept for as long as this stays the same."""
    kind: CollectiveKind
    size_bytes: int
    ranks: int
    lanes: tuple[Lane, ...]
    first_hops: int | None
    """The collective stops after so many."""


class Abort(NamedTuple):
    """Give the collective up, and close this port's connections. The answer is ``stopped``."""

    port: int


class RankReport(NamedTuple):
    gpu: Gpu
    state: str
    """``ready``, ``connected``, ``done``, ``stopped``, or why the collective broke."""
    serial: int = 0
    port: int = 0
    began: float = 0.0
    ended: float = 0.0
    wrong: int = 0
