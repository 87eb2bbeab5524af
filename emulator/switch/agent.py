"""Every node's switch in one asyncio loop, each with its own TCP connection to the controller.

Nothing here is thread-safe: call it from the loop that ran ``start``.
"""

from __future__ import annotations

import asyncio
import socket
import time
from collections import deque
from collections.abc import Iterable, Mapping
from contextlib import suppress
from math import inf
from pathlib import Path
from typing import Protocol, cast

from hbdlab.emulator.switch.crossbar import Crossbar
from hbdlab.emulator.switch.decode import describe
from hbdlab.emulator.switch.flowmod import rehearse
from hbdlab.emulator.switch.session import Note, OpenFlowSession
from hbdlab.emulator.switch.switch import Switch
from hbdlab.emulator.switch.wire import port_status
from hbdlab.topologies.hbd.khop import KHopRing

_RETRY_S = 0.01
_REJECTED_RETRY_S = 1.0
# A listen queue that overflows costs a second, and eventlet's holds 50.
_DIALS_AT_ONCE = 32
_HELLO_WAIT_S = 0.5

_PortChanges = list[tuple[int, bool]]


class Observer(Protocol):
    def circuits(self, node: int, circuits: Mapping[int, int], received: float) -> None:
        """A node's circuits changed, and the crossbar is set. The mapping is never changed afterwards.

        ``received`` is ``time.monotonic()`` when the batch's first flow-mod was read, an entry expired or power failed.
        """

    def message(self, node: int, type: str, detail: str) -> None:
        """Something for the log, as in ``events.OpenFlowMessage``."""


class _Connection(asyncio.BufferedProtocol):
    """Buffered, because asyncio otherwise allocates 256 KiB for each read, which costs more than the parsing."""

    def __init__(self, node: _SwitchHost, *, to_controller: bool) -> None:
        self._node, self._to_controller = node, to_controller
        self._loop = asyncio.get_running_loop()
        self.answered = asyncio.Event()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        node = self._node
        self._transport = cast(asyncio.Transport, transport)  # asyncio has set TCP_NODELAY on it
        self.session = OpenFlowSession(node.switch, self._transport.write)
        node.connections.append(self)
        if not self._to_controller:
            if not node.powered:
                self.drop()
        # Dialling a free port of the ephemeral range can connect a socket to itself.
        elif node.wants_controller and transport.get_extra_info("sockname") != transport.get_extra_info("peername"):
            node.controller = self
        else:
            self.drop()

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._node.buffer

    def buffer_updated(self, nbytes: int) -> None:
        now = time.monotonic()
        node, session = self._node, self.session
        switch = node.switch
        had_greeted = session.greeted
        before = switch.circuits
        notes = session.act(node.buffer[:nbytes].tobytes(), now)
        if switch.circuits is before or session.over:
            session.flush()
        if session.greeted and not had_greeted:
            self.answered.set()
            self._log("connected", "OpenFlow 1.3")
        if session.over:
            if self._to_controller:
                node.retry_at = now + _REJECTED_RETRY_S
            self._transport.close()
        if switch.table.next_expiry < node.wakes_at:
            node.await_expiry()
        if switch.circuits is not before:  # late, because the observer may cut this very connection
            node.observer.circuits(switch.node, switch.circuits, now)
        if notes:
            self._loop.call_later(0, self._reply_and_log, notes)  # after the switches whose data comes meanwhile

    def pause_writing(self) -> None:
        """A peer that asks without reading must not fill our memory with answers."""
        self._transport.pause_reading()

    def resume_writing(self) -> None:
        self._transport.resume_reading()

    def connection_lost(self, exc: Exception | None) -> None:
        self._forget("the connection closed")

    def drop(self, why: str = "") -> None:
        with suppress(OSError):  # the transport closes its socket only on the loop's next turn
            self._transport.get_extra_info("socket").shutdown(socket.SHUT_RDWR)
        self._transport.abort()
        self._forget(why)

    def _forget(self, why: str) -> None:
        node = self._node
        self.session.close()
        self.answered.set()
        if self in node.connections:
            node.connections.remove(self)
        if node.controller is self:
            node.controller = None
            node.redial.set()
            if self.session.greeted and why:
                self._log("disconnected", why)

    def _log(self, kind: str, detail: str) -> None:
        if self._to_controller or kind == "flow-mod":
            self._node.observer.message(self._node.switch.node, kind, detail)

    def _reply_and_log(self, notes: list[Note]) -> None:
        if not self.session.over:
            self.session.flush()
        for data, reason in notes:
            if described := describe(data):
                kind, detail = described
                if kind == "error":
                    detail = f"{detail}: {reason}" if reason else f"the controller sent {detail}"
                self._log(kind, detail)


class _SwitchHost:
    """What surrounds one switch: its power, its connections and its timers."""

    def __init__(self, switch: Switch, observer: Observer, redial: asyncio.Event, buffer: memoryview) -> None:
        self.switch, self.observer, self.redial, self.buffer = switch, observer, redial, buffer
        self.powered = self.reachable = True
        self.controller: _Connection | None = None
        self.connections: list[_Connection] = []
        self.retry_at = 0.0
        self.wakes_at = inf
        self._expiry: asyncio.TimerHandle | None = None
        self.lag_s = 0.0
        self.unnoticed: deque[tuple[float, _PortChanges]] = deque()
        """The changes of light that a lagging switch has yet to see, each batch with the time when it will."""
        self.last_reported: _PortChanges = []
        # Packed beforehand, because these are the first thing on the path from a fault to its repair.
        self.statuses = {(port, up): port_status(switch.node, port, up) for port in switch.up for up in (False, True)}

    @property
    def wants_controller(self) -> bool:
        return self.powered and self.reachable and self.controller is None

    def await_expiry(self) -> None:
        """Wake when the next entry's time is up, and not before."""
        if self._expiry:
            self._expiry.cancel()
        self.wakes_at = self.switch.table.next_expiry
        if self.wakes_at < inf:
            self._expiry = asyncio.get_running_loop().call_later(self.wakes_at - time.monotonic(), self._expire)

    def _expire(self) -> None:
        now = time.monotonic()
        switch = self.switch
        before = switch.circuits
        if self.powered:
            switch.expire(now)
            self.await_expiry()
        else:
            self.wakes_at = inf
        if switch.circuits is not before:
            self.observer.circuits(switch.node, switch.circuits, now)

    def notice(self, changes: _PortChanges) -> _PortChanges:
        """Take in changes of light, and return those that the controller was told of."""
        news = []
        for port, up in changes:
            if self.switch.up[port] != up:
                self.switch.up[port] = up
                news.append((port, up))
        if not news:
            return []
        self.last_reported = news
        return self.report(news)

    def report(self, changes: _PortChanges) -> _PortChanges:
        statuses = b"".join([self.statuses[change] for change in changes])
        told = [connection for connection in self.connections if connection.session.report_ports(statuses)]
        return changes if self.controller in told else []

    def log_ports(self, changes: _PortChanges) -> None:
        for port, up in changes:
            self.observer.message(self.switch.node, "port-status", f"port {port} {'up' if up else 'down'}")


class Agent:
    """All switches start powered and dark, with light on every port, and dial ``port`` on the loopback address."""

    def __init__(self, ring: KHopRing, crossbar: Crossbar, port: int, observer: Observer) -> None:
        self._port = port
        self._redial = asyncio.Event()
        buffer = memoryview(bytearray(1 << 16))
        self._nodes = [
            _SwitchHost(Switch(ring, node, crossbar), observer, self._redial, buffer) for node in range(ring.nodes)
        ]
        self._servers: list[asyncio.Server] = []
        self._dialler: asyncio.Task[None] | None = None

    async def start(self) -> None:
        """Returns at once. The switches connect as soon as the controller listens, and again whenever it returns."""
        for node in self._nodes:
            node.switch.reset(time.monotonic())
        rehearse({port for node in self._nodes for port in node.switch.up})
        self._redial.set()
        self._dialler = asyncio.create_task(self._keep_connected())

    async def close(self) -> None:
        for server in self._servers:
            server.close()
        for node in self._nodes:
            node.powered = False
            node.unnoticed.clear()
            for connection in list(node.connections):
                connection.drop()
        if self._dialler:
            self._dialler.cancel()
            await asyncio.wait([self._dialler])
        await asyncio.sleep(0)  # transports close their sockets on the loop's next turn

    async def listen(self, node: int, path_or_port: str | Path | int) -> int | None:
        """Let ``ovs-ofctl`` reach a switch by a Unix socket, or by a loopback port (0 for any), which is returned."""
        loop = asyncio.get_running_loop()

        def accept() -> _Connection:
            return _Connection(self._nodes[node], to_controller=False)

        if isinstance(path_or_port, int):
            self._servers.append(await loop.create_server(accept, "127.0.0.1", path_or_port))
            return int(self._servers[-1].sockets[0].getsockname()[1])
        self._servers.append(await loop.create_unix_server(accept, path_or_port))
        return None

    @property
    def unconnected(self) -> list[int]:
        """The nodes that could talk to the controller and do not yet."""
        return [
            node.switch.node
            for node in self._nodes
            if node.powered and node.reachable and not (node.controller and node.controller.session.greeted)
        ]

    @property
    def lagging(self) -> bool:
        """Whether some change of light has yet to be reported."""
        return any(node.unnoticed for node in self._nodes)

    @property
    def unanswered(self) -> bool:
        """Whether the controller still owes a reply to ``ping``."""
        return any(node.controller.session.awaits_echo for node in self._nodes if node.controller)

    def ping(self) -> None:
        """Send an echo request from every connected switch."""
        for node in self._nodes:
            if node.controller and node.controller.session.greeted:
                node.controller.session.ping()

    def set_ports(self, changes: Iterable[tuple[int, int, bool]]) -> None:
        """Light came or went at each (node, port, up). A port that is already so is not reported."""
        batches: dict[_SwitchHost, _PortChanges] = {}
        for number, port, up in changes:
            batches.setdefault(self._nodes[number], []).append((port, up))
        told = []
        for node, batch in batches.items():
            if node.powered and (node.lag_s or node.unnoticed):
                node.unnoticed.append((time.monotonic() + node.lag_s, batch))
                if len(node.unnoticed) == 1:
                    self._catch_up(node)
            else:
                told.append((node, node.notice(batch)))
        for node, batch in told:
            node.log_ports(batch)

    def silence(self, node: int) -> None:
        """The part of a loss of power that the controller sees. The circuits stay until ``power`` is called."""
        state = self._nodes[node]
        state.powered = False
        for connection in list(state.connections):
            connection.drop("the node lost power")

    def power(self, node: int, on: bool) -> None:
        """Without power a switch loses its flows, its circuits and its connections. Its light is for ``set_ports``."""
        state, now = self._nodes[node], time.monotonic()
        if on and state.powered:
            return
        self.silence(node)
        state.powered = on
        was_lit = bool(state.switch.circuits)
        while state.unnoticed:
            state.notice(state.unnoticed.popleft()[1])
        state.last_reported = []
        state.switch.reset(now)
        self._redial.set()
        if was_lit:
            state.observer.circuits(node, state.switch.circuits, now)

    def channel(self, node: int, on: bool) -> None:
        """Without its control channel a switch keeps its circuits."""
        state = self._nodes[node]
        state.reachable = on
        if not on and state.controller:
            state.controller.drop("the control channel is lost")
        self._redial.set()

    def lag(self, node: int, seconds: float) -> None:
        """From now on the switch notices changes of light this late, still in their order."""
        self._nodes[node].lag_s = seconds

    def duplicate(self, node: int) -> None:
        """Send the switch's latest port reports again."""
        state = self._nodes[node]
        state.log_ports(state.report(state.last_reported))

    def _catch_up(self, node: _SwitchHost) -> None:
        while node.unnoticed and node.unnoticed[0][0] <= time.monotonic():
            node.log_ports(node.notice(node.unnoticed.popleft()[1]))
        if node.unnoticed:
            asyncio.get_running_loop().call_later(node.unnoticed[0][0] - time.monotonic(), self._catch_up, node)

    async def _keep_connected(self) -> None:
        while await self._redial.wait():
            waiting = [node for node in self._nodes if node.wants_controller]
            if not waiting:
                self._redial.clear()
                continue
            due = [node for node in waiting if node.retry_at <= time.monotonic()]
            # One switch dials for all, so a controller that is still starting costs next to nothing.
            if due and await self._dial(due[0]):
                for first in range(1, len(due), _DIALS_AT_ONCE):
                    await asyncio.gather(*map(self._dial, due[first : first + _DIALS_AT_ONCE]))
            if any(node.wants_controller for node in waiting):
                await asyncio.sleep(_RETRY_S)

    async def _dial(self, node: _SwitchHost) -> bool:
        connection = _Connection(node, to_controller=True)
        try:
            await asyncio.get_running_loop().create_connection(lambda: connection, "127.0.0.1", self._port)
        except OSError:
            return False
        with suppress(TimeoutError):
            async with asyncio.timeout(_HELLO_WAIT_S):
                await connection.answered.wait()
        return True
