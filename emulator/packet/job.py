"""The training job on real packets. It knows nothing of the controller: it runs on whichever rings exist."""

import asyncio
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import count
from statistics import median

from hbdlab.controllers.placement.dp_layout import dp_layout
from hbdlab.core.errors import ExperimentError
from hbdlab.emulator.events import Steps
from hbdlab.emulator.packet.circuits.rings import LiveRing
from hbdlab.emulator.packet.lab import Lab
from hbdlab.emulator.packet.network import devices as at
from hbdlab.emulator.packet.network.counters import since
from hbdlab.emulator.packet.ranks.pool import Gpu, Operation
from hbdlab.emulator.packet.ranks.rank import Lane
from hbdlab.emulator.workloads.collectives import port_bytes, stages
from hbdlab.topologies.nodes import fibre

_RETRY_S = 0.05
_MOST_RETRIES = 100
_MOST_NEEDLESS_BREAKS = 20
"""Of one step, for each group, with no fault in the second before."""


def tp_lanes(live: LiveRing) -> dict[Gpu, tuple[Lane, ...]]:
    """Half of the data goes each way round."""
    links = live.ring.links
    lanes: dict[Gpu, tuple[Lane, ...]] = {}
    for place, (near, far) in enumerate(links):
        previous, behind = links[place - 1]
        onward = at.HBD_DEVICES[near.side], at.hbd_address(*far[:2])
        back = at.HBD_DEVICES[behind.side], at.hbd_address(*previous[:2])
        lanes[near[:2]] = Lane(place, *onward, *back), Lane(-place % len(links), *back, *onward)
    return lanes


def dp_lanes(lab: Lab) -> list[dict[Gpu, tuple[Lane, ...]]]:
    """The lanes of each DP ring, for the groups that exist now."""
    spec, rings = lab.spec, []
    for nodes in dp_layout(spec.cluster, [live.nodes for live in lab.rings.groups], spec.demand.dp).rings():
        for gpu in range(spec.cluster.ring.gpus_per_node):
            devices, addresses = zip(*(lab.dp_endpoint(node, gpu) for node in nodes), strict=True)
            lanes: dict[Gpu, tuple[Lane, ...]] = {}
            for place, (node, device) in enumerate(zip(nodes, devices, strict=True)):
                after, before = addresses[(place + 1) % len(nodes)], addresses[place - 1]
                lanes[node, gpu] = (Lane(place, device, after, device, before),)
            rings.append(lanes)
    return rings


class TrainingJob:
    """``hope`` tells whether anything is still to come that could bring a group back."""

    def __init__(self, lab: Lab, hope: Callable[[], bool]) -> None:
        self._lab, self._spec, self._hope = lab, lab.spec, hope
        self._dp_bytes = lab.spec.job.dp_bytes
        self.steps_done = 0
        self.communicating = False
        self._wake = asyncio.Event()
        self._tp: dict[LiveRing, Operation] = {}
        self._tp_epochs: dict[LiveRing, int] = {}
        self._dp_epoch: int | None = None
        self._dp_lanes: list[dict[Gpu, tuple[Lane, ...]]] | None = None
        self._epochs = {"tp": count(), "dp": count()}
        self._interrupted = False
        self._retries = self._needless_breaks = 0
        self._awaited, self._patience_ends = 0, 0.0
        lab.rings.listeners.append(self._rings_changed)

    def _rings_changed(self, broken: list[LiveRing], formed: list[LiveRing]) -> None:
        now = time.monotonic()
        if broken:
            before = len(self._lab.rings.groups) + len(broken)
            self._awaited = max(before, self._awaited if now < self._patience_ends else 0)
            self._patience_ends = now + self._spec.job.patience_s
        if self.communicating and now - self._lab.injector.last_at > 1:
            self._needless_breaks += len(broken)
        if self._needless_breaks > _MOST_NEEDLESS_BREAKS * self._spec.demand.groups:
            cause = "the controller keeps breaking healthy rings; try it with hbdlab check"
            self._lab.fail(ExperimentError(f"step {self.steps_done + 1} cannot finish: {cause}"))
        for live in broken:
            self._drop_tp(live)
        self._dp_lanes = self._dp_epoch = None
        self._interrupted |= self.communicating
        self._wake.set()

    def _drop_tp(self, live: LiveRing) -> None:
        self._tp_epochs.pop(live, None)
        if operation := self._tp.pop(live, None):
            self._lab.ranks.abort(operation)

    async def warm_up(self, *, with_dp: bool = True) -> None:
        """Make the connections and page the buffers in, untimed, as nccl-tests does. It sends one element."""
        job, dp_bytes = self._spec.job, self._dp_bytes
        self._lab.ranks.room, self._dp_bytes = max(job.tp_bytes, dp_bytes if self._spec.demand.dp > 1 else 0), 4
        await self._finish_tp(4)
        if with_dp:
            await self._run_dp()
        self._tp, self._dp_bytes = {}, dp_bytes

    async def step(self, tp_bytes: int, *, with_dp: bool = True) -> Steps:
        """Compute, then TP in every group, then DP. The event's times are ``time.monotonic()``."""
        lab, began = self._lab, time.monotonic()
        for part in lab.parts:
            await part.before_step([live.nodes for live in lab.rings.groups])
        await asyncio.sleep(self._spec.job.compute_s)
        self._interrupted, self.communicating = False, True
        self._retries = self._needless_breaks = 0
        changes, settled = lab.injector.changes, not lab.tasks
        dp = None
        while dp is None:
            await self._finish_tp(tp_bytes)
            dp = await self._run_dp() if with_dp else ([], 0.0, 0.0)
        (dp_operations, dp_s, dp_wire_s), tp, self._tp = dp, self._tp, {}
        self.steps_done += 1
        self.communicating = False
        # A broken ring starts again, but a change of rates or routes falls in the middle of what is timed.
        steady = settled and changes == lab.injector.changes
        wire_s = {live: self._wire_s(live, tp_bytes) for live in tp if steady or not self._slowable}
        return Steps(
            time.monotonic(),
            began,
            self.steps_done,
            1,
            len(tp),
            tp_s=median(operation.seconds for operation in tp.values()),
            dp_s=dp_s,
            tp_wrong=sum(operation.wrong for operation in tp.values()),
            dp_wrong=sum(operation.wrong for operation in dp_operations),
            interrupted=self._interrupted,
            tp_wire_s=median(wire_s.values()) if wire_s else None,
            tp_worst=max((tp[live].seconds / seconds for live, seconds in wire_s.items()), default=None),
            dp_wire_s=dp_wire_s if steady else None,
        )

    async def time_dp(self) -> tuple[float, float] | None:
        """One DP phase outside any step: its time, and its time on the wire. None without DP, or if aborted."""
        dp = await self._run_dp()
        return dp[1:] if dp and dp[0] else None

    @property
    def _slowable(self) -> bool:
        return any(fault.kind == "slow" and fault.fibre for fault in self._spec.faults)

    def _wire_s(self, live: LiveRing, size: int) -> float:
        spec, slowed = self._spec, self._lab.injector.health.slow_fibres
        share = min(slowed.get(fibre(near.node, far.node), 1.0) for near, far in live.ring.links)
        sending = 8 * port_bytes(spec.job.collective, spec.demand.tp, size) / (spec.hbd_bps / 2 * share)
        return sending + stages(spec.job.collective, spec.demand.tp) * spec.hop_latency_s

    async def _finish_tp(self, size: int) -> None:
        lab = self._lab
        while True:
            self._wake.clear()
            for live in lab.rings.groups:
                if live not in self._tp:
                    if live not in self._tp_epochs:
                        self._tp_epochs[live] = next(self._epochs["tp"])
                    work = "tp", self._tp_epochs[live], self._spec.job.collective, size
                    self._tp[live] = lab.ranks.run(tp_lanes(live), *work, self._wake.set)
                live.resumed_at = live.resumed_at or self._tp[live].running_since
            if failed := {live: operation for live, operation in self._tp.items() if operation.failure}:
                for live in failed:
                    self._drop_tp(live)
                await self._before_retrying(failed.values())
                continue
            patience_s = self._patience_ends - time.monotonic() if len(self._tp) < self._awaited else 0
            if self._tp and patience_s <= 0 and all(operation.done for operation in self._tp.values()):
                self._awaited = 0
                return
            self._interrupted |= patience_s > 0 or not self._tp
            if not self._tp and patience_s <= 0 and not self._hope():
                raise ExperimentError(
                    f"the job stopped after {self.steps_done} of {self._spec.job.steps} steps: no TP group exists, "
                    "and no repair is still to come"
                )
            with suppress(TimeoutError):
                async with asyncio.timeout(patience_s if patience_s > 0 else None if self._tp else _RETRY_S):
                    await self._wake.wait()

    async def _run_dp(self) -> tuple[list[Operation], float, float] | None:
        """Its operations, its time, and the time that its bytes need on the wire. None if it was aborted."""
        lab = self._lab
        if self._dp_lanes is None:
            self._dp_lanes = dp_lanes(lab)
        if not (rings := self._dp_lanes):
            return [], 0.0, 0.0
        if self._dp_epoch is None:
            self._dp_epoch = next(self._epochs["dp"])
        counted = lab.counters.dcn()
        size = self._dp_bytes
        operations = [lab.ranks.run(lanes, "dp", self._dp_epoch, "all-reduce", size, self._wake.set) for lanes in rings]
        while self._dp_lanes is rings and not any(operation.failure for operation in operations):
            if all(operation.done for operation in operations):
                reports = [report for operation in operations for report in operation.reports]
                seconds = max(report.ended for report in reports) - min(report.began for report in reports)
                wire_s = lab.fabric.wire_time_s(since(counted, lab.counters.dcn()))
                crossings = stages("all-reduce", max(map(len, rings))) * 6  # at most, through the core
                return operations, seconds, min(max(wire_s, seconds), wire_s + crossings * self._spec.hop_latency_s)
            self._wake.clear()
            await self._wake.wait()
        for operation in operations:
            lab.ranks.abort(operation)
        if self._dp_lanes is rings:
            self._dp_epoch = None
            await self._before_retrying(operation for operation in operations if operation.failure)
        return None

    async def _before_retrying(self, failed: Iterable[Operation]) -> None:
        """A connection can break while its ring stands, as when routes are converging."""
        self._interrupted = True
        self._retries += 1
        if self._retries > _MOST_RETRIES + self._spec.convergence_s / _RETRY_S:
            raise ExperimentError(f"step {self.steps_done + 1} keeps failing ({next(iter(failed)).failure})")
        await asyncio.sleep(_RETRY_S)
