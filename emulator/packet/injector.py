"""Faults, done to the hardware. The controller is never told: it learns what its switches notice."""

from __future__ import annotations

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from typing import TYPE_CHECKING

from hbdlab.emulator.events import Injected
from hbdlab.topologies.faults import Fault
from hbdlab.topologies.hbd.khop import GpuPort
from hbdlab.topologies.health import Health
from hbdlab.topologies.nodes import fibre

if TYPE_CHECKING:
    from hbdlab.emulator.packet.lab import Lab
    from hbdlab.emulator.packet.parts import Part

_DCN_DELAY_S = 0.05
"""A dead node's GPUs lose their links and their ranks this much later, because that work would delay the repair."""


class Injector:
    def __init__(self, lab: Lab) -> None:
        self._lab = lab
        self.health = Health()
        self.changes = 0
        """Counts faults and their delayed effects."""
        self.last_at = 0.0
        self._tools = ThreadPoolExecutor(1)
        """What needs ``ip`` or ``tc`` runs here, in order."""
        self._dcn = self.health
        self._dying: frozenset[int] = frozenset()
        self._slowed_ports: set[GpuPort] = set()
        self._one_at_a_time = asyncio.Lock()
        if any(fault.switches or fault.uplink for fault in lab.spec.faults):
            import_module("networkx")  # now, or the first such fault would be late by the time that this takes
        lab.rings.listeners.append(lambda broken, formed: self._follow_slow_fibres())

    async def inject(self, fault: Fault, by: Part | None = None) -> None:
        async with self._one_at_a_time:
            for part in self._lab.parts:
                if (rest := fault if part is by else part.admit(fault)) is None:
                    return
                fault = rest
            await self._inject(fault)

    async def restart_ranks(self, node: int) -> None:
        """Kill a drained node's ranks, and start new ones."""
        async with self._one_at_a_time:
            if node not in self.health.dead:
                self._lab.ranks.kill(self._lab.gpus([node]))
                await self._lab.ranks.start(self._lab.gpus([node]))

    async def _inject(self, fault: Fault) -> None:
        lab, before = self._lab, self.health
        after = before.after(fault)
        died, revived = after.dead - before.dead, before.dead - after.dead
        in_the_tree = bool(fault.switches or fault.uplink)
        if fault.kind in ("repair", "mend", "undrain"):
            await self._prepare(after, revived, in_the_tree)
        damage, light = after.damage(lab.spec.cluster), lab.fabric.light(after, died | self._dying)
        groups, self.health, self._dcn = lab.rings.groups, after, after
        self.changes += 1

        began = self.last_at = time.monotonic()
        for node in died:
            lab.tell_switch("power", node, False)
        lab.fabric.send(light)
        for node in revived:
            lab.tell_switch("power", node, True)
        self._control_plane(fault)

        lab.emit(Injected.of(began, fault))
        self._dying |= died
        lab.recoveries.injected(fault, began, groups, [live for live in groups if live.survives(damage)])
        lab.rings.damaged(damage)
        self._follow_slow_fibres()
        for part in lab.parts:
            part.changed(after)
        if in_the_tree or died:
            lab.start_task(self._follow_in_the_dcn(began, in_the_tree))

    def _control_plane(self, fault: Fault) -> None:
        if fault.kind == "restart":
            self._lab.controller.restart()
        for node in fault.nodes:
            if fault.kind in ("disconnect", "reconnect"):
                self._lab.tell_switch("channel", node, fault.kind == "reconnect")
            elif fault.kind == "lag":
                self._lab.tell_switch("lag", node, fault.value)
            elif fault.kind == "duplicate":
                self._lab.tell_switch("duplicate", node)

    async def _prepare(self, health: Health, revived: frozenset[int], in_the_tree: bool) -> None:
        """A node shows light only once it can work: with its ranks, its DCN links and routes to it."""
        lab, self._dcn = self._lab, health
        self._finish_deaths()
        if revived or in_the_tree:
            await asyncio.gather(self._set_dcn(), lab.ranks.start(lab.gpus(revived)))
        tree = lab.spec.cluster.tree
        if in_the_tree and self.health.stranded(tree) - health.stranded(tree):
            await self._converge()
        for part in lab.parts:
            await part.prepare(health)

    async def _follow_in_the_dcn(self, began: float, in_the_tree: bool) -> None:
        if not in_the_tree:
            await asyncio.sleep(_DCN_DELAY_S)
        self._finish_deaths()
        await self._set_dcn()
        if in_the_tree:
            await asyncio.sleep(began + self._lab.spec.convergence_s - time.monotonic())
            await self._converge()
            self.changes += 1

    def _finish_deaths(self) -> None:
        lab, dying, self._dying = self._lab, self._dying, frozenset()
        lab.fabric.send(lab.fabric.light(self.health))
        lab.ranks.kill(lab.gpus(dying))

    async def _set_dcn(self) -> None:
        await asyncio.wrap_future(self._tools.submit(lambda: self._lab.fabric.set_dcn(self._dcn)))

    async def _converge(self) -> None:
        await asyncio.wrap_future(self._tools.submit(self._lab.fabric.converge))

    def _follow_slow_fibres(self) -> None:
        """A GPU's port is shaped, not the fibre, so the slowness follows whichever ports are switched onto it."""
        if not self.health.slow_fibres and not self._slowed_ports:
            return
        shares = dict.fromkeys(self._slowed_ports, 1.0)
        for live in self._lab.rings.groups:
            for near, far in live.ring.links:
                if share := self.health.slow_fibres.get(fibre(near.node, far.node)):
                    shares |= {near: share, far: share}
        self._slowed_ports = {port for port, share in shares.items() if share < 1}

        async def shape() -> None:
            for work in [self._tools.submit(self._lab.fabric.set_hbd_share, *item) for item in shares.items()]:
                await asyncio.wrap_future(work)

        self._lab.start_task(shape())
