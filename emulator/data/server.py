"""A storage server: HTTP/1.1 with ranges, a latency for each request, and a rate that its answers share.

/samples/00000007.bin       one sample
/shards/shard-000003.tar    a shard, and shard-000003.idx its index
/stripes/shard-000003.tar   this server's object of a striped shard

Every server can make every file. The readers ask each one only for what the layout gives it.
"""

import re
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import TCPServer

from hbdlab.emulator.data.dataset import Dataset, sample_name, shard_name
from hbdlab.emulator.data.protocol import Admission, chunk_bytes, response_head

_File = tuple[int, Callable[[int, int], bytes]]
"""Its size, and a function that gives a range of it."""
_CATCH_UP_S = 0.05
"""An answer that the host woke late may make up this much, so that the server keeps its rate."""


class StorageServer(ThreadingHTTPServer):
    request_queue_size = 4096

    def __init__(self, address: tuple[str, int], dataset: Dataset, number: int) -> None:
        self._dataset, self._number, spec = dataset, number, dataset.spec
        self._admission = Admission(spec.latency_s, spec.slots)
        self._bytes_per_s = spec.server_bps / 8
        self.chunk = chunk_bytes(spec.server_bps)
        self._busy_until = 0.0
        self._lock = threading.Lock()
        super().__init__(address, _Handler)

    def server_bind(self) -> None:
        TCPServer.server_bind(self)  # HTTPServer would look its own name up in the DNS

    def hold(self, now: float) -> float:
        with self._lock:
            return self._admission.hold(now)

    def turn(self, size: int, after: float) -> float:
        """When a chunk may leave: once the server's rate has had time for it, and for those before it.

        The port's shaper has the same rate, but its token bucket would let a small file through in no time at all.
        """
        with self._lock:
            begins = max(self._busy_until, after, time.monotonic() - _CATCH_UP_S)
            self._busy_until = begins + size / self._bytes_per_s
            return self._busy_until

    def find(self, path: str) -> _File | None:
        dataset = self._dataset
        if not (match := re.fullmatch(r"/\w+/(?:shard-)?([0-9]{6,8})\.\w+", path)):
            return None
        number = int(match[1])
        if path == f"/samples/{sample_name(number)}" and number < dataset.spec.samples:
            return _whole(dataset.stored(number))
        if number >= dataset.shards:
            return None
        name, column = shard_name(number), (self._number - number) % dataset.spec.servers
        if path == f"/shards/{name}":
            return dataset.shard_size(number), partial(dataset.shard_bytes, number)
        if path == f"/shards/{name.replace('.tar', '.idx')}":
            return _whole(dataset.index(number))
        if path == f"/stripes/{name}" and column < dataset.stripes.width:
            size = dataset.stripes.held(column, dataset.shard_size(number))
            return size, partial(dataset.object_bytes, number, column)
        return None


def _whole(content: bytes) -> _File:
    return len(content), lambda start, stop: content[start:stop]


def _wanted(header: str, size: int) -> tuple[int, int]:
    """The one range that a Range header asks for. HTTP lets a server answer any other header with the whole file."""
    if match := re.fullmatch(r"bytes=([0-9]{1,18})-([0-9]{0,18})", header):
        return int(match[1]), min(size, int(match[2] or size) + 1)
    return 0, size


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: StorageServer

    def handle(self) -> None:
        # Little waits in the socket, so an answer that the network holds up leaves the server's rate to the others.
        self.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, self.server.chunk)
        with suppress(OSError):  # the reader has gone
            super().handle()

    def do_GET(self) -> None:
        now = time.monotonic()
        if not (found := self.server.find(self.path)):
            self.send_error(HTTPStatus.NOT_FOUND)
            return
        size, read = found
        start, stop = _wanted(self.headers.get("Range", ""), size)
        if start >= stop and size:
            self.send_error(HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE)
            return
        held_s = self.server.hold(now)
        head, due = response_head(start, stop, size, held_s), now + held_s
        _sleep_until(due)
        for offset in range(start, max(stop, 1), self.server.chunk):
            chunk, head = head + read(offset, min(stop, offset + self.server.chunk)), b""
            _sleep_until(due := self.server.turn(len(chunk), due))
            self.wfile.write(chunk)

    def log_message(self, format: str, *args: object) -> None:
        """The readers count the requests."""


def _sleep_until(moment: float) -> None:
    time.sleep(max(0.0, moment - time.monotonic()))
