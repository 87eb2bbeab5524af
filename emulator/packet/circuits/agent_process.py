"""The process that speaks OpenFlow for every switch. It is apart from the lab, whose work must not delay a repair.

The lab sends it ``(method, node, *arguments)`` for the agent or the tap. It sends back lists of ``CircuitsSet`` and
``Logged``. Times are ``time.monotonic()``, which all processes share.
"""

import asyncio
import gc
import os
import pickle
import socket
import time
import traceback
from collections.abc import Mapping
from typing import Any, NamedTuple

from hbdlab.core.errors import HbdlabError
from hbdlab.emulator.packet.circuits.kernel import KernelCrossbar
from hbdlab.emulator.packet.circuits.tap import Tap
from hbdlab.emulator.packet.network import devices
from hbdlab.emulator.packet.network.netlink import CarrierWatch
from hbdlab.emulator.packet.sandbox.children import Channel
from hbdlab.emulator.packet.sandbox.outbox import Outbox
from hbdlab.emulator.spec import Datapath
from hbdlab.emulator.switch.agent import Agent
from hbdlab.topologies.hbd.khop import KHopRing

_LOG_DELAY_S = 0.01
_LAST_WORD_S = 0.005
"""A dead switch that had no light to lose hangs up after this."""


class CircuitsSet(NamedTuple):
    node: int
    circuits: dict[int, int]
    received: float
    """When the first flow-mod that changed them was read."""
    set: float


class Logged(NamedTuple):
    at: float
    node: int
    type: str
    detail: str


def serve_switches(ring: KHopRing, datapath: Datapath, lab: socket.socket) -> None:
    """Waits for the lab's word that the ports exist."""
    if lab.recv(1):
        asyncio.run(_AgentProcess(ring, lab).run(datapath))


class _AgentProcess:
    def __init__(self, ring: KHopRing, lab: socket.socket) -> None:
        self._ring, self._socket = ring, lab
        self._news = Outbox(lab)
        """It never waits for the lab, which may be waiting to send us a great many faults."""
        self._logged: list[Logged] = []
        self._just_died: list[int] = []
        self._received: dict[int, float] = {}
        self._carrier: CarrierWatch | None = None

    async def run(self, datapath: Datapath) -> None:
        self._loop, gone = asyncio.get_running_loop(), asyncio.Event()
        self._loop.set_exception_handler(_crash)
        try:
            self._switches = (
                await self._agent() if datapath == "kernel" else Tap(self._ring, devices.OPENFLOW_PORT, self)
            )
        except HbdlabError as error:
            self._socket.send(pickle.dumps([error]))
            return
        self._lab = Channel(self._socket, self._obey, gone.set)
        await self._switches.start()
        gc.freeze()
        await gone.wait()

    async def _agent(self) -> Agent | Tap:
        agent = Agent(self._ring, KernelCrossbar(self._ring), devices.OPENFLOW_PORT, self)
        for node in range(self._ring.nodes):
            await agent.listen(node, devices.switch_socket(node))
        self._carrier = CarrierWatch()
        self._loop.add_reader(self._carrier.socket, self._light_changed)
        return agent

    def _light_changed(self) -> None:
        self._lab.drain()  # a node that has lost power must not report its own death
        self._read_light()

    def _read_light(self) -> None:
        if self._carrier and isinstance(self._switches, Agent):
            while self._just_died:
                self._switches.silence(self._just_died.pop())
            ports = [(*port, up) for index, up in self._carrier.read().items() if (port := devices.port_at(index))]
            self._switches.set_ports(ports)

    def _obey(self, command: tuple[Any, ...]) -> None:
        method, *arguments = command
        if method == "silence" and self._carrier:
            # It hangs up as its light goes, so that the controller wakes once for both.
            self._just_died += arguments
            self._loop.call_later(_LAST_WORD_S, self._read_light)
            return
        if self._just_died or (method == "power" and arguments[1]):
            self._read_light()
        getattr(self._switches, method)(*arguments)

    def circuits(self, node: int, circuits: Mapping[int, int], received: float) -> None:
        """The lab hears at once, and probes these circuits while the next switch sets its own."""
        self._news.put(CircuitsSet(node, dict(circuits), received, time.monotonic()))
        self._news.deliver()
        self._received[node] = received

    def message(self, node: int, type: str, detail: str) -> None:
        if not self._logged:
            self._loop.call_later(_LOG_DELAY_S, self._send_the_log)
        at = time.monotonic()
        # The agent describes flow-mods only after it has obeyed them.
        if type == "flow-mod" and self._carrier and at - self._received.get(node, 0.0) < _LOG_DELAY_S:
            at = self._received[node]
        self._logged.append(Logged(at, node, type, detail[:300]))

    def _send_the_log(self) -> None:
        self._news.unsent.extend(self._logged)
        self._logged.clear()
        self._news.deliver()


def _crash(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """A switch that went on after a failed change would report circuits that do not exist."""
    if not isinstance(error := context.get("exception"), ConnectionError | None):
        traceback.print_exception(error)
        os._exit(1)
