"""The loaders on the flow engine: a request is held at its server, and its answer is a flow."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from hbdlab.emulator.data.loading import Loading
from hbdlab.emulator.data.protocol import FIRST_READER_PORT, RETRY_S, Admission, chunk_bytes, response_head
from hbdlab.emulator.data.reads import Read, Request
from hbdlab.emulator.data.spec import DataSpec, ServerFault
from hbdlab.emulator.flow.sharing import Paths
from hbdlab.emulator.flow.simulation import Simulation
from hbdlab.emulator.flow.transfers import FluidTransfer
from hbdlab.emulator.job.engine import Engine
from hbdlab.emulator.spec import RunSpec
from hbdlab.topologies.addresses import server_number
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


class FlowLoading(Loading[Simulation]):
    def __init__(self, spec: RunSpec, data: DataSpec) -> None:
        super().__init__(spec, data)
        self._admissions = [Admission(data.latency_s, data.slots) for _ in data.tors]
        self._next_turn = [0.0] * data.servers
        self._fetches: dict[Read, dict[Request, _Fetch]] = {}
        self._flowing: dict[_Fetch, FluidTransfer] = {}
        self._paths: dict[tuple[int, int, int], Paths] = {}
        self._new_health: Health | None = None
        self._cut_off: set[int] = set()
        self._dead: set[int] = set()

    async def start(self, platform: Simulation) -> None:
        await super().start(platform)
        self._clock, self._dcn = platform.scheduler, platform.dcn
        self._ports = self._clock.network.add_links(np.full(self._data.servers, self._data.server_bps))
        self._clock.watchers.append(self._watch)
        self._dcn.route_listeners.append(self._reroute)

    async def rehearse(self, engine: Engine) -> None:
        if self._account.beside_a_model:
            return
        for collective in self._spec.job.workload.alone("dp").collectives():
            self._account.dp_alone_s = self.platform.collectives.dp_alone_s(collective)

    def changed(self, health: Health) -> None:
        """The faults of one moment count as one, once the answers that end at that moment have come."""
        self._new_health = health

    def finish(self) -> None:
        self._feed.stop()  # which counts what was on its way
        super().finish()

    def _reroute(self) -> None:
        self._paths.clear()
        for fetch, leg in self._flowing.items():
            self._clock.network.reroute(leg, self._path(fetch))

    async def _strike_server(self, fault: ServerFault) -> None:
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
        health, self._new_health = self._new_health, None
        if health:
            super().changed(health)
            stranded_tors = self._spec.cluster.dcn.stranded_tors(health.dead_switches, health.cut_uplinks)
            self._cut_off = {server for server, tor in enumerate(self._data.tors) if tor in stranded_tors}
            self._break_off()

    def _break_off(self) -> None:
        """Fail the requests of the servers that cannot answer."""
        for fetch in [fetch for fetches in self._fetches.values() for fetch in fetches.values()]:
            if not fetch.over and self._unreachable(fetch.request.server):
                self._fail(fetch)

    def _unreachable(self, server: int) -> bool:
        return server in self._dead or server in self._cut_off

    def _start_read(self, read: Read) -> None:
        self._fetches[read] = {}
        for request in read.requests:
            self._send(read, request)

    def _cancel_read(self, read: Read) -> None:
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
            gpu = np.array([node * self._spec.cluster.hbd.gpus_per_node])
            source = np.array([server_number(tor, server)])
            headers = Headers(source, dcn.address_of(gpu), FIRST_READER_PORT + lane)
            between = dcn.between_tors(np.array([tor]), dcn.tor_of(gpu), headers)
            self._paths[key] = Paths.of([[self._ports[server], *between.link, dcn.to_gpu[gpu[0]]]])
        return self._paths[key]
