"""One direction of a ring collective on real float32 data: what a rank sends, receives, and must hold at the end.

A rank's input is a repeating pattern plus a weight of its own. All values are small whole numbers, so sums are exact
in float32 whatever their order, and every element can be compared for equality.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from socket import SO_RCVLOWAT, SOL_SOCKET, socket
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hbdlab.emulator.workloads.collectives import CollectiveKind

Elements = NDArray[np.float32]
Span = tuple[int, int]

_PERIOD = 251
_BLOCK = _PERIOD * 128
_PATTERN = (np.arange(_BLOCK + _PERIOD) * 97 % _PERIOD).astype(np.float32)
_SCRATCH_BYTES = 128 << 10


@cache
def _pattern(scale: int) -> Elements:
    return _PATTERN if scale == 1 else _PATTERN * np.float32(scale)


class Content(NamedTuple):
    """Elements that equal ``scale`` times the pattern, read from ``phase`` on, plus ``offset``."""

    span: Span
    phase: int
    scale: int
    offset: float

    def _blocks(self, buffer: Elements) -> Iterator[tuple[Elements, Elements]]:
        (start, stop), pattern = self.span, _pattern(self.scale)[self.phase % _PERIOD :]
        for first in range(start, stop, _BLOCK):
            piece = buffer[first : min(stop, first + _BLOCK)]
            yield piece, pattern[: len(piece)]

    def fill(self, buffer: Elements) -> None:
        for piece, pattern in self._blocks(buffer):
            np.add(pattern, self.offset, out=piece)

    def count_wrong(self, buffer: Elements) -> int:
        return sum(int(np.count_nonzero(piece != pattern + self.offset)) for piece, pattern in self._blocks(buffer))


@dataclass(frozen=True)
class Schedule:
    """Spans of one buffer, in elements. Each send but the first passes on the end of the receive before it.

    A span is filled just before it is needed and checked as soon as it is final, so that the links never wait for that.
    """

    elements: int
    sends: list[Span]
    receives: list[Span]
    additions: int
    """How many of the receives, from the first, are added to the buffer; the rest overwrite it."""
    first: list[Content]
    """What the first send holds."""
    before: list[Content | None]
    """For each receive, what its span holds until then. NaN shows up what never arrived."""
    after: list[Content | None]
    """For each receive, what must be there once it is complete."""


def schedule(
    collective: CollectiveKind, elements: int, place: int, ranks: int, lane: int, lanes: int, salt: int
) -> Schedule:
    """The part of a collective that goes one way round. ``place`` counts in the direction of travel."""
    if collective == "all-to-all":
        return _relay(-(-elements // ranks), place, ranks, lane, salt)
    share = (elements + lanes - 1 - lane) // lanes
    hops = (2 if collective == "all-reduce" else 1) * (ranks - 1)
    owners = [(place - hop) % ranks for hop in range(hops + 1)]
    spans = [(share * owner // ranks, share * (owner + 1) // ranks) for owner in owners]

    def content(hop: int, scale: int, offset: float) -> Content:
        return Content(spans[hop], spans[hop][0] + salt, scale, offset)

    arrivals = range(1, hops + 1)
    before: list[Content | None]
    after: list[Content | None]
    if collective == "all-gather":
        additions = 0
        before = [content(hop, 1, np.nan) for hop in arrivals]
        after = [content(hop, 1, owners[hop] + 1) for hop in arrivals]
    else:
        additions = ranks - 1
        before = [content(hop, 1, place + 1) if hop <= additions else None for hop in arrivals]
        after = [content(hop, ranks, ranks * (ranks + 1) // 2) if hop >= additions else None for hop in arrivals]
    return Schedule(share, spans[:-1], spans[1:], additions, [content(0, 1, place + 1)], before, after)


def _relay(block: int, place: int, ranks: int, lane: int, salt: int) -> Schedule:
    """All-to-all: a rank keeps the first block of what arrives, and passes the rest on."""
    sizes = [block] * ((ranks - 1) // 2) + ([(block + 1 - lane) // 2] if ranks % 2 == 0 else [])

    def content(start: int, source: int, distance: int) -> Content:
        return Content((start, start + sizes[distance - 1]), salt, 1, source % ranks * ranks + distance)

    first = [content(sum(sizes[:index]), place, index + 1) for index in range(len(sizes))]
    end = sum(sizes)
    sends, receives, expected = [(0, end)], [], []
    for index, kept in enumerate(sizes):
        start, end = end, end + sum(sizes[index:])
        receives.append((start, end))
        sends.append((start + kept, end))
        expected.append(content(start, place - index - 1, index + 1))
    return Schedule(end, sends[:-1], receives, 0, first, [e._replace(offset=np.nan) for e in expected], [*expected])


def direct_schedule(elements: int, place: int, ranks: int, shift: int, salt: int) -> Schedule:
    """All-to-all through switches: a block to the rank ``shift`` places ahead, and one from as far behind."""
    block = -(-elements // ranks)
    sent = Content((0, block), salt, 1, place * ranks + shift)
    expected = Content((block, 2 * block), salt, 1, (place - shift) % ranks * ranks + shift)
    return Schedule(2 * block, [sent.span], [expected.span], 0, [sent], [expected._replace(offset=np.nan)], [expected])


def one_way_schedule(elements: int, place: int, salt: int) -> Schedule:
    whole, nothing = Content((0, elements), salt, 1, 1), (0, 0)
    if place == 0:
        return Schedule(elements, [whole.span], [nothing], 0, [whole], [None], [None])
    return Schedule(elements, [nothing], [whole.span], 0, [], [whole._replace(offset=np.nan)], [whole])


class Transfer:
    """Carries out a schedule over two non-blocking sockets, passing data on as it arrives."""

    def __init__(self, plan: Schedule, buffer: Elements, outgoing: socket, incoming: socket) -> None:
        self.outgoing, self.incoming = outgoing, incoming
        self._buffer, self._bytes = buffer, buffer.data.cast("B")
        self._sends = [(4 * start, 4 * stop) for start, stop in plan.sends]
        self._receives = [(4 * start, 4 * stop) for start, stop in plan.receives]
        self._plan, self._additions = plan, plan.additions
        self.wrong = 0
        # Waking for every frame costs more than the data does. Half a chunk still keeps the next link busy.
        self._batch = max(1, min(_SCRATCH_BYTES, (self._receives[0][1] - self._receives[0][0] + 1) // 2))
        self._scratch = np.empty(_SCRATCH_BYTES // 4 + 1 if plan.additions else 0, np.float32)
        self._scratch_bytes = self._scratch.data.cast("B")
        self._odd = 0  # bytes of an incomplete element, at the start of the scratch
        self._sending, self._sent_to = 0, self._sends[0][0]
        self._receiving, self._received_to = 0, self._receives[0][0]
        self._low_water = 0
        for content in filter(None, [*plan.first, plan.before[0]]):
            content.fill(buffer)
        self._expect_more()

    @property
    def receiving(self) -> bool:
        return self._receiving < len(self._receives)

    @property
    def sending(self) -> bool:
        return self._sending < len(self._sends)

    def send(self) -> bool:
        """Send all that is ready. Returns True if the socket filled first."""
        while self._sending < len(self._sends):
            stop = self._sends[self._sending][1]
            ready = stop if self._receiving >= self._sending else self._received_to
            if ready > self._sent_to:
                try:
                    self._sent_to += self.outgoing.send(self._bytes[self._sent_to : ready])
                except BlockingIOError:
                    return True
                if self._sent_to < ready:
                    return True
            if self._sent_to < stop or self._receiving < self._sending:
                break
            self._sending += 1
            self._sent_to = self._sends[self._sending % len(self._sends)][0]
        return False

    def receive(self) -> None:
        start, stop = self._received_to, self._receives[self._receiving][1]
        adding = self._receiving < self._additions
        into = self._scratch_bytes[self._odd : stop - start] if adding else self._bytes[start:stop]
        count = self.incoming.recv_into(into)
        if not count:
            raise ConnectionResetError("the previous rank closed the connection")
        if adding:
            whole, self._odd = divmod(count + self._odd, 4)
            self._buffer[start // 4 : start // 4 + whole] += self._scratch[:whole]
            count = 4 * whole
            self._scratch_bytes[: self._odd] = self._scratch_bytes[count : count + self._odd]
        self._received_to += count
        self._expect_more()

    def _expect_more(self) -> None:
        while self._received_to == self._receives[self._receiving][1]:
            if expected := self._plan.after[self._receiving]:
                self.wrong += expected.count_wrong(self._buffer)
            self._receiving += 1
            if not self.receiving:
                return
            if given := self._plan.before[self._receiving]:
                given.fill(self._buffer)
            self._received_to = self._receives[self._receiving][0]
        low_water = min(self._batch, self._receives[self._receiving][1] - self._received_to - self._odd)
        if low_water != self._low_water:
            self.incoming.setsockopt(SOL_SOCKET, SO_RCVLOWAT, low_water)
            self._low_water = low_water
