"""The path of one real packet: it is sent, and every interface of the lab is watched for it."""

import ctypes
import os
import select
import socket
import struct
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple

from hbdlab.emulator.packet.sandbox.namespaces import inside

_EVERY_PROTOCOL, _SO_ATTACH_FILTER = 0x0003, 26
_TTL_AT, _PAYLOAD_AT = 22, 42
_closers = ThreadPoolExecutor(32)
"""Closing a packet socket waits some milliseconds for the kernel."""


class Hop(NamedTuple):
    node: str
    arrived: str | None
    """The interface, or a switch's port number. None at the source."""
    left: str | None
    """None where the packet ended, delivered or lost."""


class _Sighting(NamedTuple):
    ttl: int
    network: str | None
    device: str
    leaving: bool


def trace_packet(
    networks: Iterable[str], source: str, target: str, address: str, port: int, wait_s: float
) -> list[Hop]:
    """Send a UDP datagram. It was delivered if the last hop is ``target``."""
    token = os.urandom(4)
    taps = {network: _tap(network, token) for network in (None, *networks)}
    try:
        with inside(source), socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
            try:
                sender.sendto(token, (address, port))
            except OSError:  # no route
                return [Hop(source, None, None)]
        arrival = select.poll()
        arrival.register(taps[target], select.POLLIN)
        if arrival.poll(wait_s * 1e3):
            time.sleep(0.001)
        return _hops([seen for network, tap in taps.items() for seen in _sightings(network, tap)]) or [
            Hop(source, None, None)
        ]
    finally:
        for tap in taps.values():
            _closers.submit(tap.close)


def _tap(network: str | None, token: bytes) -> socket.socket:
    """Filtered in the kernel, or other traffic would fill the socket first."""
    # Classic BPF: load the payload's first word; if it is the token keep the headers, else nothing.
    steps = (0x20, 0, 0, _PAYLOAD_AT), (0x15, 0, 1, int.from_bytes(token)), (0x06, 0, 0, _PAYLOAD_AT), (0x06, 0, 0, 0)
    program = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    with inside(network):
        tap = socket.socket(socket.AF_PACKET, socket.SOCK_RAW | socket.SOCK_NONBLOCK, socket.htons(_EVERY_PROTOCOL))
    tap.setsockopt(socket.SOL_SOCKET, _SO_ATTACH_FILTER, struct.pack("HP", len(steps), ctypes.addressof(program)))
    with suppress(BlockingIOError):
        while True:  # what came before the filter
            tap.recv(1)
    return tap


def _sightings(network: str | None, tap: socket.socket) -> list[_Sighting]:
    seen = []
    with suppress(BlockingIOError):
        while True:
            frame, (device, _, direction, *_) = tap.recvfrom(_PAYLOAD_AT)
            seen.append(_Sighting(frame[_TTL_AT], network, device, direction == socket.PACKET_OUTGOING))
    return seen


def _hops(sightings: list[_Sighting]) -> list[Hop]:
    """With one TTL a packet leaves a host or router, crosses optical switches, and reaches the next.

    The switches share a namespace, so their one socket has them in order.
    """
    hops: list[Hop] = []
    for seen in sorted(sightings, key=lambda seen: (-seen.ttl, 1 if seen.network is None else 2 * (not seen.leaving))):
        node, device = (seen.network, seen.device) if seen.network else seen.device.partition("-p")[::2]
        if not seen.leaving:
            hops.append(Hop(node, device, None))
        else:
            hops[-1:] = [Hop(node, hops[-1].arrived if hops else None, device)]
    return hops
