"""What a storage server and its readers agree on, in both engines."""

import heapq
from http import HTTPStatus

HTTP_PORT = 80
FIRST_READER_PORT = 30000
"""A reader's lanes use fixed ports from this one on, so that ECMP gives the same paths in every run."""
RETRY_S = 0.1


def chunk_bytes(server_bps: float) -> int:
    """A server's answers take turns, and each sends this much in its turn: 2 ms at its rate, within limits."""
    return max(8 << 10, min(int(server_bps / 8 * 0.002), 1 << 20))


def response_head(start: int, stop: int, size: int, held_s: float) -> bytes:
    """For bytes ``start`` to ``stop`` of a file. Server-Timing tells the reader how long the request was held."""
    status = HTTPStatus.OK if stop - start == size else HTTPStatus.PARTIAL_CONTENT
    lines = [f"HTTP/1.1 {status.value} {status.phrase}", f"Content-Length: {stop - start}"]
    if status != HTTPStatus.OK:
        lines.append(f"Content-Range: bytes {start}-{stop - 1}/{size}")
    return "\r\n".join([*lines, f"Server-Timing: hold;dur={held_s * 1e3:.3f}", "", ""]).encode()


class Admission:
    """A server holds each request for its latency, in one of its slots. Requests queue for a slot."""

    def __init__(self, latency_s: float, slots: int) -> None:
        self._latency_s, self._slots = latency_s, slots
        self._free_at: list[float] = []

    def hold(self, now: float) -> float:
        """How long a request that arrives now waits for its answer to begin."""
        begins = max(now, heapq.heappop(self._free_at)) if len(self._free_at) == self._slots else now
        heapq.heappush(self._free_at, begins + self._latency_s)
        return begins - now + self._latency_s
