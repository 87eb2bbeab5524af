"""The reconciler in the packet lab: its steps take real time, and act on real interfaces."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TYPE_CHECKING

from hbdlab.core.errors import MachineError
from hbdlab.emulator.events import Noted, SectionFigures, Steps, Warned
from hbdlab.emulator.nics.cards import VF_DEVICE, Cards, Macvlan, port_name
from hbdlab.emulator.nics.reconciler import Reconciler, Step
from hbdlab.emulator.nics.spec import NicsSpec
from hbdlab.emulator.nics.tally import Tally, troubles
from hbdlab.emulator.packet.network.links import in_parallel
from hbdlab.emulator.packet.parts import Part
from hbdlab.emulator.spec import RunSpec
from hbdlab.topologies.faults import Fault
from hbdlab.topologies.health import Health
from hbdlab.topologies.nodes import Group

if TYPE_CHECKING:
    from hbdlab.emulator.packet.lab import Lab
    from hbdlab.emulator.packet.network.topo import ClusterTopo

_LEAVING = ("drain", "reboot")
_RECOVERY_S = 0.05
"""After a fault the interfaces are left alone for this long, because changing one stalls the rewiring."""
_LAST_GROUP_S = 0.3
"""Time for the controller to use the last node that came back, before the job may give up hope."""


class NicsPart(Part):
    def __init__(self, spec: RunSpec, nics: NicsSpec) -> None:
        self._spec, self._nics = spec, nics
        self._cards, self._tally = Cards(spec, nics), Tally(spec, nics)
        self._reconciler = Reconciler(nics, spec.cluster, self._tell)
        self._tools = ThreadPoolExecutor(1)
        self._wake, self._idle = asyncio.Event(), asyncio.Event()
        self._faults_to_come = len(spec.faults)
        self._job_ended: float | None = None
        self._loop: asyncio.Task[None] | None = None

    def extend(self, topo: ClusterTopo) -> None:
        self._cards.cable(topo)

    async def start(self, lab: Lab) -> None:
        self._lab, nodes = lab, self._nics.nodes
        lab.dp_endpoint = lambda node, gpu: (VF_DEVICE, self._cards.address(node, gpu))
        lab.counters.senders |= {port_name(n, card) for n, node in enumerate(nodes) for card in range(len(node.cards))}
        self._reconciler.settle()

        def set_up(node: int) -> None:
            self._cards.switch_on(lab.fabric, node)
            self._make(node, self._layout(node))

        await self._in_turn(partial(in_parallel, set_up, range(len(nodes))))
        if not all(state.available for state in self._reconciler.nodes):
            await lab.first_groups()  # or the first placement would depend on who was quicker
        await self._reconcile()
        self._loop = asyncio.create_task(self._keep_reconciling())

    async def run(self) -> None:
        self._cards.reset_counters()
        rings = self._lab.rings
        rings.listeners.append(lambda *_: self._tally.groups_changed(self._now, len(rings.groups)))
        self._tally.groups_changed(0.0, len(rings.groups))
        for change in self._nics.changes:
            await asyncio.sleep(change.at_s - self._now)
            self._reconciler.apply(change)
            self._stir()
        await self._idle.wait()
        while self._faults_to_come > 0:
            self._idle.clear()
            await self._idle.wait()
        await asyncio.sleep(self._lab.injector.last_at + _LAST_GROUP_S - time.monotonic())

    def admit(self, fault: Fault) -> Fault | None:
        self._faults_to_come -= 1
        if (rest := self._reconciler.strike(fault)) is None:
            self._stir()
        return rest

    def changed(self, health: Health) -> None:
        self._tally.health_changed(self._now, health)
        self._stir()

    async def prepare(self, health: Health) -> None:
        revived = self._lab.injector.health.dead_switches - health.dead_switches
        for node in range(len(self._nics.nodes)):
            if self._cards.tor(node) in revived and node not in health.dead:
                await self._in_turn(partial(self._cards.route, node))

    async def after_step(self, steps: Steps, groups: Sequence[Group]) -> None:
        if steps.step >= self._spec.job.steps:
            self._job_ended = self._now

    def finish(self) -> None:
        if self._loop is None:
            return
        self._tools.shutdown(cancel_futures=True)
        lab, now = self._lab, time.monotonic()
        figures = self._tally.figures(self._now, self._reconciler, self._job_ended)
        gpus = [self._cards.read_back(*gpu) for gpu in lab.gpus(range(len(self._nics.nodes)))]
        totals = {key: sum(gpu[key] for gpu in gpus) for key in ("vf_bytes", "standard_bytes")}
        figures["notes"].append("The VFs are macvlan interfaces, and DP runs over TCP on them, not over RDMA verbs.")
        lab.emit(SectionFigures(now, "nics", totals | figures | {"gpus": gpus}))
        for trouble in troubles(self._reconciler, self._spec, self._nics):
            lab.emit(Warned(now, trouble))

    @property
    def _now(self) -> float:
        zero = self._lab.journal.zero
        return 0.0 if zero is None else time.monotonic() - zero

    def _tell(self, line: str) -> None:
        self._lab.emit(Noted(time.monotonic(), "nics", line))

    def _stir(self) -> None:
        self._idle.clear()
        self._wake.set()

    async def _in_turn(self, work: Callable[[], None]) -> None:
        await asyncio.wrap_future(self._tools.submit(work))

    async def _keep_reconciling(self) -> None:
        try:
            while True:
                if not self._wake.is_set() and not any(state.step for state in self._reconciler.nodes):
                    self._idle.set()
                await self._wake.wait()
                self._wake.clear()
                await self._reconcile()
        except Exception as error:
            self._lab.fail(error)

    async def _reconcile(self) -> None:
        """Nodes leave the ring before their VFs go, and come back only once they have VFs again."""
        lab, reconciler = self._lab, self._reconciler
        steps = reconciler.due()
        touched, reconciler.touched = reconciler.touched, set()
        layouts = {node: self._layout(node) for node in sorted(touched)}
        leaving, returning = reconciler.corrections(touched, lab.injector.health, self._now)
        for fault in leaving:
            await lab.injector.inject(fault, by=self)
        for step in steps:
            if step.action in _LEAVING:
                self._time(step)
        if stale := [node for node, layout in layouts.items() if self._cards.differs(node, layout)]:
            await asyncio.sleep(lab.injector.last_at + _RECOVERY_S - time.monotonic())
            await self._in_turn(partial(in_parallel, lambda node: self._make(node, layouts[node]), stale))
        for fault in returning:
            await lab.injector.inject(fault, by=self)
        for step in steps:
            if step.action not in _LEAVING:
                self._time(step)

    def _time(self, step: Step) -> None:
        async def wait() -> None:
            await asyncio.sleep(step.seconds)
            if step.forced:
                await self._lab.injector.restart_ranks(step.node)
            self._reconciler.finish(step)
            self._stir()

        self._tally.step_begun(self._now, step)
        self._lab.start_task(wait())

    def _layout(self, node: int) -> set[Macvlan]:
        state = self._reconciler.nodes[node]
        return self._cards.layout(node, state.configured, state.handed)

    def _make(self, node: int, layout: set[Macvlan]) -> None:
        self._cards.make(node, layout)
        self._lab.fabric.sharers.update(self._cards.sharers(node))
        try:
            self._cards.route(node)
        except MachineError:
            health = self._lab.injector.health  # a port that is down takes no route, and gets one at its repair
            if node not in health.dead and self._cards.tor(node) not in health.dead_switches:
                raise
