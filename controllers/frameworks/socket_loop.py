"""The socket loop under os-ken: every switch's connection in one thread.

It stands in for os-ken's own, which gives each switch three threads and, in release 5, tells an app of a closed
connection only when the app next sends on it. Handshakes, messages and events are still os-ken's.
"""

import contextlib
import selectors
import socket
import struct
import threading
from collections.abc import Callable, Mapping
from typing import Any

from os_ken.base import app_manager
from os_ken.controller import ofp_event
from os_ken.controller.controller import Datapath
from os_ken.controller.handler import DEAD_DISPATCHER, MAIN_DISPATCHER
from os_ken.controller.ofp_handler import OFPHandler
from os_ken.ofproto import ofproto_parser

from hbdlab.controllers.frameworks.green_threads import waiting

_HEADER = struct.Struct("!BBHI")
_MOST_POLLS = 8
"""A flood of messages must not put off the answer to the first of them for ever."""
_LULL_S = 0.003
"""Closing and logging wait for a lull this long, because the switches may need this core to carry out a repair."""
_MOST_UNCLOSED = 16

Shortcuts = Mapping[int, Callable[[Any, bytes], None]]
"""By type of message, a function that takes the datapath and the bytes, in place of os-ken's parser and events."""


class DirectDatapath(Datapath):
    """A datapath that writes at once, from the thread that sends."""

    def __init__(self, connection: socket.socket, address: tuple[str, int], shortcuts: Shortcuts) -> None:
        self._shortcuts = shortcuts
        self._sending = threading.Lock()
        self._unread = b""
        super().__init__(connection, address)
        connection.setblocking(True)  # With a timeout, every call would poll first.

    def send(self, buf: bytes, close_socket: bool = False) -> bool:
        try:
            with self._sending:
                self.socket.sendall(buf)
        except OSError:
            return False
        if close_socket:
            self._close_write()
        return True

    def receive(self) -> bool:
        """Turn what has arrived into events. False once the connection is of no more use."""
        try:
            arrived = self.socket.recv(1 << 16)
        except OSError:
            return False
        data = self._unread + arrived
        at = 0
        while len(data) - at >= _HEADER.size:
            version, kind, length, xid = _HEADER.unpack_from(data, at)
            if length < _HEADER.size:
                return False
            if len(data) - at < length:
                break
            if kind in self._shortcuts and self.state == MAIN_DISPATCHER:
                self._shortcuts[kind](self, data[at : at + length])
            elif message := ofproto_parser.msg(self, version, kind, length, xid, bytearray(data[at : at + length])):
                self._dispatch(ofp_event.ofp_msg_to_ev(message))
            at += length
        self._unread = data[at:]
        return bool(arrived)

    def _dispatch(self, event: Any) -> None:
        self.ofp_brick.send_event_to_observers(event, self.state)
        for handler in list(self.ofp_brick.get_handlers(event, self.state)):
            handler(event)


def serve(listener: socket.socket) -> None:
    """Accept switches and pass on their messages, for ever."""
    apps = list(app_manager.SERVICE_BRICKS.values())
    own = [app for app in apps if not isinstance(app, OFPHandler)]
    # A handler may wait for another app's reply, so it can run in this thread only if there is no other app.
    inline = own[0] if len(own) == 1 and hasattr(own[0], "run_inline") else None
    shortcuts = inline.run_inline(apps) if inline else {}
    selector = selectors.DefaultSelector()
    selector.register(listener, selectors.EVENT_READ)
    closed: list[socket.socket] = []
    at_rest = True
    while True:
        with waiting():
            ready = selector.select(None if at_rest else _LULL_S)
        at_rest = not ready
        if at_rest or len(closed) > _MOST_UNCLOSED:
            while closed:
                closed.pop().close()
        if at_rest:
            if inline:
                inline.log_new_groups()
            continue
        # Read all that has come before the app plans, so that one plan answers a whole burst.
        for _ in range(_MOST_POLLS):
            for key, _ in ready:
                datapath = key.data
                if key.fileobj is listener:
                    _accept(listener, selector, shortcuts)
                elif not datapath.receive():
                    selector.unregister(datapath.socket)
                    datapath.is_active = False
                    datapath.set_state(DEAD_DISPATCHER)
                    closed.append(datapath.socket)
            ready = selector.select(0)
            if not ready:
                break
        if inline:
            inline.flush()


def _accept(listener: socket.socket, selector: selectors.BaseSelector, shortcuts: Shortcuts) -> None:
    with contextlib.suppress(ConnectionError):
        datapath = DirectDatapath(*listener.accept(), shortcuts)
        selector.register(datapath.socket, selectors.EVENT_READ, datapath)
        datapath.send_msg(datapath.ofproto_parser.OFPHello(datapath))
