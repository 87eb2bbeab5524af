"""The soak's part inside the lab: it strikes, waits for the invariants, and weighs the sandbox's processes."""

import asyncio
import gc
import json
import os
import random
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import chain

from fault_draws import draw_fault, undoing
from footprints import footprints
from processes import family

from hbdlab.core.errors import ExperimentError
from hbdlab.emulator.events import Event, Noted, Steps
from hbdlab.emulator.extension import Extension
from hbdlab.emulator.job.groups import JobGroups
from hbdlab.emulator.packet.circuits.optical_ring import OpticalRing
from hbdlab.emulator.packet.lab import Lab
from hbdlab.emulator.spec import RunSpec
from hbdlab.experiments.check.invariants import Snapshot
from hbdlab.experiments.check.tenancy import SharedSnapshot
from hbdlab.topologies.faults import Fault
from hbdlab.topologies.nodes import Group

OVER = "the soak is over"
_WEIGHINGS = 4
_MOST_AT_ONCE = 4
_PATIENCE_S = 15.0
_FAULTS = {
    "fail node": 8,
    "hang node": 3,
    "drain node": 1,
    "slow node": 1,
    "cut fibre": 2,
    "slow fibre": 1,
    "lose fibre": 1,
    "fail domain": 1,
    "slow domain": 1,
    "fail switch": 1,
    "slow switch": 0.5,
    "cut uplink": 1,
    "slow uplink": 0.5,
    "lose uplink": 1,
}
_CONTROLLER_FAULTS = {"stop controller": 2, "restart controller": 1}


@dataclass(frozen=True)
class SoakSpec:
    """It joins a run as the section of a scenario does."""

    faults: int
    seed: int

    def create(self, spec: RunSpec, engine: str) -> "Soak":
        return Soak(spec, self)


class Soak(Extension[Lab]):
    def __init__(self, spec: RunSpec, soak: SoakSpec) -> None:
        self._spec, self._count, self._draw = spec, soak.faults, random.Random(soak.seed)
        # A new controller has forgotten what the last one leaked, so beside a program it lives throughout.
        self._weights = _FAULTS if spec.job.program else _FAULTS | _CONTROLLER_FAULTS
        self._cures: list[Fault] = []
        self._struck: Counter[str] = Counter()
        self._steps: Counter[str | None] = Counter()
        self._last = "the start"

    async def start(self, platform: Lab) -> None:
        await super().start(platform)
        emit = platform.emit

        def count_steps(event: Event) -> None:
            if isinstance(event, Steps):
                self._steps[event.job] += 1
            emit(event)

        platform.emit = count_steps
        platform.scheduler.start_service(self._soak())

    async def _soak(self) -> None:
        while self.elapsed_s < 1:  # by then every job has arrived, and has its last size
            await asyncio.sleep(0.05)
        for weighing in range(1, _WEIGHINGS + 1):
            while self._struck.total() + len(self._cures) < self._count * weighing / _WEIGHINGS:
                await self._inject(self._next_fault())
                if self._draw.random() < 0.8:  # otherwise the next falls in the middle of this one's repair
                    await self._check(steps=self._draw.random() < 0.5)
            while self._cures:
                await self._inject(self._cures.pop())
            await self._check(steps=True)
            await self._until_none(self._unconnected)
            await self._weigh()
        raise ExperimentError(OVER)

    def _next_fault(self) -> Fault:
        draw = self._draw
        if draw.random() < len(self._cures) / _MOST_AT_ONCE:
            return self._cures.pop(draw.randrange(len(self._cures)))
        while True:
            fault = draw_fault(draw, self._spec.cluster, self._weights)
            if fault.kind in ("stop", "restart") and self.platform.injector.health.controller_stopped:
                continue
            if (cure := undoing(fault)) and cure not in self._cures:
                self._cures.append(cure)
            return fault

    async def _inject(self, fault: Fault) -> None:
        self._struck[fault.kind] += 1
        self._last = f"fault {self._struck.total()}, {fault}"
        await self.platform.injector.inject(replace(fault, at_s=self.elapsed_s))

    async def _check(self, *, steps: bool) -> None:
        await self._until_none(self._violations)
        if steps:
            before = self._steps.copy()
            await self._until_none(lambda: self._violations() or self._idle_jobs(before))

    async def _until_none(self, find: Callable[[], list[str]]) -> None:
        deadline = time.monotonic() + _PATIENCE_S
        while True:
            await asyncio.sleep(0.02)
            if not (wrong := find()):
                return
            if time.monotonic() > deadline:
                raise ExperimentError(f"after {self._last}: {'; '.join(wrong)}; {self.platform.injector.health}")

    def _jobs(self) -> dict[str | None, JobGroups]:
        groups = self.platform.groups
        return {name: tenant.groups for name, tenant in groups.tenants.items()} if self._spec.jobs else {None: groups}

    def _idle_jobs(self, steps_before: Counter[str | None]) -> list[str]:
        """Those that could step, and have not."""
        able = [name for name, groups in self._jobs().items() if groups and not groups.hung]
        return [f"{name or 'the job'} finishes no step" for name in able if self._steps[name] == steps_before[name]]

    def _unconnected(self) -> list[str]:
        """A controller that is still starting has yet to reach its size."""
        hbd = self.platform.hbd
        lacks_one = isinstance(hbd, OpticalRing) and not hbd.controller_has_every_switch()
        return ["a switch has no controller"] if lacks_one else []

    def _violations(self) -> list[str]:
        lab, health = self.platform, self.platform.injector.health
        groups = list(chain(*self._jobs().values()))
        nodes = list(chain(*groups))
        damage, hbd = health.damage(self._spec.cluster), self._spec.cluster.hbd
        wrong = ["a node is in two groups"] if len(set(nodes)) < len(nodes) else []
        for group in groups:
            if damage.nodes.intersection(group) or damage.fibres.intersection(hbd.fibres_of(group)):
                wrong.append(f"{group} runs on broken hardware")
            if not hbd.can_form(group):
                wrong.append(f"the fabric cannot form {group}")
        if len(self._spec.extensions) > 1:  # the other is a detector
            wrong += [f"n{node} is hung, and not drained" for node in health.hung - health.drained]
        if health.controller_stopped:
            return wrong
        return wrong + (self._wrong_circuits(groups) if isinstance(lab.hbd, OpticalRing) else self._unused_room(groups))

    def _wrong_circuits(self, groups: list[Group]) -> list[str]:
        lab = self.platform
        state = self._spec.cluster, self._spec.job.demand, lab.injector.health, dict(lab.hbd.rings.circuits)
        snapshot = Snapshot(*state)
        if self._spec.jobs:
            tenants = lab.groups.tenants.values()
            demands = tuple(replace(tenant.demand, started=bool(tenant.seat)) for tenant in tenants)
            snapshot = SharedSnapshot(*state, jobs=demands, owned={each.name: sorted(each.rings) for each in tenants})
        wrong = [violation.message for violation in snapshot.violations()]
        if sorted(ring.nodes for ring in snapshot.rings) != sorted(groups):
            wrong.append("the lit rings are not those that probes crossed and the jobs run on")
        return wrong

    def _unused_room(self, groups: list[Group]) -> list[str]:
        hbd, demand = self._spec.cluster.hbd, self._spec.job.demand
        size, damage = demand.tp // hbd.gpus_per_node, self.platform.injector.health.damage(self._spec.cluster)
        uncut = [pool for pool in hbd.pools(size) if damage.fibres.isdisjoint(hbd.fibres_of(tuple(pool)))]
        fit = min(demand.groups, sum(len(set(pool) - damage.nodes) // size for pool in uncut))
        return [] if len(groups) == fit else [f"{len(groups)} groups run, and {fit} fit"]

    async def _weigh(self) -> None:
        # A spare keeps the connections of the group that it last was in, so their number is a matter of luck.
        in_use = set(chain(*chain(*self._jobs().values())))
        for spare in set(range(self._spec.cluster.hbd.nodes)) - in_use:
            await self.platform.injector.restart_ranks(spare)
        gc.collect()  # or cycles that await a full collection, up to about 2 MiB, would pass for a leak
        looks = []
        for _ in range(5):
            await asyncio.sleep(0.06)
            looks.append(footprints(family(1)))
        # The least of each, since a file may be open, or a tool running, for a moment.
        lasting = [kind for kind in looks[0] if all(kind in look for look in looks)]
        least = {kind: list(map(min, zip(*(look[kind] for look in looks), strict=True))) for kind in lasting}
        in_memory = os.statvfs("/run")
        files = in_memory.f_files - in_memory.f_ffree
        message = json.dumps({"footprints": least, "files": files, "struck": self._struck})
        self.platform.emit(Noted(self.platform.scheduler.now, "soak", message))
