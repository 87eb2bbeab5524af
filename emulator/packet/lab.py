"""A running lab: the network, its switches, the controller and the ranks. It exists only inside a sandbox."""

import asyncio
import gc
import json
import os
import pickle
import socket
import subprocess
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from hbdlab.controllers.arcs.capacity import capacity
from hbdlab.core.errors import ExperimentError, HbdlabError
from hbdlab.emulator.control.process import ControllerProcess
from hbdlab.emulator.events import Event, OpenFlowMessage, RingsChanged, SectionFigures, Warned
from hbdlab.emulator.packet.circuits.agent_process import Logged, Switched, serve_switches
from hbdlab.emulator.packet.circuits.ovs import start_open_vswitch
from hbdlab.emulator.packet.circuits.probes import probe_header
from hbdlab.emulator.packet.circuits.rings import LiveRing, Rings
from hbdlab.emulator.packet.injector import Injector
from hbdlab.emulator.packet.journal import Journal
from hbdlab.emulator.packet.network import devices as at
from hbdlab.emulator.packet.network.capture import serve_captures
from hbdlab.emulator.packet.network.counters import Counters
from hbdlab.emulator.packet.network.links import Fabric
from hbdlab.emulator.packet.network.topo import ClusterTopo
from hbdlab.emulator.packet.options import LabOptions
from hbdlab.emulator.packet.parts import parts_for
from hbdlab.emulator.packet.ranks.pool import Gpu, Ranks, start_nursery
from hbdlab.emulator.packet.recovery import Recoveries
from hbdlab.emulator.packet.sandbox.children import Channel, spawn
from hbdlab.emulator.packet.sandbox.syscalls import name_process, set_policy
from hbdlab.emulator.spec import RunSpec
from hbdlab.topologies.nodes import node_name
from hbdlab.topologies.wiring import wiring_document

_Value = TypeVar("_Value")
_TICK_S = 0.02
_SETTLED_S = 1.0
"""With fewer groups than the job asks for and no change for this long, the job starts on those."""


class Lab:
    """Make it in a process with one thread, then call ``run``. All else is for the loop that ``run`` starts."""

    def __init__(self, spec: RunSpec, options: LabOptions, send: Callable[[list[Event]], None]) -> None:
        self.spec, self.options, self.journal = spec, options, Journal(send)
        self.emit = self.journal.emit
        ring = spec.cluster.ring
        name_process("hbd-lab")
        # The lab, the agent and the controller then finish a piece of work instead of interrupting one another.
        set_policy(os.SCHED_BATCH)
        at.SWITCH_SOCKETS.mkdir()
        wiring = Path("/run/wiring.json")
        wiring.write_text(json.dumps(wiring_document(spec.cluster, spec.demand)))
        self.controller = ControllerProcess(spec.controller, wiring, at.OPENFLOW_PORT, options.logs / "controller.log")
        self.controller.start()
        self._nursery = start_nursery()
        self._switchboard = spawn("hbd-agent", partial(serve_switches, ring, options.datapath))
        capture = partial(serve_captures, options.captures, options.logs.parent)
        self._capture = spawn("hbd-capture", capture) if options.captures else None
        self.parts = parts_for(spec)
        probe_header()
        topo = ClusterTopo(spec)
        for part in self.parts:
            part.extend(topo)
        self.fabric = Fabric(spec, topo)
        self.counters = Counters(spec.cluster)
        self.datapath: str = options.datapath
        self._daemons: list[subprocess.Popen[bytes]] = []
        if options.datapath == "ovs":
            self.datapath, self._daemons = start_open_vswitch(ring, options.logs)
        self.dp_endpoint: Callable[[int, int], tuple[str, str]] = self._dcn_endpoint
        """The device and the address that a node's GPU uses for DP."""
        self.recoveries = Recoveries(self.emit, max([0.0, *(f.value for f in spec.faults if f.kind == "lag")]))
        self.tasks: set[asyncio.Task[None]] = set()
        """The delayed effects of faults."""
        self._services: list[asyncio.Task[None]] = []
        self.closing = ExitStack()
        """What is done when the lab ends, however it ends."""
        self.last_switched = 0.0
        self._connected: set[int] = set()

    def _dcn_endpoint(self, node: int, gpu: int) -> tuple[str, str]:
        return at.DCN_DEVICE, at.dcn_address(self.spec.cluster.tree, node, gpu)

    def gpus(self, nodes: Iterable[int]) -> list[Gpu]:
        return [(node, gpu) for node in nodes for gpu in range(self.spec.cluster.ring.gpus_per_node)]

    def run(self, work: Callable[["Lab"], Awaitable[_Value]]) -> _Value:
        """Start the switches and the ranks, and do ``work``. The death of any process of the lab ends it."""
        loop = self.loop = asyncio.new_event_loop()
        self._outcome: asyncio.Future[_Value] = loop.create_future()
        loop.set_exception_handler(
            lambda _, context: self.fail(context.get("exception") or OSError(context["message"]))
        )

        async def main() -> None:
            await self._start()
            value = await work(self)
            if not self._outcome.done():
                self._outcome.set_result(value)

        self.start_service(main())
        with self.closing:
            self.closing.callback(self.journal.flush, last=True)
            self.closing.callback(self.recoveries.flush)
            return loop.run_until_complete(self._outcome)

    def fail(self, error: BaseException) -> None:
        if not self._outcome.done():
            self._outcome.set_exception(error)

    def start_task(self, work: Coroutine[Any, Any, None]) -> None:
        """Its failure ends the lab, and a run waits for it."""
        task = asyncio.create_task(work)
        self.tasks.add(task)
        task.add_done_callback(self._task_ended)

    def start_service(self, work: Coroutine[Any, Any, None]) -> None:
        """Its failure ends the lab, and nothing waits for it."""
        self._services.append(self.loop.create_task(work))
        self._services[-1].add_done_callback(self._task_ended)

    def _task_ended(self, task: asyncio.Task[None]) -> None:
        self.tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self.fail(error)

    async def _start(self) -> None:
        ring = self.spec.cluster.ring
        self.emit(SectionFigures(time.monotonic(), "lab", {"datapath": self.datapath}))
        if self._capture:
            await self._start_capture(self._capture)
        lost = ExperimentError("the switches' agent ended unexpectedly, so no circuit can change any more")
        self.tell_switch = partial(_send, Channel(self._switchboard, self._hear, partial(self.fail, lost)))
        self.tell_switch("the ports exist")
        self.ranks = Ranks(self._nursery, self.fail)
        self.rings = Rings(ring, self.spec.demand.tp)
        self.rings.listeners += [self._log_rings, self.recoveries.rings_changed]
        self.closing.callback(self.rings.close)
        self.injector = Injector(self)
        self.start_service(self._watch())
        await self.ranks.start(self.gpus(range(ring.nodes)))
        for part in self.parts:
            await part.start(self)
            self.closing.callback(part.finish)
        gc.freeze()

    async def _start_capture(self, capture: socket.socket) -> None:
        listening = asyncio.Event()

        def hear(warning: str | None) -> None:
            listening.set()
            if warning:
                self.emit(Warned(time.monotonic(), warning))

        Channel(capture, hear, partial(hear, "the capture's process ended, so its files stop early")).send("start")
        self.closing.callback(self._stop_capture, capture)
        await listening.wait()

    async def first_groups(self) -> None:
        """Wait until the controller has formed what it will."""
        wanted = self.spec.demand.groups
        began, patience_s = time.monotonic(), self.options.patience_s
        while len(self.rings.groups) < wanted:
            now = time.monotonic()
            if self.rings.groups and now - max(began, self.last_switched) > _SETTLED_S:
                found = f"the controller formed {len(self.rings.groups)} of the job's {wanted} TP groups"
                self.emit(Warned(now, found))
                return
            if now - began > patience_s:
                did = "formed no TP group" if self._connected else "accepted no switch's connection"
                stack = "" if self.controller_has_every_switch() else self.controller.stack()
                cure = "so no all-reduce can run; try it with hbdlab check"
                raise ExperimentError(f"the controller {did} in {patience_s:.0f} s, {cure}\n{stack}".strip())
            await asyncio.sleep(0.005)

    def groups_that_fit(self) -> int:
        """What the hardware allows. It tells only how long to wait for a controller, never what the job runs on."""
        cluster, demand = self.spec.cluster, self.spec.demand
        size = demand.tp // cluster.ring.gpus_per_node
        return min(demand.groups, capacity(cluster.ring, size, self.injector.health.damage(cluster)))

    def controller_has_every_switch(self) -> bool:
        health = self.injector.health
        return len(self._connected | health.dead | health.disconnected) == self.spec.cluster.ring.nodes

    def _hear(self, news: list[Switched | Logged | HbdlabError]) -> None:
        circuits = {}
        for item in news:
            if isinstance(item, Switched):
                circuits[item.node] = item.circuits
                if item.node not in self.injector.health.dead:
                    self.last_switched = item.set
                    self.recoveries.switched(item.received, item.set)
            elif isinstance(item, Logged):
                self.emit(OpenFlowMessage(item.at, node_name(item.node), item.type, item.detail))
                if item.type in ("port-status", "connected"):
                    self.recoveries.told(item.at)
                if item.type == "connected":
                    self._connected.add(item.node)
                elif item.type == "disconnected":
                    self._connected.discard(item.node)
            else:
                self.fail(item)
        if circuits:
            self.rings.switched(circuits)

    def _log_rings(self, broken: list[LiveRing], formed: list[LiveRing]) -> None:
        self.emit(RingsChanged.of(time.monotonic(), *([live.nodes for live in rings] for rings in (broken, formed))))

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(_TICK_S)
            if failure := self.controller.failure():
                self.controller_failed(failure)
            if any(daemon.poll() is not None for daemon in self._daemons):
                raise ExperimentError(f"Open vSwitch ended unexpectedly; see its logs in {self.options.logs}")
            if self.recoveries.under_way:
                self.recoveries.review(time.monotonic(), self.rings.groups, self.groups_that_fit)
            if not self.timing_a_recovery():
                self.journal.flush()

    def controller_failed(self, failure: str) -> None:
        raise ExperimentError(failure)

    def timing_a_recovery(self) -> bool:
        """Whether a recovery is being timed, so that other work should leave the processors alone."""
        return time.monotonic() - self.injector.last_at < _TICK_S

    def _stop_capture(self, capture: socket.socket) -> None:
        with suppress(OSError):
            capture.send(b"1")
            while warning := capture.recv(4096):
                self.emit(Warned(time.monotonic(), pickle.loads(warning)))


def _send(channel: Channel, *command: object) -> None:
    channel.send(command)
