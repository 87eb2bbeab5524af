"""The loaders on the flow engine: a request is held at its server, and its answer is a flow."""

from dataclasses import dataclass
from functools import partial
from ipaddress import IPv4Address

import numpy as np

from hbdlab.core.errors import ExperimentError
from hbdlab.emulator.data.account import Account
from hbdlab.emulator.data.dataset import Dataset
from hbdlab.emulator.data.feed import Feed
from hbdlab.emulator.data.protocol import (
    FIRST_READER_PORT,
    RETRY_S,
    Admission,
    chunk_bytes,
    response_head,
    server_address,
)
from hbdlab.emulator.data.reads import Read, Request
from hbdlab.emulator.data.spec import ServerFault
from hbdlab.emulator.events import Emit, Noted, Steps
from hbdlab.emulator.flow.clock import Clock
from hbdlab.emulator.flow.control import ControlPlane
from hbdlab.emulator.flow.dcn import FluidDcn
from hbdlab.emulator.flow.job import TrainingJob
from hbdlab.emulator.flow.network import Transfer
from hbdlab.emulator.flow.phases import dp_rings
from hbdlab.emulator.flow.sharing import Paths
from hbdlab.emulator.spec import RunSpec
from hbdlab.topologies.dcn.ecmp import Headers
from hbdlab.topologies.health import Health


@dataclass(eq=False)
class _Fetch:
    """One attempt at a request. The answer flows in legs, each ending where a batch would be whole."""

    read: Read
    request: Request
    leg_ends: int = 0
    aim: int = 0
    """The samples that the leg completes, as far as this request goes."""
    over: bool = False


class FlowLoading:
    def __init__(
        self, spec: RunSpec, clock: Clock, dcn: FluidDcn, job: TrainingJob, control: ControlPlane, emit: Emit
    ) -> None:
        assert spec.data
        self._spec, self._data, self._clock, self._dcn = spec, spec.data, clock, dcn
        self._job, self._control, self._emit = job, control, emit
        self._dataset = Dataset(self._data)
        self._feed = Feed(self._dataset, self._start, self._cancel)
        self._account = Account(spec, self._data, self._feed, emit)
        self._ports = clock.network.add_links(np.full(self._data.servers, self._data.server_bps))
        self._admissions = [Admission(self._data.latency_s, self._data.slots) for _ in self._data.tors]
        self._next_turn = [0.0] * self._data.servers
        self._fetches: dict[Read, dict[Request, _Fetch]] = {}
        self._flowing: dict[_Fetch, Transfer] = {}
        self._paths: dict[tuple[int, int, int], Paths] = {}
        self._health, self._cut_off, self._dead = Health(), set[int](), set[int]()
        self._account.dp_alone_s = self._time_dp()
        clock.watchers.append(self._watch)
        for fault in self._data.faults:
            clock.at(fault.at_s, partial(self._inject, fault))

    def _time_dp(self) -> float | None:
        if not (rings := dp_rings(self._spec, self._job.groups, self._dcn)):
            return None
        network = self._clock.network
        transfer = network.start(rings.paths, rings.sizes)
        seconds = network.next_end() - network.now + rings.latency_s
        network.cancel(transfer)
        return seconds

    def before_step(self) -> None:
        clock, job = self._clock, self._job
        self._account.begin_waiting(clock.now, len(job.groups))
        self._feed.regroup(groups := set(job.groups))
        while not self._feed.ready:
            if not clock.wait():
                raise ExperimentError(f"step {job.steps_done + 1} has no data: the Fat-Tree has no path left for it")
            if job.groups != groups:
                self._feed.regroup(groups := set(job.groups))
        self._account.end_waiting(clock.now, len(job.groups))
        self._feed.take()

    def after_step(self, steps: Steps) -> None:
        self._feed.commit(self._job.groups)
        self._account.step_ended(steps, disturbed=self._health != Health())

    def routes_changed(self) -> None:
        self._paths.clear()
        for fetch, leg in self._flowing.items():
            self._clock.network.reroute(leg, self._path(fetch))

    def finish(self) -> None:
        self._feed.stop()
        self._account.report(self._clock.now)

    def _inject(self, fault: ServerFault) -> None:
        self._emit(Noted(self._clock.now, "data", str(fault)))
        if fault.up:
            self._dead.discard(fault.server)
        else:
            self._dead.add(fault.server)
            self._admissions[fault.server] = Admission(self._data.latency_s, self._data.slots)
            self._break_off()

    def _watch(self) -> None:
        for fetch in [fetch for fetch, leg in self._flowing.items() if leg.done]:
            if not fetch.over:
                self._leg_ended(fetch)
        if self._control.health is not self._health:
            self._health, tree = self._control.health, self._spec.cluster.tree
            self._feed.lose(self._health.without_ranks(tree))
            stranded = set(map(tree.tor_of, self._health.stranded(tree)))
            self._cut_off = {server for server, tor in enumerate(self._data.tors) if tor in stranded}
            self._break_off()

    def _break_off(self) -> None:
        """Fail the requests of the servers that cannot answer."""
        for fetch in [fetch for fetches in self._fetches.values() for fetch in fetches.values()]:
            if not fetch.over and self._unreachable(fetch.request.server):
                self._fail(fetch)

    def _unreachable(self, server: int) -> bool:
        return server in self._dead or server in self._cut_off

    def _start(self, read: Read) -> None:
        self._fetches[read] = {}
        for request in read.requests:
            self._send(read, request)

    def _cancel(self, read: Read) -> None:
        for fetch in self._fetches.pop(read, {}).values():
            self._abandon(fetch)

    def _send(self, read: Read, request: Request) -> None:
        if read not in self._fetches:
            return
        fetch = self._fetches[read][request] = _Fetch(read, request)
        if self._unreachable(request.server):
            self._fail(fetch)
            return
        held_s = self._admissions[request.server].hold(self._clock.now)
        there_and_back_s = 2 * self._path(fetch).link.size * self._spec.hop_latency_s
        size = request.stop + (not self._data.small_files)  # a shard ends in blocks that nobody asks for
        head = len(response_head(request.position, request.stop, size, held_s))
        self._clock.at(self._clock.now + held_s + there_and_back_s, partial(self._answer, fetch, head))

    def _answer(self, fetch: _Fetch, head: int) -> None:
        """Small files take their first turns one by one. As pure fluids, equal ones would stay in step for ever."""
        data, request = self._data, fetch.request
        if not data.small_files or fetch.over:
            self._next_leg(fetch, head)
            return
        begins = max(self._clock.now, self._next_turn[request.server])
        first_chunk = head + min(request.stop - request.position, chunk_bytes(data.server_bps))
        self._next_turn[request.server] = begins + 8 * first_chunk / data.server_bps
        self._clock.at(begins, partial(self._next_leg, fetch, head))

    def _fail(self, fetch: _Fetch) -> None:
        self._abandon(fetch)
        self._account.failed(fetch.request.server, self._clock.now, fetch.request.path)
        self._clock.at(self._clock.now + RETRY_S, partial(self._send, fetch.read, fetch.request))

    def _abandon(self, fetch: _Fetch) -> None:
        """What had come by now stays with the reader."""
        fetch.over, request = True, fetch.request
        if leg := self._flowing.pop(fetch, None):
            self._clock.network.cancel(leg)
            came = max(0, fetch.leg_ends - max(1, round(leg.left[0])) - request.position)
            self._account.servers[request.server].bytes += came
            request.position += came

    def _next_leg(self, fetch: _Fetch, head: int = 0) -> None:
        if fetch.over:
            return
        read, request = fetch.read, fetch.request
        fetch.aim = max(fetch.aim, self._feed.wanted_next(read))
        while (ends := read.needs(request.column, fetch.aim)) <= request.position:
            fetch.aim = min(fetch.aim + self._data.batch, read.span.samples)
        fetch.leg_ends = ends
        self._flowing[fetch] = self._clock.network.start(self._path(fetch), [head + ends - request.position])

    def _leg_ended(self, fetch: _Fetch) -> None:
        read, request = fetch.read, fetch.request
        del self._flowing[fetch]
        self._account.heard(request.server, self._clock.now, fetch.leg_ends - request.position)
        request.position = fetch.leg_ends
        if request.position == request.stop:
            self._account.servers[request.server].requests += 1
            fetch.over = True
        if (whole := read.whole()) > read.arrived:
            if rotten := [each for each in self._dataset.rotten if 0 <= each - read.span.first < whole]:
                raise read.corrupt(min(rotten))
            if whole == read.span.samples:
                del self._fetches[read]
            self._feed.arrived(read, whole)
        self._next_leg(fetch)

    def _path(self, fetch: _Fetch) -> Paths:
        """From the server to the reader's GPU. Requests and acknowledgements are too small to count."""
        key = server, node, lane = fetch.request.server, fetch.read.node, fetch.read.lane
        if key not in self._paths:
            dcn, tor = self._dcn, self._data.tors[server]
            gpu = np.array([node * self._spec.cluster.ring.gpus_per_node])
            source = np.array([int(IPv4Address(server_address(0, server))) + (tor << 16)])
            headers = Headers(source, dcn.address_of(gpu), FIRST_READER_PORT + lane)
            between = dcn.between_tors(np.array([tor]), dcn.tor_of(gpu), headers)
            self._paths[key] = Paths.of([[self._ports[server], *between.link, dcn.to_gpu[gpu[0]]]])
        return self._paths[key]
