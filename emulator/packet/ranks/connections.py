"""A rank's TCP connections to its neighbours in one communicator, which has a TCP port to itself."""

import errno
import os
import select
import socket
import struct
from collections.abc import Generator, Set
from contextlib import suppress

from hbdlab.emulator.packet.network.devices import HBD_DEVICES
from hbdlab.emulator.packet.ranks.orders import Lane, Order
from hbdlab.emulator.packet.ranks.waits import Waiter, Waiting
from hbdlab.emulator.packet.sandbox.namespaces import inside

_LOW_DELAY = 0x10
_FIRST_SOURCE_PORT, _SOURCE_PORTS = 10000, 20000
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.001, 0.05


def _tcp_socket(device: str) -> socket.socket:
    """In this thread's network namespace."""
    made = socket.socket(socket.AF_INET, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
    made.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, device.encode())
    made.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    made.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    # Closing discards what is unsent, so an abandoned collective does not hold up the next one.
    made.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    return made


class Connections:
    def __init__(self, host: str, port: int) -> None:
        self._host, self._port = host, port
        self._listeners: dict[str, tuple[int, socket.socket]] = {}
        """By device, with the device's index."""
        self.outgoing: list[socket.socket] = []
        self.incoming: list[socket.socket] = []
        """Both have a socket for each lane."""
        self.epoch: int | None = None
        """None unless all are connected."""

    def close(self) -> None:
        for end in (*self.outgoing, *self.incoming):
            end.close()
        self.outgoing, self.incoming, self.epoch = [], [], None

    def listen_on_the_hbd(self) -> None:
        with inside(self._host):
            for _, device in socket.if_nameindex():
                if device in HBD_DEVICES:
                    self._listener(device)

    def stop_listening(self) -> None:
        while self._listeners:
            _, (_, listener) = self._listeners.popitem()
            listener.close()

    def connect(self, order: Order, waiter: Waiter) -> Waiting:
        self.close()
        # The source port tells this epoch's connections from stale ones. ECMP does not hash it.
        source_port = _FIRST_SOURCE_PORT + order.epoch % _SOURCE_PORTS
        with inside(self._host):
            listeners = {device: self._listener(device) for device in {lane.receive_device for lane in order.lanes}}
        for lane in order.lanes:
            yield from self._dial(lane, source_port, waiter)
        callers = [(lane.receive_device, lane.previous_address) for lane in order.lanes]
        accepted: dict[tuple[str, str], socket.socket] = {}
        for device, listener in listeners.items():
            while awaited := {address for on, address in set(callers) - accepted.keys() if on == device}:
                address = yield from self._accept(listener, awaited, source_port, waiter)
                accepted[device, address] = self.incoming[-1]
        self.incoming = [accepted[caller] for caller in callers]  # they call in any order
        self.epoch = order.epoch

    def _listener(self, device: str) -> socket.socket:
        index = socket.if_nametoindex(device)
        if device in self._listeners:
            known_index, known = self._listeners[device]
            if known_index == index:
                return known
            known.close()  # the device was made again
        listener = _tcp_socket(device)
        listener.bind(("", self._port))
        listener.listen(socket.SOMAXCONN)
        self._listeners[device] = index, listener
        return listener

    def _dial(self, lane: Lane, source_port: int, waiter: Waiter) -> Waiting:
        pause_s = _FIRST_PAUSE_S
        while True:
            with inside(self._host):
                end = _tcp_socket(lane.send_device)
            self.outgoing.append(end)
            end.bind(("", source_port))
            error = end.connect_ex((lane.next_address, self._port))
            if error == errno.EINPROGRESS:
                yield from waiter.until_ready(end, select.EPOLLOUT)
                error = end.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
            if not error:
                return
            if error != errno.ECONNREFUSED:
                raise OSError(error, os.strerror(error))
            self.outgoing.pop().close()  # the next rank is not listening yet
            yield from waiter.sleep(pause_s)
            pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)

    def _accept(
        self, listener: socket.socket, addresses: Set[str], source_port: int, waiter: Waiter
    ) -> Generator[None, int, str]:
        """Take the first call from one of these addresses, and say which it was."""
        while True:
            yield from waiter.until_ready(listener, select.EPOLLIN)
            with suppress(BlockingIOError, ConnectionAbortedError):
                end, (address, port) = listener.accept()
                if address in addresses and port == source_port:
                    end.setblocking(False)
                    end.setsockopt(socket.IPPROTO_IP, socket.IP_TOS, _LOW_DELAY)  # it sends only ACKs
                    self.incoming.append(end)
                    return str(address)
                end.close()
