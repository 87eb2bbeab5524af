"""The OpenFlow 1.3 side of the control plane: a Ryu app that feeds it the switches' news and sends its changes."""

import gc
import os
import struct
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any, ClassVar

from os_ken.base.app_manager import OSKenApp
from os_ken.controller import ofp_event, ofp_handler
from os_ken.controller.event import EventBase
from os_ken.controller.handler import DEAD_DISPATCHER, MAIN_DISPATCHER, set_ev_cls
from os_ken.lib import hub
from os_ken.ofproto import ofproto_v1_3 as ofp

from hbdlab.controllers.arcs.free_arcs import Stuck
from hbdlab.controllers.openflow.state_machine import STARTUP_WAIT_S, Changes, ControlPlane
from hbdlab.controllers.openflow.tenants import Tenants
from hbdlab.controllers.sharing.announcements import PORT_VARIABLE, Announcement
from hbdlab.controllers.sharing.jobs import Held, JobDemand
from hbdlab.core.errors import InputError
from hbdlab.topologies.damage import Damage
from hbdlab.topologies.hbd.circuits import Circuits
from hbdlab.topologies.nodes import Group, node_name
from hbdlab.topologies.wiring import read_wiring

_BARRIER, _ECHO_REQUEST = (
    struct.pack(ofp.OFP_HEADER_PACK_STR, ofp.OFP_VERSION, kind, ofp.OFP_HEADER_SIZE, 0)
    for kind in (ofp.OFPT_BARRIER_REQUEST, ofp.OFPT_ECHO_REQUEST)
)
_PORT_STATUS = struct.Struct("!8xB7xI28xII")
"""The reason, and the port's number, configuration and state."""


class _StartupWaitOver(EventBase):
    """The wait for missing switches may be over."""


class _Announced(EventBase):
    def __init__(self, news: Announcement) -> None:
        super().__init__()
        self.news = news


@dataclass
class _SwitchView:
    """What the app knows of one connected switch."""

    datapath: Any
    up: set[int] = field(default_factory=set)
    circuits: Circuits = field(default_factory=dict)
    """Both as they are read when the switch connects."""
    foreign: set[int] = field(default_factory=set)
    """Input ports with somebody else's entries, which an ADD of ours would not overwrite."""
    replies_due: int = 2
    """Its ports and its flows. The control plane hears of it only when both have been read."""


class Adapter(OSKenApp):
    """A subclass supplies ``plan``, and for several jobs ``plan_jobs``."""

    OFP_VERSIONS: ClassVar = [ofp.OFP_VERSION]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if "HBDLAB_WIRING" not in os.environ:
            raise InputError("HBDLAB_WIRING names no wiring file; start this app with hbdlab run or hbdlab check")
        self.cluster, self.demand = read_wiring(Path(os.environ["HBDLAB_WIRING"]))
        self._inline = False
        self._demand_port = os.environ.get(PORT_VARIABLE)
        planner = Tenants(self.plan_jobs) if self._demand_port else self.plan
        self._plane = ControlPlane(self.cluster, self.demand, planner)
        self._switches: dict[int, _SwitchView] = {}
        self._messages: dict[tuple[int, int | None], bytes] = {}
        self._lock = threading.RLock()
        self._timer_set = False
        self._logged_groups: set[Group] = set()
        if self._demand_port:
            hub.spawn(self._follow_demand, int(self._demand_port))

    def plan(self, settled: Sequence[Group], damage: Damage, stuck: Stuck) -> Iterable[Group]:
        raise NotImplementedError

    def plan_jobs(self, jobs: Sequence[JobDemand], held: Held, damage: Damage, stuck: Stuck) -> Held:
        raise NotImplementedError

    def run_inline(self, apps: Iterable[Any]) -> dict[int, Callable[[Any, bytes], None]]:
        """For a socket loop that calls the handlers itself, then ``flush``, and in a lull ``log_new_groups``.

        That saves two thread switches. And os-ken takes longer to parse a death's messages than repair takes. So unless
        some other handler may want them, this gives the loop, by type of message, a function for the bytes.
        """
        self._inline = True
        handlers = [handler for app in apps for kind in app.event_handlers.values() for handler in kind]
        if any(handler.__module__ not in (__name__, ofp_handler.__name__) for handler in handlers):
            return {}
        return {ofp.OFPT_PORT_STATUS: self._on_port_bytes, ofp.OFPT_BARRIER_REPLY: lambda datapath, message: None}

    def flush(self) -> None:
        """Plan for all the news so far, and send each switch its changes in one write."""
        with self._lock:
            plane, now = self._plane, time.monotonic()
            had_started = plane.started
            for node, changes in plane.step(now).items():
                switch = self._switches[node]
                switch.datapath.send(self._flow_mods(switch, changes))
            for node in plane.to_probe:
                self._switches[node].datapath.send(_ECHO_REQUEST)
            if plane.wakes_at is not None and not self._timer_set:
                self._timer_set = True
                wait_s = min(plane.wakes_at - now, STARTUP_WAIT_S)  # One more switch can shorten the wait.
                hub.spawn_after(wait_s, self.send_event, self.name, _StartupWaitOver())
            if plane.started and not had_started:
                self._prepare()

    def log_new_groups(self) -> None:
        with self._lock:
            before, groups = self._logged_groups, self._plane.groups
            if groups != before:
                names = " ".join("-".join(map(node_name, group)) for group in sorted(groups - before))
                self.logger.info("%d groups run; new: %s", len(groups), names or "none")
            self._logged_groups = groups

    def _send_event(self, ev: Any, state: str | None) -> None:
        """Overrides the framework's, which queues the event for the app's own thread."""
        if not self._inline:
            super()._send_event(ev, state)
            return
        with self._lock:
            for handler in self.get_handlers(ev, state):
                handler(ev)

    def get_handlers(self, ev: Any, state: str | None = None) -> list[Callable[[Any], None]]:
        """Every event ends with a flush, unless more are queued: a burst is then planned for once."""
        return [*super().get_handlers(ev, state), self._flush_when_idle]

    def _flush_when_idle(self, _: Any) -> None:
        if not self._inline and self.events.empty():
            self.flush()
            self.log_new_groups()

    def _switch_of(self, datapath: Any) -> _SwitchView | None:
        """None for a connection that a newer one has replaced."""
        switch = self._switches.get(_node_of(datapath))
        return switch if switch and switch.datapath is datapath else None

    @set_ev_cls(ofp_event.EventOFPStateChange, [MAIN_DISPATCHER, DEAD_DISPATCHER])
    def _on_channel(self, ev: Any) -> None:
        datapath, parser = ev.datapath, ev.datapath.ofproto_parser
        node = _node_of(datapath)
        if ev.state == DEAD_DISPATCHER:
            if self._switch_of(datapath):
                del self._switches[node]
                self._plane.disconnect(node, time.monotonic())
        elif 0 <= node < self.cluster.ring.nodes:
            self._plane.disconnect(node, time.monotonic())
            self._switches[node] = _SwitchView(datapath)
            datapath.send_msg(parser.OFPPortDescStatsRequest(datapath, 0))
            datapath.send_msg(parser.OFPFlowStatsRequest(datapath))
        else:
            self.logger.warning("ignoring datapath %s, which is not in the wiring file", datapath.id)

    @set_ev_cls(ofp_event.EventOFPPortDescStatsReply, MAIN_DISPATCHER)
    def _on_ports(self, ev: Any) -> None:
        if (switch := self._switch_of(ev.msg.datapath)) and switch.replies_due:
            switch.up.update(port.port_no for port in ev.msg.body if _is_up(port.config, port.state))
            self._count_reply(switch, ev.msg)

    @set_ev_cls(ofp_event.EventOFPFlowStatsReply, MAIN_DISPATCHER)
    def _on_flows(self, ev: Any) -> None:
        if (switch := self._switch_of(ev.msg.datapath)) and switch.replies_due:
            for flow in sorted(ev.msg.body, key=lambda flow: flow.priority):
                if (port := flow.match.get("in_port")) is None:
                    continue
                switch.circuits[port] = _output_of(flow)  # The highest priority comes last, and wins.
                if flow.priority != ofp.OFP_DEFAULT_PRIORITY or len(flow.match.items()) > 1:
                    switch.foreign.add(port)
            self._count_reply(switch, ev.msg)

    def _count_reply(self, switch: _SwitchView, reply: Any) -> None:
        if reply.flags & ofp.OFPMPF_REPLY_MORE:
            return
        switch.replies_due -= 1
        if not switch.replies_due:
            self._plane.connect(_node_of(switch.datapath), switch.up, switch.circuits, time.monotonic())

    @set_ev_cls(ofp_event.EventOFPPortStatus, MAIN_DISPATCHER)
    def _on_port(self, ev: Any) -> None:
        port = ev.msg.desc
        self._port_changed(ev.msg.datapath, ev.msg.reason, port.port_no, port.config, port.state)

    def _on_port_bytes(self, datapath: Any, message: bytes) -> None:
        if len(message) >= _PORT_STATUS.size:
            with self._lock:
                self._port_changed(datapath, *_PORT_STATUS.unpack_from(message))

    def _port_changed(self, datapath: Any, reason: int, port: int, config: int, state: int) -> None:
        switch = self._switch_of(datapath)
        if switch is None:
            return
        up = reason != ofp.OFPPR_DELETE and _is_up(config, state)
        if not switch.replies_due:
            self._plane.port(_node_of(datapath), port, up, time.monotonic())
        elif up:
            switch.up.add(port)
        else:
            switch.up.discard(port)

    @set_ev_cls(ofp_event.EventOFPEchoReply, MAIN_DISPATCHER)
    def _on_echo(self, ev: Any) -> None:
        if self._switch_of(ev.msg.datapath):
            self._plane.alive(_node_of(ev.msg.datapath), time.monotonic())

    def _follow_demand(self, port: int) -> None:
        with suppress(ConnectionResetError), hub.connect(("127.0.0.1", port)) as lab:
            for line in lab.makefile("rb"):
                self.send_event(self.name, _Announced(Announcement.from_line(line)))

    @set_ev_cls(_Announced)
    def _on_announcement(self, ev: _Announced) -> None:
        self._plane.announced(ev.news)
        self.flush()
        self.log_new_groups()

    @set_ev_cls(_StartupWaitOver)
    def _on_startup_wait_over(self, _: Any) -> None:
        self._timer_set = False
        self.flush()
        self.log_new_groups()

    @set_ev_cls(ofp_event.EventOFPErrorMsg, MAIN_DISPATCHER)
    def _on_error(self, ev: Any) -> None:
        self.logger.error(
            "datapath %s refused a message: type %s, code %s", ev.msg.datapath.id, ev.msg.type, ev.msg.code
        )

    def _prepare(self) -> None:
        """Do now, while nothing is broken, what would otherwise lengthen the first outage."""
        if self._switches:
            self._pack_every_flow_mod(next(iter(self._switches.values())).datapath)
        gc.freeze()  # Later collections then visit only what is made from here on.

    def _pack_every_flow_mod(self, datapath: Any) -> None:
        for bundle in self.cluster.ring.bundles:
            lanes = [port for path in bundle.paths for port in path.ports]
            for gpu, lane in product(bundle.gpu_ports, lanes):
                for port, out in ((gpu, lane), (lane, gpu), (gpu, None), (lane, None)):
                    self._flow_mod(datapath, port, out)

    def _flow_mods(self, switch: _SwitchView, changes: Changes) -> bytes:
        cleared = switch.foreign.intersection(changes)
        switch.foreign -= cleared
        # A switch may reorder whatever no barrier separates, such as this plan and the next.
        messages = [self._flow_mod(switch.datapath, port, None) + _BARRIER for port in cleared]
        messages += [self._flow_mod(switch.datapath, port, out) for port, out in changes.items()]
        return b"".join(messages) + _BARRIER

    def _flow_mod(self, datapath: Any, port: int, out: int | None) -> bytes:
        """The same bytes serve every switch. An ADD replaces the entry in place, so the port is never dark between."""
        if (port, out) not in self._messages:
            parser = datapath.ofproto_parser
            match = parser.OFPMatch(in_port=port)
            if out is None:
                message = parser.OFPFlowMod(
                    datapath, command=ofp.OFPFC_DELETE, out_port=ofp.OFPP_ANY, out_group=ofp.OFPG_ANY, match=match
                )
            else:
                output = parser.OFPInstructionActions(ofp.OFPIT_APPLY_ACTIONS, [parser.OFPActionOutput(out)])
                message = parser.OFPFlowMod(datapath, match=match, instructions=[output])
            message.serialize()
            self._messages[port, out] = bytes(message.buf)
        return self._messages[port, out]


def _node_of(datapath: Any) -> int:
    """Datapath 1 is n0. One that closed before its handshake has no id, and gives -1."""
    return (datapath.id or 0) - 1


def _output_of(flow: Any) -> int:
    """Port 0 stands for a drop entry, so that it too is deleted or overwritten."""
    actions = [action for instruction in flow.instructions for action in getattr(instruction, "actions", ())]
    return next((action.port for action in actions if hasattr(action, "port")), 0)


def _is_up(config: int, state: int) -> bool:
    return not (state & ofp.OFPPS_LINK_DOWN or config & ofp.OFPPC_PORT_DOWN)
