"""Packet captures of chosen links and of the OpenFlow channel, written by a process of their own."""

import asyncio
import pickle
import selectors
import socket
import struct
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

from hbdlab.emulator.packet.network.capture_points import Devices
from hbdlab.emulator.packet.sandbox.children import Channel, spawn
from hbdlab.emulator.packet.sandbox.namespaces import inside

LIMIT_BYTES = 64 << 20
_LINK_SNAP_BYTES, _WHOLE_BYTES = 128, 1 << 16
_ETH_P_ALL, _SO_TIMESTAMP, _SO_RCVBUFFORCE = 3, 29, 33
_SOL_PACKET, _PACKET_STATISTICS = 263, 6
_TIMEVAL = struct.Struct("ll")


class Capture:
    """The capturing process, seen from the lab. Make it before any thread starts."""

    def __init__(self, points: Mapping[str, Devices], folder: Path, warn: Callable[[str], None]) -> None:
        self._socket = spawn("hbd-capture", partial(_serve_captures, points, folder))
        self._warn = warn

    async def start(self) -> None:
        """Returns when it listens."""
        listening = asyncio.Event()

        def hear(warning: str | None) -> None:
            listening.set()
            if warning:
                self._warn(warning)

        lost = partial(hear, "the capture's process ended, so its files stop early")
        Channel(self._socket, hear, lost).send("start")
        await listening.wait()

    def stop(self) -> None:
        with suppress(OSError):
            self._socket.send(b"1")
            while warning := self._socket.recv(4096):
                self._warn(pickle.loads(warning))


def _serve_captures(points: Mapping[str, Devices], folder: Path, lab: socket.socket) -> None:
    """Starts at the lab's first word and ends at its second. Sends None when it listens, and then any warnings."""
    from scapy.utils import RawPcapWriter

    lab.recv(1)
    selector = selectors.DefaultSelector()
    writers, names, room = {}, {}, dict.fromkeys(points, LIMIT_BYTES)
    for name, listened in points.items():
        snap = _WHOLE_BYTES if name == "openflow" else _LINK_SNAP_BYTES
        writers[name] = RawPcapWriter(str(folder / f"{name}.pcap"), linktype=1, sync=True, snaplen=snap)
        writers[name].write_header(None)
        for network, device in listened:
            names[end := _listen(network, device)] = name
            selector.register(end, selectors.EVENT_READ, (end, name, snap))
    selector.register(lab, selectors.EVENT_READ)
    lab.send(pickle.dumps(None))
    while True:
        ready = [key for key, _ in selector.select()]
        for key in ready:
            if key.fileobj is lab:
                continue
            end, name, snap = key.data
            for frame, length, seconds, microseconds in _frames(end, snap):
                if room[name] <= 0:
                    continue
                try:
                    writers[name].write_packet(frame, sec=seconds, usec=microseconds, wirelen=length)
                    room[name] -= len(frame) + 16
                    cause = f"its limit of {LIMIT_BYTES >> 20} MiB"
                except OSError as error:
                    room[name], cause = 0, f"an error: {error.strerror}"
                if room[name] <= 0:
                    lab.send(pickle.dumps(f"{name}.pcap stops early, at {cause}"))
        if any(key.fileobj is lab for key in ready):
            for end, name in names.items():
                if lost := struct.unpack("II", end.getsockopt(_SOL_PACKET, _PACKET_STATISTICS, 8))[1]:
                    lab.send(pickle.dumps(f"{name}.pcap lacks {lost:,} packets that came too fast; raise slowdown"))
            return


def _listen(network: str | None, device: str) -> socket.socket:
    with inside(network):
        end = socket.socket(socket.AF_PACKET, socket.SOCK_RAW | socket.SOCK_NONBLOCK, 0)
    end.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 8 << 20)
    with suppress(PermissionError):  # only the machine's own root may pass rmem_max
        end.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, 8 << 20)
    end.setsockopt(socket.SOL_SOCKET, _SO_TIMESTAMP, 1)
    end.bind((device, _ETH_P_ALL))
    return end


def _frames(end: socket.socket, snap: int) -> Iterable[tuple[bytes, int, int, int]]:
    """What is waiting: each frame's start, its whole length and the kernel's time for it."""
    buffer = bytearray(snap)
    with suppress(OSError):  # nothing more, or the link went down
        while True:
            length, notes, _, (device, _, direction, *_) = end.recvmsg_into([buffer], 64, socket.MSG_TRUNC)
            if device != "lo" or direction != socket.PACKET_OUTGOING:  # loopback shows each frame twice
                seconds, microseconds = _TIMEVAL.unpack(notes[0][2])
                yield bytes(buffer[:length]), length, seconds, microseconds
