"""A schedule, carried out over two non-blocking sockets.

Each piece that arrives is added to, checked and passed on at once, while it is in the processor's cache. So all the
ranks of a process share one piece of memory, and a rank holds only what its socket would not yet take.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from socket import SO_RCVLOWAT, SOL_SOCKET, socket

import numpy as np

from hbdlab.emulator.packet.ranks.schedules import PERIOD, PIECE_BYTES, Arrival, Content, Schedule, pattern_of

_LARGEST_BATCH = 128 << 10
_INPUTS = pattern_of(1)
_PIECE = np.empty(PIECE_BYTES // 4, np.float32)
_PIECE_AS_BYTES = _PIECE.data.cast("B")


def _pieces(contents: Iterable[Content]) -> Iterator[memoryview]:
    inputs = memoryview(_INPUTS.raw)
    for elements, phase in contents:
        for done in range(0, 4 * elements, PIECE_BYTES):
            start = (4 * phase + done) % (4 * PERIOD)
            yield inputs[start : start + min(PIECE_BYTES, 4 * elements - done)]


class Transfer:
    def __init__(self, schedule: Schedule, outgoing: socket, incoming: socket) -> None:
        self.outgoing, self.incoming = outgoing, incoming
        self.wrong = 0
        self._expected = pattern_of(schedule.summed_ranks)
        self._own_pieces = _pieces(schedule.first)
        self._waiting: deque[memoryview] = deque()
        """What is to be passed on, behind the rank's own pieces."""
        self.unsent = next(self._own_pieces, None)
        """What goes into the socket next. None when all that is ready has gone."""
        self._arrivals = (arrival for arrival in schedule.arrivals if arrival.elements)
        self.arriving: Arrival | None = next(self._arrivals, None)
        self._arrived = 0
        """In elements."""
        self._odd = b""
        """The first bytes of an element whose last have yet to come."""
        self._low_water = 0
        if self.arriving:
            # Waking for every frame costs more than the data does. Half a chunk still keeps the next link busy.
            self._batch = min(_LARGEST_BATCH, 2 * self.arriving.elements)
            self._wake_after(4 * self.arriving.elements)

    def send(self) -> None:
        """Until nothing is ready, or the socket is full."""
        while self.unsent:
            self.unsent = self._rest_of(self.unsent)
            if self.unsent:
                return
            self.unsent = next(self._own_pieces, None) or (self._waiting.popleft() if self._waiting else None)

    def receive(self) -> None:
        """One piece."""
        arrival, odd = self.arriving, len(self._odd)
        assert arrival
        if odd:
            _PIECE_AS_BYTES[:odd] = self._odd
        count = self.incoming.recv_into(_PIECE_AS_BYTES[odd : 4 * (arrival.elements - self._arrived)])
        if not count:
            raise ConnectionResetError("the previous rank closed the connection")
        elements, odd = divmod(count + odd, 4)
        self._odd = bytes(_PIECE_AS_BYTES[4 * elements : 4 * elements + odd]) if odd else b""
        if elements:
            self._handle(arrival, elements)
        self._arrived += elements
        if self._arrived == arrival.elements:
            self.arriving, self._arrived = next(self._arrivals, None), 0
        if self.arriving:
            self._wake_after(4 * (self.arriving.elements - self._arrived) - odd)

    def _handle(self, arrival: Arrival, elements: int) -> None:
        piece = _PIECE_AS_BYTES[: 4 * elements]
        if arrival.own_phase is not None:
            start, values = (arrival.own_phase + self._arrived) % PERIOD, _PIECE[:elements]
            np.add(values, _INPUTS.values[start : start + elements], values)
        if arrival.expected_phase is not None:
            start = (arrival.expected_phase + self._arrived) % PERIOD
            if not self._expected.raw.startswith(piece, 4 * start):  # a memcmp, which is several times numpy's speed
                expected = self._expected.values[start : start + elements]
                self.wrong += int(np.count_nonzero(_PIECE[:elements] != expected))
        if not arrival.passed_on:
            return
        if self.unsent:
            self._waiting.append(memoryview(bytes(piece)))
        elif rest := self._rest_of(piece):
            self.unsent = memoryview(bytes(rest))

    def _rest_of(self, piece: memoryview) -> memoryview:
        """Send what the socket takes."""
        try:
            return piece[self.outgoing.send(piece) :]
        except BlockingIOError:
            return piece

    def _wake_after(self, missing_bytes: int) -> None:
        low_water = min(self._batch, missing_bytes)
        if low_water != self._low_water:
            self.incoming.setsockopt(SOL_SOCKET, SO_RCVLOWAT, low_water)
            self._low_water = low_water
