"""Probes: small frames from one GPU port to the next, which show when a circuit really carries light."""

import asyncio
import socket
import struct
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache

from hbdlab.emulator.packet.network import devices
from hbdlab.emulator.packet.sandbox.namespaces import inside
from hbdlab.topologies.hbd.khop import KHopRing
from hbdlab.topologies.nodes import GpuPort, gpu_name

_ETHERTYPE = 0x88B5  # set aside by IEEE 802 for local experiments
_BODY = struct.Struct("!IHHI")
"""The sender's node, GPU and side, and the number of the attempt."""
_SOL_PACKET, _PACKET_QDISC_BYPASS = 263, 20
_GIVE_UP_S = 10.0


@cache
def probe_header() -> bytes:
    """Call it before the network is built: importing scapy reads every interface, at 8 ms each."""
    from scapy.layers.l2 import Ether

    return bytes(Ether(src=devices.MAC, dst=devices.MAC, type=_ETHERTYPE))


class Probes:
    """``crossed(near, time)`` is called when a probe from ``near`` first arrives at the port where it should."""

    def __init__(self, ring: KHopRing, crossed: Callable[[GpuPort, float], None]) -> None:
        self._header = probe_header()
        self._crossed, self._loop = crossed, asyncio.get_running_loop()
        self._sockets: dict[tuple[int, int], socket.socket] = {}
        self._awaited: dict[GpuPort, tuple[GpuPort, int]] = {}
        self._attempt = 0
        for node in range(ring.nodes):
            for gpu in {gpu for gpu, _ in ring.port_of}:
                with inside(gpu_name(node, gpu)):
                    end = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(_ETHERTYPE))
                end.setblocking(False)
                # Behind the shaper a probe would wait for the queue, and time that instead.
                end.setsockopt(_SOL_PACKET, _PACKET_QDISC_BYPASS, 1)
                self._sockets[node, gpu] = end
                self._loop.add_reader(end, self._receive, node, gpu)

    def send(self, links: Iterable[tuple[GpuPort, GpuPort]]) -> None:
        """Probe each (near, far) that is not being probed already, again and again until one arrives."""
        self._attempt += 1
        fresh = {near: (far, self._attempt) for near, far in links if near not in self._awaited}
        self._awaited |= fresh
        self._repeat(list(fresh), self._attempt, time.monotonic())

    def forget(self, near: GpuPort) -> None:
        self._awaited.pop(near, None)

    def _repeat(self, senders: list[GpuPort], attempt: int, began: float) -> None:
        for near in senders:
            if (awaited := self._awaited.get(near)) and awaited[1] == attempt:
                frame = (self._header + _BODY.pack(*near, attempt)).ljust(60, b"\0")
                with suppress(OSError):  # the port has no light
                    self._sockets[near[:2]].sendto(frame, (devices.HBD_DEVICES[near.side], _ETHERTYPE))
                self._receive(*awaited[0][:2])  # on kernel circuits it is there already
        senders = [near for near in senders if near in self._awaited and self._awaited[near][1] == attempt]
        if senders and (elapsed := time.monotonic() - began) < _GIVE_UP_S:
            self._loop.call_later(elapsed / 20, self._repeat, senders, attempt, began)

    def _receive(self, node: int, gpu: int) -> None:
        """One frame. The loop calls again if there are more."""
        try:
            frame, (device, *_) = self._sockets[node, gpu].recvfrom(64)
        except OSError:
            return
        if len(frame) < len(self._header) + _BODY.size or device not in devices.HBD_DEVICES:
            return
        *sender, attempt = _BODY.unpack_from(frame, len(self._header))
        near, far = GpuPort(*sender), GpuPort(node, gpu, devices.HBD_DEVICES.index(device))
        if self._awaited.get(near) == (far, attempt):
            del self._awaited[near]
            self._crossed(near, time.monotonic())

    def close(self) -> None:
        self._awaited.clear()
        for end in self._sockets.values():
            self._loop.remove_reader(end)
        # Closing a packet socket waits some milliseconds for the kernel, and many can wait together.
        with ThreadPoolExecutor(64) as pool:
            pool.map(socket.socket.close, self._sockets.values())
