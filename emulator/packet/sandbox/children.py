"""Processes forked from the lab, and the sockets that carry small Python values to and from them."""

import asyncio
import os
import pickle
import signal
import socket
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from hbdlab.emulator.packet.sandbox.syscalls import name_process

LARGEST_MESSAGE = 1 << 16


def socket_pair() -> tuple[socket.socket, socket.socket]:
    return socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)


def fork(name: str, serve: Callable[[socket.socket], object], end: socket.socket) -> int:
    """Run ``serve(end)`` in a new process that holds no other descriptor of ours. Call it before any thread starts."""
    if pid := os.fork():
        end.close()
        return pid
    status = 1
    try:
        name_process(name)
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        os.closerange(3, end.fileno())
        os.closerange(end.fileno() + 1, os.sysconf("SC_OPEN_MAX"))
        with suppress(ConnectionError):  # the lab has gone
            serve(end)
        status = 0
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(status)


def spawn(name: str, serve: Callable[[socket.socket], object]) -> socket.socket:
    """``fork``, with a new socket pair. Returns our end."""
    ours, theirs = socket_pair()
    fork(name, serve, theirs)
    return ours


class Channel:
    """One end of a socket pair, read by the running loop. ``lost`` is called if the other end goes."""

    def __init__(self, end: socket.socket, receive: Callable[[Any], object], lost: Callable[[], object]) -> None:
        self._end, self._receive, self._lost = end, receive, lost
        self._loop = asyncio.get_running_loop()
        self._loop.add_reader(end, self.drain)

    def send(self, message: object) -> None:
        if self._end.fileno() >= 0:
            with suppress(ConnectionError):  # the reader reports it
                self._end.send(pickle.dumps(message))

    def drain(self) -> None:
        while self._end.fileno() >= 0:
            try:
                data = self._end.recv(LARGEST_MESSAGE, socket.MSG_DONTWAIT)
            except BlockingIOError:
                return
            except ConnectionError:
                data = b""
            if data:
                self._receive(pickle.loads(data))
            else:
                self.close()
                self._lost()

    def close(self) -> None:
        if self._end.fileno() >= 0:
            self._loop.remove_reader(self._end)
            self._end.close()
