"""The K-Hop Ring as the lab's HBD."""

import asyncio
import json
import subprocess
import time
from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path

from hbdlab.controllers.sharing import JobDemand
from hbdlab.core.errors import ExperimentError, HbdlabError
from hbdlab.emulator.control.demand import DemandChannel
from hbdlab.emulator.control.process import ControllerProcess
from hbdlab.emulator.control.settling import Settling, groups_that_fit
from hbdlab.emulator.events import OpenFlowMessage, SectionFigures
from hbdlab.emulator.job.groups import JobGroups
from hbdlab.emulator.packet.circuits.agent_process import CircuitsSet, Logged, serve_switches
from hbdlab.emulator.packet.circuits.cabling import cable_ring
from hbdlab.emulator.packet.circuits.light import PortLights
from hbdlab.emulator.packet.circuits.ovs import start_open_vswitch
from hbdlab.emulator.packet.circuits.probes import probe_header
from hbdlab.emulator.packet.circuits.rings import LiveRing, Rings
from hbdlab.emulator.packet.circuits.shared_ring import SharedRing
from hbdlab.emulator.packet.hbd import HandOut, LabHbd
from hbdlab.emulator.packet.journal import Journal
from hbdlab.emulator.packet.network import devices
from hbdlab.emulator.packet.network.topo import ClusterTopo
from hbdlab.emulator.packet.options import LabOptions
from hbdlab.emulator.packet.sandbox.children import Channel, spawn
from hbdlab.emulator.packet.scheduler import LabScheduler
from hbdlab.emulator.spec import RunSpec
from hbdlab.topologies.damage import Damage
from hbdlab.topologies.faults import Fault
from hbdlab.topologies.health import Health
from hbdlab.topologies.nodes import Group, Link, node_name
from hbdlab.topologies.wiring import wiring_document

_TICK_S = 0.02
_SECOND_LANES_S = 0.002
"""From the first lanes of a dead node's fibres to the second, which would keep the kernel from setting circuits."""
_AT_THE_START = Settling(quiet_s=0.0, silence_s=1.0)
"""With fewer groups than the job asks for and no change for a second, the job starts on those."""
_AFTER_A_FAULT = Settling(quiet_s=0.3)
"""A repair breaks no group, and yet the controller may answer it."""


class OpticalRing(LabHbd):
    def __init__(
        self, spec: RunSpec, options: LabOptions, groups: JobGroups, scheduler: LabScheduler, journal: Journal
    ) -> None:
        super().__init__(spec, options, groups, scheduler, journal)
        self._ring = spec.cluster.ring
        devices.SWITCH_SOCKETS.mkdir()
        wiring = Path("/run/wiring.json")
        wiring.write_text(json.dumps(wiring_document(spec.cluster, spec.job.demand)))
        log = options.logs / "controller.log"
        self._channel = DemandChannel() if spec.demand_changes else None
        self._shared: SharedRing | None = None
        demand_port = self._channel.port if self._channel else None
        self.controller = ControllerProcess(
            spec.controller, wiring, devices.OPENFLOW_PORT, log, demand_port=demand_port
        )
        self.controller.start()
        self._agent_socket = spawn("hbd-agent", partial(serve_switches, self._ring, options.datapath))
        probe_header()
        self._lights = PortLights(spec.cluster)
        self._daemons: list[subprocess.Popen[bytes]] = []
        self._longest_lag_s = 0.0
        self.last_switched = 0.0
        """When a living switch last changed a circuit."""
        self._struck_at = self._announced_at = 0.0
        self._health, self._damage = Health(), Damage()
        self._dying: frozenset[int] = frozenset()
        self._connected: set[int] = set()
        self._live: dict[Group, LiveRing] = {}

    def cable(self, topo: ClusterTopo) -> None:
        cable_ring(topo, self._ring)

    def bring_up(self) -> None:
        self._lights.send(self._lights.messages(self._health, circuits={}))

    def start(self) -> None:
        datapath: str = self._options.datapath
        if datapath == "ovs":
            datapath, self._daemons = start_open_vswitch(self._ring, self._options.logs)
        self._journal.emit(SectionFigures(time.monotonic(), "lab", {"datapath": datapath}))
        lost = ExperimentError("the switches' agent ended unexpectedly, so no circuit can change any more")
        self._agent = Channel(self._agent_socket, self._hear, partial(self._scheduler.fail, lost))
        self.tell_switch("the ports exist")
        self.rings = Rings(self._ring, None if self._channel else self._spec.job.demand.tp, self._rings_changed)
        self._scheduler.closing.callback(self.rings.close)
        self._scheduler.start_service(self._watch())

    def links(self, group: Group) -> Sequence[Link]:
        return self._live[group].ring.links

    def tell_switch(self, *command: object) -> None:
        """A method of the switches' agent, and its arguments."""
        self._agent.send(command)

    def announce(self, jobs: Sequence[JobDemand], hand_out: HandOut) -> None:
        if not self._shared:
            self._shared = SharedRing(self._spec.cluster, self._channel, hand_out)
            self._shared.rings_changed(time.monotonic(), self._live.keys())
        self._announced_at = time.monotonic()
        self._shared.announce(jobs)

    async def first_groups(self) -> None:
        wanted, patience_s = self._spec.job.demand.groups, self._options.patience_s
        began = time.monotonic()

        def ready() -> bool:
            if self._shared:
                return self._shared.settled and bool(self._live or self.has_all_that_fit())
            return bool(self._groups) and _AT_THE_START.is_over(
                self.still_s(began), lambda: len(self._groups) >= wanted
            )

        while not ready():
            if time.monotonic() - began > patience_s:
                did = "formed no TP group" if self._connected else "accepted no switch's connection"
                stack = "" if self.controller_has_every_switch() else self.controller.stack()
                cure = "so no all-reduce can run; try it with hbdlab check"
                raise ExperimentError(f"the controller {did} in {patience_s:.0f} s, {cure}\n{stack}".strip())
            await asyncio.sleep(0.005)
        if not self._shared and len(self._groups) < wanted:
            self._journal.warn(f"the controller formed {len(self._groups)} of the job's {wanted} TP groups")

    def settled(self) -> bool:
        """A controller that never rests is waited for only so long."""
        since_the_fault_s = time.monotonic() - max(self._struck_at, self._announced_at) - self._longest_lag_s
        if since_the_fault_s > self._options.patience_s / 2 or self._health.controller_stopped:
            return True
        return since_the_fault_s > 0 and _AFTER_A_FAULT.is_over(self.still_s(), self.has_all_that_fit)

    def has_all_that_fit(self) -> bool:
        if self._shared:
            return self._shared.settled and self._shared.is_complete(self._damage)
        return len(self._groups) >= groups_that_fit(self._spec.cluster, self._spec.job.demand, self._damage)

    def still_s(self, since: float = 0.0) -> float:
        """For how long no fault has struck and no circuit has changed, counting from ``since`` at the earliest."""
        return time.monotonic() - max(since, self._struck_at, self.last_switched)

    def controller_has_every_switch(self) -> bool:
        return len(self._connected | self._health.dead | self._health.disconnected) == self._ring.nodes

    def strike(self, fault: Fault | None, health: Health, dying: Collection[int]) -> float:
        before, self._health = self._health, health
        self._damage = health.damage(self._spec.cluster)
        died = health.dead - before.dead
        light = self._lights.messages(health, self.rings.circuits, dying, just_struck=died)
        began = time.monotonic()
        for node in died:
            self.tell_switch("silence", node)
        self._lights.send(light)
        if died:
            self._scheduler.loop.call_later(_SECOND_LANES_S, self._darken_second_lanes)
        # Clearing a dead switch's circuits holds up the repair, and with its fibres dark they lead nowhere.
        for node in (self._dying | died).difference(dying):
            self.tell_switch("power", node, False)
        self._dying = frozenset(dying)
        for node in before.dead - health.dead:
            self.tell_switch("power", node, True)
        if fault:
            self._struck_at = began
            self._strike_the_control_plane(fault)
        return began

    def _darken_second_lanes(self) -> None:
        self._lights.send(self._lights.messages(self._health, self.rings.circuits, self._dying))

    def regroup(self, fault: Fault, struck_at: float) -> None:
        self.rings.damaged(self._damage)

    def controller_failed(self, failure: str) -> None:
        raise ExperimentError(failure)

    def _strike_the_control_plane(self, fault: Fault) -> None:
        if self._channel and fault.kind in ("restart", "stop"):
            self._channel.hang_up()
        if fault.kind == "restart":
            self.controller.restart()
        elif fault.kind == "stop":
            self.controller.crash()
        elif fault.kind == "start":
            self.controller.start()
        for node in fault.nodes:
            if fault.kind in ("disconnect", "reconnect"):
                self.tell_switch("channel", node, fault.kind == "reconnect")
            elif fault.kind == "lag":
                self.tell_switch("lag", node, fault.value)
                self._longest_lag_s = max(self._longest_lag_s, fault.value)
            elif fault.kind == "duplicate":
                self.tell_switch("duplicate", node)

    def _rings_changed(self, broken: list[LiveRing], formed: list[LiveRing]) -> None:
        self._live = {live.nodes: live for live in self.rings.groups}
        at = max((live.lit_at for live in formed), default=time.monotonic())
        if self._shared:
            self._shared.rings_changed(at, self._live.keys())
        elif not self._channel:
            self._groups.change(at, [live.nodes for live in broken], [live.nodes for live in formed])

    def _hear(self, news: list[CircuitsSet | Logged | HbdlabError]) -> None:
        circuits = {}
        for item in news:
            if isinstance(item, CircuitsSet):
                circuits[item.node] = item.circuits
                if item.node not in self._health.dead:
                    self.last_switched = item.set
                    self._groups.recoveries.switched(item.received, item.set)
            elif isinstance(item, Logged):
                self._log(item)
            else:
                self._scheduler.fail(item)
        if circuits:
            self.rings.switched(circuits)

    def _log(self, message: Logged) -> None:
        self._journal.emit(OpenFlowMessage(message.at, node_name(message.node), message.type, message.detail))
        if message.type in ("port-status", "connected"):
            self._groups.recoveries.told(message.at)
        if message.type == "connected":
            self._connected.add(message.node)
        elif message.type == "disconnected":
            self._connected.discard(message.node)

    async def _watch(self) -> None:
        if self._channel:
            await self._channel.start()
        while True:
            await asyncio.sleep(_TICK_S)
            if failure := self.controller.failure():
                self.controller_failed(failure)
            if any(daemon.poll() is not None for daemon in self._daemons):
                raise ExperimentError(f"Open vSwitch ended unexpectedly; see its logs in {self._options.logs}")
            if self._shared:
                self._attend_to_the_jobs(self._shared)

    def _attend_to_the_jobs(self, shared: SharedRing) -> None:
        if self._connected:
            shared.insist_on_the_channel(self.controller.pid)
        still_s = self.still_s(since=self._struck_at + self._longest_lag_s)  # Late news may yet move the controller.
        shared.settle_if_quiet(still_s, self._damage, controller_is_up=self.controller_has_every_switch())
