"""One node's optical switch: its ports, its flow table and the crossbar that they set. No sockets, and no clock."""

from typing import Protocol

from hbdlab.emulator.switch.crossbar import Crossbar
from hbdlab.emulator.switch.table import Flow, FlowTable
from hbdlab.topologies.hbd.khop import KHopRing

_DEFAULT_MISS_SEND_LENGTH = 128


class Subscriber(Protocol):
    """A connected controller, as the switch and its other controllers see it."""

    def note_deletion(self, flow: Flow, now: float) -> None:
        """Queue the news that a flow-mod deleted this entry."""

    def flush(self) -> None:
        """Send all that is queued."""

    def report_expiry(self, flows: list[Flow], now: float) -> None:
        """Send the news that these entries timed out."""

    def give_up_mastery(self) -> None:
        """Another controller has become the master."""


class Switch:
    def __init__(self, ring: KHopRing, node: int, crossbar: Crossbar) -> None:
        self.ring, self.node, self.crossbar = ring, node, crossbar
        self.table = FlowTable(ring, node)
        self.up = dict.fromkeys(self.table.ports, True)
        self.circuits: dict[int, int] = {}
        """What the crossbar has been told. It is replaced and never changed, so it may be kept."""
        self.sessions: list[Subscriber] = []
        self.miss_send_length = _DEFAULT_MISS_SEND_LENGTH
        self.generation: int | None = None
        """Of the latest election among controllers."""
        self.booted = 0.0

    def commit(self) -> None:
        """Bring the crossbar in line with the flow table, in one call that holds only the differences."""
        old, new = self.circuits, self.table.circuits()
        if new != old:
            changes = {port: new.get(port) for port in self.up if new.get(port) != old.get(port)}
            self.crossbar.connect(self.node, changes)
            self.circuits = new

    def expire(self, now: float) -> None:
        """Remove the entries whose time is up. A circuit that one of them outranked lights again."""
        expired = self.table.expire(now)
        self.commit()
        for session in self.sessions:
            session.report_expiry(expired, now)

    def reset(self, now: float) -> None:
        """Forget everything, as a loss of power does."""
        self.table.clear()
        self.commit()
        self.miss_send_length = _DEFAULT_MISS_SEND_LENGTH
        self.generation = None
        self.booted = now
