"""The built network: its addresses, routes and rates, kept in step with the health of the hardware."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from operator import call
from socket import if_nametoindex

from hbdlab.core.errors import MachineError
from hbdlab.emulator.packet.network import devices
from hbdlab.emulator.packet.network.devices import DcnEndpoints, Endpoint
from hbdlab.emulator.packet.network.fast_mininet import LabNet
from hbdlab.emulator.packet.network.netlink import request, set_frames_at_once, set_link, set_queue_length
from hbdlab.emulator.packet.network.queues import renewed_queues
from hbdlab.emulator.packet.network.routing import add_address, set_neighbour, set_route, via
from hbdlab.emulator.packet.network.shaping import frames_at_once, shape
from hbdlab.emulator.packet.network.topo import ClusterTopo, End
from hbdlab.emulator.packet.network.tp_ports import connections_on_a_port, exchange_load, tp_crosses_the_dcn, tp_load
from hbdlab.emulator.packet.sandbox.namespaces import inside, set_sysctls
from hbdlab.emulator.packet.sandbox.tools import in_parallel, run_tool
from hbdlab.emulator.spec import RunSpec
from hbdlab.emulator.workloads.staged import StagedWorkload
from hbdlab.topologies.addresses import DCN_PREFIX, HBD_PREFIX, dcn_address, hbd_address, tor_prefix
from hbdlab.topologies.dcn.base import Uplink, tor_name
from hbdlab.topologies.dcn.routes import HASH_FIELDS, hash_seed
from hbdlab.topologies.health import Health
from hbdlab.topologies.nodes import GpuPort, domain_name, gpu_name

_ROUTER_QUEUE = 8000
"""Frames. Many flows meet at a router, and the fabric is to lose none, as RDMA's does not."""
_NOBODYS_MAC = "02:00:00:00:00:02"
_DEVICE_IS_DOWN = ("Nexthop device is not up", "Network is down", "No such process")
"""What ``ip route`` says of it, with and without the kernel's own words, and of a route that has just gone with it."""


@contextmanager
def _requests(name: str) -> Iterator[list[bytes]]:
    """Inside a host or a router. What is added to the list goes to its kernel at the end."""
    messages: list[bytes] = []
    with inside(name):
        try:
            yield messages
            if messages:
                request(messages)
        except OSError as error:
            raise MachineError(f"cannot set up the links of {name} ({error}); run hbdlab doctor") from None


class LabNetwork:
    def __init__(self, spec: RunSpec, topo: ClusterTopo) -> None:
        self._spec, self._dcn = spec, spec.cluster.dcn
        loads = [tp_load(own, each) for own in spec.each_job().values() for each in own.job.workload.collectives("tp")]
        self._connections = connections_on_a_port(spec)
        self._hbd_frames = frames_at_once(min((load.sent_bytes for load in loads), default=0))
        self.net = LabNet(topo)
        self.dp_endpoint: DcnEndpoints = self._dcn_endpoint
        """What a node's GPU uses for DP, and for TP where that crosses the DCN."""
        self.sharers: dict[tuple[str, str], int] = {}
        """How many GPUs use an end that has its own ``shaper``, by (sender, device)."""
        self._rates: dict[End, float] = {}
        self._down: set[End] = set()
        self._black_holes: set[End] = set()
        """Working switches' ends of dead uplinks, until the routes converge."""
        self._dcn_health = Health()
        self._uplinks_down_by_hand: frozenset[Uplink] = frozenset()
        self._routes: dict[str, dict[str, str]] = {}
        if isinstance(workload := spec.job.workload, StagedWorkload) and spec.cluster.hbd.domains:
            sent = [exchange_load(spec, workload.grid, each).sent_bytes for each in workload.exchanges]
            self._hbd_frames = frames_at_once(min(sent, default=0))  # any kind may take a domain's switch

    def configure(self, beside: Callable[[], None]) -> None:
        """Bring the hosts and the routers up. Much of that is waiting for the kernel, so ``beside`` runs meanwhile."""
        hbd = self._spec.cluster.hbd

        def gpus() -> None:
            for gpu in hbd.gpus():
                self._configure_gpu(*gpu)

        def routers() -> None:
            for router in (*self._dcn.switches, *map(domain_name, range(len(hbd.domains)))):
                self._configure_router(router)
            self.converge()

        in_parallel(call, [gpus, routers, beside])

    def _dcn_endpoint(self, node: int, gpu: int) -> Endpoint:
        return Endpoint(devices.DCN_DEVICE, dcn_address(self._dcn, node, gpu))

    def ends(self, name: str) -> list[End]:
        return [intf.end for intf in self.net[name].intfList()]

    def _shape(self, name: str, rates: dict[End, float]) -> None:
        if changed := {end: rate for end, rate in rates.items() if self._rates.get(end) != rate}:
            rates_bps = {end.device: rate for end, rate in changed.items() if not end.shaper}
            frames = {end.device: self._hbd_frames for end in changed if end.hbd}
            shape(name, rates_bps, self._spec.hop_latency_s, frames)
            for end, rate in changed.items():
                if end.shaper:
                    end.shaper(end, rate)
            self._rates.update(changed)

    def wire_time_s(self, sent: Mapping[tuple[str, str], int]) -> float:
        """How long the busiest link needs for these bytes, by (sender, device), at its present rate."""
        rates = {(end.node, end.device): rate for end, rate in list(self._rates.items())}
        return max(8 * sent.get(key, 0) / rate / self.sharers.get(key, 1) for key, rate in rates.items())

    def empty_queues(self, ends: Iterable[End]) -> None:
        """Drop all that waits to be sent at these ends."""
        by_name = defaultdict(list)
        for end in ends:
            by_name[end.node].append(end.device)
        for name, its_devices in by_name.items():
            with _requests(name) as messages:
                messages += renewed_queues(set(map(if_nametoindex, its_devices)))

    def shape_at_full_rate(self, name: str) -> None:
        self._shape(name, {end: end.rate_bps for end in self.ends(name) if end.rate_bps})

    def _routing(self, end: End) -> list[bytes]:
        """The neighbour and the fixed routes of an end, which the kernel drops whenever it goes down."""
        index = if_nametoindex(end.device)
        if end.device == devices.DCN_DEVICE:
            routes = [set_route(index, DCN_PREFIX, sender_bps=self._spec.dcn_bps, connections=self._connections)]
        elif end.device in devices.HBD_DEVICES and end.rate_bps:
            # A rank binds each socket to the port that it means, so each port routes the whole HBD.
            metric = devices.HBD_DEVICES.index(end.device) + 1
            routes = [
                set_route(index, HBD_PREFIX, metric=metric, sender_bps=end.rate_bps, connections=self._connections)
            ]
        else:
            routes = [set_route(index, address) for address in end.reaches]
        return [set_neighbour(index), *routes]

    def _raising(self, end: End) -> list[bytes]:
        return [set_link(if_nametoindex(end.device), up=True), *self._routing(end)]

    def _configure_gpu(self, node: int, gpu: int) -> None:
        name, spec = gpu_name(node, gpu), self._spec
        self.shape_at_full_rate(name)  # first, since the kernel must quieten a device that is up
        with _requests(name) as messages:
            in_the_dcn = if_nametoindex(devices.DCN_DEVICE)
            messages.append(add_address(in_the_dcn, dcn_address(self._dcn, node, gpu)))
            for end in self.ends(name):
                if end.hbd:
                    index = if_nametoindex(end.device)
                    messages += [
                        add_address(index, hbd_address(node, gpu)),
                        set_frames_at_once(index, self._hbd_frames),
                    ]
                if end.hbd or end.device == devices.DCN_DEVICE:
                    messages += self._raising(end)
            # So that the connections of an all-to-all, or of a model's parties, take turns frame by frame.
            if tp_crosses_the_dcn(spec) or isinstance(spec.job.workload, StagedWorkload):
                messages.append(set_frames_at_once(in_the_dcn, 1))

    def _configure_router(self, name: str) -> None:
        with inside(name):
            # A seed for each router, or every tier would make the same choice. Linux has the setting since 6.11.
            seed = hash_seed(self._spec.job.demand.seed, name)
            try:
                set_sysctls({"ipv4/fib_multipath_hash_seed": seed})
            except FileNotFoundError:  # then leaving out the protocol, which never varies, makes this tier differ
                if name.startswith("agg"):
                    set_sysctls({"ipv4/fib_multipath_hash_fields": HASH_FIELDS & ~0x4})
        with _requests(name) as messages:
            messages += [set_queue_length(if_nametoindex(end.device), _ROUTER_QUEUE) for end in self.ends(name)]
        self.shape_at_full_rate(name)
        with _requests(name) as messages:
            for end in self.ends(name):
                messages += self._raising(end)

    def set_hbd_share(self, port: GpuPort, share: float) -> None:
        """Slow a GPU's port, because the fibre that it is switched onto is slow."""
        name = gpu_name(port.node, port.gpu)
        end = next(end for end in self.ends(name) if end.device == devices.HBD_DEVICES[port.side])
        self._shape(name, {end: self._spec.hbd_bps / 2 * share})

    def set_dcn(self, health: Health) -> None:
        """Bring the DCN's links in line with ``health``. The routes follow in ``converge``."""
        before, self._dcn_health = self._dcn_health, health
        routers: Iterable[str] = self._dcn.switches
        if replace(before, dead=health.dead, cut=health.cut, drained=health.drained) == health:  # no switch differs
            gpus = self._spec.cluster.hbd.gpus(before.dead ^ health.dead)
            routers = {tor_name(self._dcn.attachment(*gpu)[0]) for gpu in gpus}
        for name in routers:
            shares = {end: self._share(end, health) for end in self.ends(name)}
            lost = [end for end, share in shares.items() if end.uplink and not share and end not in self._down]
            holes = set() if name in health.dead_switches else set(lost)
            self._set_black_holes(name, holes)
            self.set_shares(name, {end: share for end, share in shares.items() if end not in holes})

    def _set_black_holes(self, router: str, holes: set[End]) -> None:
        """These ends stay up and deliver nothing. Linux would route round an end that is down at once."""
        before = self._black_holes.intersection(self.ends(router))
        self._black_holes = self._black_holes - before | holes
        with _requests(router) as messages:
            messages += [set_neighbour(if_nametoindex(end.device), _NOBODYS_MAC) for end in holes - before]
            messages += [set_neighbour(if_nametoindex(end.device)) for end in before - holes]
        self.empty_queues(holes - before)

    def set_shares(self, name: str, shares: Mapping[End, float]) -> None:
        """Give ends in one namespace these shares of their rates. With none, an end goes down."""
        with _requests(name) as messages:
            for end, share in shares.items():
                if share == 0 and end not in self._down:
                    messages.append(set_link(if_nametoindex(end.device), up=False))
                    self._down.add(end)
                    if end.uplink:
                        self._doubt_routes(name)
                elif share and end in self._down:
                    messages += self._raising(end)
                    self._down.remove(end)
        self._shape(name, {end: end.rate_bps * share for end, share in shares.items() if share and end.rate_bps})

    def _doubt_routes(self, router: str) -> None:
        """The kernel drops routes with their link, so the next ``converge`` must install them all."""
        self._routes[router] = dict.fromkeys(self._routes[router], "")

    def held_down(self, end: End) -> bool:
        """Whether a fault has taken this end down."""
        return end in self._down

    def restore(self, raised: Collection[End], uplinks_down: frozenset[Uplink]) -> None:
        """Follow a user's own ``ip link set``: give ``raised`` their routes back, and avoid ``uplinks_down``."""
        for end in raised:
            # If it is down again, it will be restored when it is next raised.
            with suppress(MachineError), _requests(end.node) as messages:
                messages += self._routing(end)
            if end.uplink:
                self._doubt_routes(end.node)
        if uplinks_down != self._uplinks_down_by_hand or any(end.uplink for end in raised):
            self._uplinks_down_by_hand = uplinks_down
            self.converge()

    def _share(self, end: End, health: Health) -> float:
        if end.uplink:
            return health.uplink_share(end.uplink)
        if end.node in health.dead_switches or end.serves in health.dead:
            return 0.0
        return health.slow_in_the_dcn.get(end.node, 1.0)

    def converge(self) -> None:
        """Route every ToR's prefix over the shortest paths that ``set_dcn`` has left."""
        unusable = self._dcn_health.cut_uplinks | self._uplinks_down_by_hand
        table = replace(self._dcn_health, cut_uplinks=unusable).routes(self._dcn).tables()

        def install(name: str) -> None:
            before = self._routes.get(name, {})
            routes = {
                tor_prefix(tor): " ".join(f"nexthop {via(devices.device_to(hop))}" for hop in hops)
                for tor, hops in table.get(name, {}).items()
                if hops
            }
            lines = [f"route replace {prefix} {hops}" for prefix, hops in routes.items() if before.get(prefix) != hops]
            lines += [f"route flush exact {prefix}" for prefix in before.keys() - routes.keys()]
            self._routes[name] = routes
            try:
                if lines:
                    run_tool(name, ["ip"], lines)
            except MachineError as error:
                if not any(cause in str(error) for cause in _DEVICE_IS_DOWN):
                    raise
                self._routes[name] = before | routes
                self._doubt_routes(name)  # a user has just taken an uplink down, so ``restore`` is about to be called

        in_parallel(install, self._dcn.switches)
        holes, self._black_holes = self._black_holes, set()
        for router in {end.node for end in holes}:
            self.set_shares(router, {end: 0.0 for end in holes if end.node == router})
