"""The loaders in the packet lab. The readers run in the lab's own loop, on sockets in their GPUs' namespaces."""

from __future__ import annotations

import asyncio
import socket
import struct
import time
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from hbdlab.core.errors import ExperimentError
from hbdlab.emulator.data import hosts, pace
from hbdlab.emulator.data.account import Account
from hbdlab.emulator.data.client import Client
from hbdlab.emulator.data.dataset import Dataset
from hbdlab.emulator.data.feed import Feed
from hbdlab.emulator.data.ledger import total
from hbdlab.emulator.data.protocol import FIRST_READER_PORT, HTTP_PORT, server_address
from hbdlab.emulator.data.reads import Read
from hbdlab.emulator.data.spec import server_name
from hbdlab.emulator.events import Noted, Steps, Warned
from hbdlab.emulator.packet.network import devices as at
from hbdlab.emulator.packet.network.counters import since
from hbdlab.emulator.packet.network.topo import ClusterTopo
from hbdlab.emulator.packet.parts import Part
from hbdlab.emulator.packet.sandbox.children import Channel, spawn
from hbdlab.emulator.packet.sandbox.namespaces import inside
from hbdlab.emulator.spec import RunSpec
from hbdlab.topologies.health import Health
from hbdlab.topologies.nodes import Group, gpu_name

if TYPE_CHECKING:
    from hbdlab.emulator.packet.job import TrainingJob
    from hbdlab.emulator.packet.lab import Lab

_WINDOW_S = 0.25
_REPORT_S = 2.0
_REHEARSALS = 3
_SUMMED_BYTES = 16 << 20
"""A dataset up to this size has its checksum worked out even if no epoch will need it."""


class PacketLoading(Part):
    def __init__(self, spec: RunSpec) -> None:
        assert spec.data
        self._spec, self._data, self._dataset = spec, spec.data, Dataset(spec.data)
        self._supervisor = spawn("hbd-storage", partial(hosts.supervise, spec.data))
        self._feed = Feed(self._dataset, lambda read: self._client.start(read), lambda read: self._client.cancel(read))
        self._news = asyncio.Event()
        self._switched: asyncio.Queue[object] = asyncio.Queue()
        self._loading = False
        self._windows: list[pace.Window] = []
        self._reported = 0.0
        self._slowest_bps = min(spec.dcn_bps, spec.data.server_bps)

    def extend(self, topo: ClusterTopo) -> None:
        hosts.add_hosts(topo, self._data)

    async def start(self, lab: Lab) -> None:
        self._lab, data, spec = lab, self._data, self._spec
        hosts.configure_hosts(lab.fabric, spec, data)
        lab.counters.leave_out(map(server_name, range(data.servers)), partial(hosts.storage_share, data))
        lost = ExperimentError("a storage server could not start; check that the machine has memory to spare")
        self._channel = Channel(self._supervisor, self._switched.put_nowait, partial(lab.fail, lost))
        for server in range(data.servers):
            await self._switch(server, up=True)
        self._account = Account(spec, data, self._feed, lab.emit)
        self._client = Client(self._dataset, self._dial, self._account, self._arrived, lab.fail)
        may_end_an_epoch = spec.job.steps * spec.demand.groups * data.batch >= data.samples
        if may_end_an_epoch or data.samples * self._dataset.record_bytes <= _SUMMED_BYTES:
            self._feed.ledger.expected = total([self._dataset.entry(each).checksum for each in range(data.samples)])
        lab.rings.listeners.append(lambda broken, formed: self._news.set())

    async def rehearse(self, job: TrainingJob) -> None:
        """Time DP alone, and again if the host held it up. The pause refills the shapers, as a step's TP does."""
        timings: list[tuple[float, float]] = []
        while len(timings) < _REHEARSALS and (timing := await job.time_dp()):
            timings.append(timing)
            self._account.dp_alone_s, wire_s = min(timings)
            if self._account.dp_alone_s <= 1.02 * wire_s:
                return
            await asyncio.sleep(min(1.0, 8 * at.MTU / self._spec.dcn_bps))
        if timings and (ratio := min(timings)[0] / min(timings)[1]) > 1 + pace.TOLERANCE:
            message = (
                f"DP alone took {ratio:.2f} times as long as its links need, so data.dp_alone_s and data.dp_slowdown "
                "are the host's; raise slowdown or job.dp_bytes, or stop other programs"
            )
            self._lab.emit(Warned(time.monotonic(), message))

    async def run(self) -> None:
        for fault in self._data.faults:
            await asyncio.sleep((self._lab.journal.zero or 0) + fault.at_s - time.monotonic())
            self._lab.emit(Noted(time.monotonic(), "data", str(fault)))
            await self._switch(fault.server, up=fault.up)

    async def before_step(self, groups: Sequence[Group]) -> None:
        if not self._loading:
            self._loading = True
            self._begin_window()
            self._lab.start_service(self._watch())
        self._account.begin_waiting(now := time.monotonic(), len(groups))
        self._feed.regroup(groups)
        while not self._feed.ready:
            self._news.clear()
            await self._news.wait()
            self._feed.regroup(groups := [live.nodes for live in self._lab.rings.groups])
            now = time.monotonic()
        self._account.end_waiting(now, len(groups))
        self._feed.take()

    async def after_step(self, steps: Steps, groups: Sequence[Group]) -> None:
        self._feed.commit(groups)
        self._account.step_ended(steps, disturbed=self._lab.injector.health != Health())
        if steps.step == self._spec.job.steps:
            self._feed.stop()
        elif steps.t - self._reported > _REPORT_S:  # for a run that is interrupted
            self._reported = steps.t
            self._account.report(steps.t)

    def changed(self, health: Health) -> None:
        self._feed.lose(health.without_ranks(self._spec.cluster.tree))
        self._news.set()

    def finish(self) -> None:
        if not self._loading:
            return
        now, account = time.monotonic(), self._account
        account.report(now)
        self._end_window()
        waited_s = sum(stop - start for start, stop in account.waits)
        run_s = account.elapsed_s(now)
        if doubt := pace.doubt(self._client.exchanges, self._windows, self._slowest_bps, waited_s, run_s):
            self._lab.emit(Warned(now, doubt, invalidates=True))

    async def _switch(self, server: int, *, up: bool) -> None:
        self._channel.send((server, up))
        await self._switched.get()

    def _arrived(self, read: Read, samples: int) -> None:
        self._feed.arrived(read, samples)
        if self._feed.ready:
            self._news.set()

    def _dial(self, node: int, lane: int, server: int) -> tuple[socket.socket, tuple[str, int]]:
        with inside(gpu_name(node, 0)):
            end = socket.socket(socket.AF_INET, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
        end.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # Closing resets the connection, so its port is free at once and the server stops sending.
        end.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        end.bind((at.dcn_address(self._spec.cluster.tree, node, 0), FIRST_READER_PORT + lane))
        return end, (server_address(self._data.tors[server], server), HTTP_PORT)

    async def _watch(self) -> None:
        """Note how full the links are, and notice a server that has fallen silent."""
        data, slowed = self._data, [fault.value for fault in self._spec.faults if fault.kind == "slow"]
        frame_s = 8 * at.MTU / self._slowest_bps / min([1.0, *slowed])
        while True:
            await asyncio.sleep(max(_WINDOW_S, 10 * frame_s))
            if not self._lab.timing_a_recovery():
                self._end_window()
                self._client.check_silence(data.timeout_s + data.latency_s + 20 * frame_s)

    def _begin_window(self) -> None:
        self._window = time.monotonic(), self._lab.counters.dcn(guests=True), self._lab.injector.changes

    def _end_window(self) -> None:
        start, before, changes = self._window
        self._begin_window()
        stop, after, _ = self._window
        health = self._lab.injector.health
        # TCP backs off after a loss, so no link need be full while the Fat-Tree is in trouble.
        troubled = changes != self._lab.injector.changes or health.dead_switches or health.cut_uplinks
        wire_s = stop - start if troubled else self._lab.fabric.wire_time_s(since(before, after))
        self._windows.append(pace.Window(start, stop, wire_s))
