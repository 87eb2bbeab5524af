"""The control channel of each Open vSwitch bridge, relayed so that it can be logged, timed, delayed and broken.

It has the agent's controls. After each batch of flow-mods it asks the bridge for its flows, so the circuits that it
reports are the bridge's own.
"""

import asyncio
import struct
import time
from collections.abc import AsyncIterator
from contextlib import closing, suppress

from hbdlab.emulator.packet.network.devices import switch_socket
from hbdlab.emulator.switch.agent import Observer
from hbdlab.emulator.switch.decode import describe, flow_stats_request, more_follows, read_circuits
from hbdlab.emulator.switch.table import EVERYTHING
from hbdlab.emulator.switch.wire import ANY, Type, message, split_messages
from hbdlab.topologies.hbd.khop import KHopRing

_OWN_XID = 0xFEEDFACE
_READ_FLOWS = flow_stats_request(_OWN_XID)
# A bridge sends port-status on its management socket only once the miss length there is above zero.
_SUBSCRIBE = message(Type.SET_CONFIG, _OWN_XID, struct.pack("!HH", 0, 128))
_DELETE_ALL = message(
    Type.FLOW_MOD, _OWN_XID, struct.pack("!16xBB6xIII4x", 0xFF, 3, ANY, ANY, ANY) + EVERYTHING.encode()
)
_RETRY_S = 0.05


async def _batches(reader: asyncio.StreamReader) -> AsyncIterator[list[bytes]]:
    rest = b""
    with suppress(ConnectionError):
        while data := await reader.read(1 << 16):
            messages, rest = split_messages(rest + data)
            yield messages


class _Bridge:
    def __init__(self, ring: KHopRing, node: int, port: int, observer: Observer) -> None:
        self._node, self._ports, self._port, self._observer = node, ring.ports(node), port, observer
        self.powered = self.reachable = True
        self.lag_s = 0.0
        self.relay: asyncio.Task[None] | None = None
        self._wipe = self._may_expire = False
        self._controller: asyncio.StreamWriter | None = None
        self._circuits: dict[int, int] = {}
        self._asked: list[float] = []
        self._replies: list[bytes] = []
        self._latest: list[bytes] = []
        self._late: list[list[bytes]] = []

    def restart(self) -> None:
        """Drop the channel, and open another if the switch may have one."""
        self._wipe |= not self.powered
        if self.relay:
            self.relay.cancel()
        self.relay = asyncio.create_task(self._keep_connected())

    async def read_back(self, first: bytes = b"") -> None:
        """Ask on a connection of our own, after sending ``first``."""
        reader, writer = await asyncio.open_unix_connection(switch_socket(self._node))
        with closing(writer):
            asked, replies = time.monotonic(), []
            writer.write(message(Type.HELLO, 0) + first + _READ_FLOWS)
            async for batch in _batches(reader):
                replies += [data for data in batch if data[1] == Type.MULTIPART_REPLY]
                if replies and not more_follows(replies[-1]):
                    self._report(replies, asked)
                    return

    def _report(self, replies: list[bytes], received: float) -> None:
        if (circuits := read_circuits(replies, self._ports)) != self._circuits:
            self._circuits = circuits
            self._observer.circuits(self._node, circuits, received)

    async def _keep_connected(self) -> None:
        while True:
            with suppress(OSError):  # the controller is not listening; the lab watches the daemons itself
                if self._wipe or self._asked:
                    await self.read_back(_DELETE_ALL if self._wipe else b"")
                    self._wipe, self._asked, self._replies = False, [], []
                if not (self.powered and self.reachable):
                    return
                await self._connect()
            await asyncio.sleep(_RETRY_S)

    async def _connect(self) -> None:
        from_controller, controller = await asyncio.open_connection("127.0.0.1", self._port)
        with closing(controller):
            from_bridge, bridge = await asyncio.open_unix_connection(switch_socket(self._node))
            self._controller = controller
            self._observer.message(self._node, "connected", "OpenFlow 1.3")
            ways = [
                asyncio.create_task(self._downwards(from_controller, bridge)),
                asyncio.create_task(self._upwards(from_bridge, controller)),
                asyncio.create_task(self._notice_expiry(bridge)),
            ]
            try:
                await asyncio.wait(ways, return_when=asyncio.FIRST_COMPLETED)
            finally:
                for way in ways:
                    way.cancel()
                bridge.close()
                self._controller, self._latest = None, []
                self._observer.message(self._node, "disconnected", "the connection closed")

    async def _downwards(self, controller: asyncio.StreamReader, bridge: asyncio.StreamWriter) -> None:
        async for batch in _batches(controller):
            sent = [data + _SUBSCRIBE if data[1] in (Type.HELLO, Type.SET_CONFIG) else data for data in batch]
            if flow_mods := [data for data in batch if data[1] == Type.FLOW_MOD]:
                self._may_expire |= any(any(data[26:30]) for data in flow_mods)  # the idle and hard timeouts
                self._asked.append(time.monotonic())
                sent.append(_READ_FLOWS)
            bridge.write(b"".join(sent))
            self._log(batch)

    async def _notice_expiry(self, bridge: asyncio.StreamWriter) -> None:
        while True:
            await asyncio.sleep(0.5)
            if self._may_expire:
                self._asked.append(time.monotonic())
                bridge.write(_READ_FLOWS)

    async def _upwards(self, bridge: asyncio.StreamReader, controller: asyncio.StreamWriter) -> None:
        async for batch in _batches(bridge):
            statuses = []
            for data in batch:
                if data[1] == Type.PORT_STATUS:
                    statuses.append(data)
                elif int.from_bytes(data[4:8]) != _OWN_XID:
                    controller.write(data)
                    self._log([data])
                elif data[1] == Type.MULTIPART_REPLY:
                    self._replies.append(data)
                    if not more_follows(data):
                        self._report(self._replies, self._asked.pop(0))
                        self._replies = []
            if statuses and (self.lag_s or self._late):
                self._late.append(statuses)
                asyncio.get_running_loop().call_later(self.lag_s, lambda: self._tell(self._late.pop(0)))
            elif statuses:
                self._tell(statuses)

    def _tell(self, statuses: list[bytes]) -> None:
        if self._controller:
            self._latest = statuses
            self._controller.write(b"".join(statuses))
            self._log(statuses)

    def duplicate(self) -> None:
        self._tell(self._latest)

    def _log(self, messages: list[bytes]) -> None:
        for described in filter(None, map(describe, messages)):
            self._observer.message(self._node, *described)


class Tap:
    def __init__(self, ring: KHopRing, port: int, observer: Observer) -> None:
        self._bridges = [_Bridge(ring, node, port, observer) for node in range(ring.nodes)]
        self._readings: set[asyncio.Task[None]] = set()

    async def start(self) -> None:
        for bridge in self._bridges:
            bridge.restart()

    def silence(self, node: int) -> None:
        self.power(node, False)  # the bridge's own process clears its flows, so the repair does not wait for that

    def power(self, node: int, on: bool) -> None:
        if (bridge := self._bridges[node]).powered != on:
            bridge.powered = on
            bridge.restart()

    def channel(self, node: int, on: bool) -> None:
        if (bridge := self._bridges[node]).reachable != on:
            bridge.reachable = on
            bridge.restart()

    def lag(self, node: int, seconds: float) -> None:
        self._bridges[node].lag_s = seconds

    def duplicate(self, node: int) -> None:
        self._bridges[node].duplicate()

    def read_back(self, node: int) -> None:
        """Report flows that did not come from the controller."""
        task = asyncio.create_task(self._bridges[node].read_back())
        self._readings.add(task)
        task.add_done_callback(self._readings.discard)
