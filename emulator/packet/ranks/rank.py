"""One GPU's process. It runs the collectives that it is told to, over TCP, and drops one when told anything else."""

import errno
import os
import pickle
import select
import socket
import struct
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from hbdlab.emulator.packet.network.devices import HBD_DEVICES
from hbdlab.emulator.packet.ranks.transfer import Floats, Transfer, schedule
from hbdlab.emulator.workloads.collectives import Collective
from hbdlab.topologies.dcn.routes import DP_PORT

_PORTS = {"tp": 5001, "dp": DP_PORT}
_LOW_DELAY = 0x10
_FIRST_SOURCE_PORT, _SOURCE_PORTS = 10000, 20000


class Lane(NamedTuple):
    """One way round a ring, as a rank sees it."""

    place: int
    send_device: str
    next_address: str
    receive_device: str
    previous_address: str


class Work(NamedTuple):
    serial: int
    kind: str
    """``tp`` or ``dp``; each has its own connections."""
    epoch: int
    """Connections are kept for as long as this stays the same."""
    collective: Collective
    size: int
    ranks: int
    lanes: tuple[Lane, ...]
    room: int = 0
    """Bytes of memory to have at hand afterwards."""


class Report(NamedTuple):
    serial: int
    state: str
    """``connected``, ``done``, or why the collective broke."""
    began: float = 0.0
    ended: float = 0.0
    wrong: int = 0


class _Superseded(Exception):
    """The job has sent something new."""


def _tcp_socket(device: str) -> socket.socket:
    made = socket.socket(socket.AF_INET, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
    made.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, device.encode())
    made.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    made.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    # Closing discards what is unsent, so an abandoned collective does not hold up the next one.
    made.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    return made


class Rank:
    def __init__(self, control: socket.socket) -> None:
        self._control = control
        self._listeners: dict[tuple[str, str], tuple[int, socket.socket]] = {}
        self._connections: dict[str, list[socket.socket]] = {}
        self._epochs: dict[str, int] = {}
        self._memory = np.empty(0, np.float32)

    def serve(self) -> None:
        # A refusal would leave by the first port whichever the call came in on, be lost, and cost a second.
        for device in HBD_DEVICES:
            self._listener("tp", device)
        self._control.send(pickle.dumps(os.getpid()))
        while message := self._control.recv(4096):
            if (work := pickle.loads(message)) is None:
                continue
            try:
                self._report(self._run(work))
            except (_Superseded, OSError) as error:
                self._disconnect(work.kind)
                if isinstance(error, OSError):
                    self._report(Report(work.serial, error.strerror or str(error)))

    def _report(self, report: Report) -> None:
        self._control.send(pickle.dumps(tuple(report)))

    def _run(self, work: Work) -> Report:
        fresh = self._epochs.get(work.kind) != work.epoch
        if fresh:
            self._connect(work)
        plans = [
            schedule(work.collective, work.size // 4, lane.place, work.ranks, index, len(work.lanes), work.serial)
            for index, lane in enumerate(work.lanes)
        ]
        buffers = list(self._buffers([plan.elements for plan in plans]))
        sockets = self._connections[work.kind]
        transfers = list(map(Transfer, plans, buffers, sockets[: len(plans)], sockets[len(plans) :]))
        began = time.monotonic()
        if fresh:
            self._report(Report(work.serial, "connected", began))
        self._exchange(transfers)
        ended = time.monotonic()
        wrong = sum(transfer.wrong for transfer in transfers)
        if 4 * len(self._memory) < work.room:
            self._memory = np.ones(work.room // 4, np.float32)
        return Report(work.serial, "done", began, ended, wrong)

    def _buffers(self, sizes: list[int]) -> Iterator[Floats]:
        if len(self._memory) < sum(sizes):
            self._memory = np.empty(sum(sizes), np.float32)
        for index, size in enumerate(sizes):
            yield self._memory[sum(sizes[:index]) :][:size]

    def _exchange(self, transfers: list[Transfer]) -> None:
        poller, control = select.poll(), self._control.fileno()
        poller.register(control, select.POLLIN)
        owners = {end.fileno(): transfer for transfer in transfers for end in (transfer.incoming, transfer.outgoing)}
        watched: set[int] = set()

        def watch(end: socket.socket, events: int, wanted: bool) -> None:
            descriptor = end.fileno()
            if wanted and descriptor not in watched:
                poller.register(descriptor, events)
                watched.add(descriptor)
            elif not wanted and descriptor in watched:
                poller.unregister(descriptor)
                watched.remove(descriptor)

        def advance(transfer: Transfer) -> None:
            watch(transfer.outgoing, select.POLLOUT, transfer.send())
            watch(transfer.incoming, select.POLLIN, transfer.receiving)

        for transfer in transfers:
            advance(transfer)
        while watched:
            for descriptor, _ in poller.poll():
                if descriptor == control:
                    raise _Superseded
                transfer = owners[descriptor]
                if descriptor == transfer.incoming.fileno():
                    transfer.receive()
                advance(transfer)

    def _wait(self, end: socket.socket | None, events: int = 0, timeout_ms: float | None = None) -> None:
        poller = select.poll()
        poller.register(self._control, select.POLLIN)
        if end:
            poller.register(end, events)
        if self._control.fileno() in dict(poller.poll(timeout_ms)):
            raise _Superseded

    def _disconnect(self, kind: str) -> None:
        self._epochs.pop(kind, None)
        for end in self._connections.pop(kind, []):
            end.close()

    def _connect(self, work: Work) -> None:
        self._disconnect(work.kind)
        made = self._connections[work.kind] = []
        # The source port tells this epoch's connections from stale ones. ECMP does not hash it.
        source = _FIRST_SOURCE_PORT + work.epoch % _SOURCE_PORTS
        listeners = [self._listener(work.kind, lane.receive_device) for lane in work.lanes]
        for lane in work.lanes:
            self._dial(made, lane, source, _PORTS[work.kind])
        for lane, listener in zip(work.lanes, listeners, strict=True):
            while True:
                self._wait(listener, select.POLLIN)
                with suppress(BlockingIOError, ConnectionAbortedError):
                    accepted, peer = listener.accept()
                    if peer == (lane.previous_address, source):
                        accepted.setblocking(False)
                        accepted.setsockopt(socket.IPPROTO_IP, socket.IP_TOS, _LOW_DELAY)  # it sends only ACKs
                        made.append(accepted)
                        break
                    accepted.close()
        self._epochs[work.kind] = work.epoch

    def _listener(self, kind: str, device: str) -> socket.socket:
        index, known = socket.if_nametoindex(device), self._listeners.get((kind, device))
        if known and known[0] == index:
            return known[1]
        if known:  # the device was made again
            known[1].close()
        listener = _tcp_socket(device)
        listener.bind(("", _PORTS[kind]))
        listener.listen()
        self._listeners[kind, device] = index, listener
        return listener

    def _dial(self, made: list[socket.socket], lane: Lane, source: int, port: int) -> None:
        pause_ms = 1
        while True:
            made.append(outgoing := _tcp_socket(lane.send_device))
            outgoing.bind(("", source))
            if (error := outgoing.connect_ex((lane.next_address, port))) == errno.EINPROGRESS:
                self._wait(outgoing, select.POLLOUT)
                error = outgoing.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
            if not error:
                return
            if error != errno.ECONNREFUSED:
                raise OSError(error, os.strerror(error))
            made.pop().close()  # the next rank is not listening yet
            self._wait(None, timeout_ms=pause_ms)
            pause_ms = min(2 * pause_ms, 50)
