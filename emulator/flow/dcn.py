"""The DCN as links of the fluid network."""

from collections.abc import Callable
from copy import copy

import numpy as np

from hbdlab.core.arrays import Floats, Ints
from hbdlab.emulator.flow.network import FluidNetwork
from hbdlab.emulator.flow.sharing import Paths
from hbdlab.topologies.addresses import gpu_number
from hbdlab.topologies.cluster import Cluster
from hbdlab.topologies.dcn.base import tor_name
from hbdlab.topologies.dcn.ecmp import Headers
from hbdlab.topologies.dcn.paths import PathFinder
from hbdlab.topologies.dcn.routes import DP_PORT
from hbdlab.topologies.health import Health


class FluidDcn:
    """GPUs are numbered ``node * gpus_per_node + gpu``. Every cable is two links, up and down."""

    def __init__(self, network: FluidNetwork, cluster: Cluster, gpu_bps: float, seed: int) -> None:
        self._network, self._dcn, self._gpu_bps = network, cluster.dcn, gpu_bps
        self._gpus_per_node = cluster.hbd.gpus_per_node
        gpus = cluster.hbd.nodes * self._gpus_per_node
        self.from_gpu = network.add_links(np.full(gpus, gpu_bps))
        self.to_gpu = network.add_links(np.full(gpus, gpu_bps))
        self._finder = PathFinder(cluster.dcn, seed)
        self.cables = self._finder.cables
        self._full_bps = np.array([self._dcn.rate_bps(cable, gpu_bps * self._gpus_per_node) for cable in self.cables])
        self._up = network.add_links(self._full_bps)
        self._down = network.add_links(self._full_bps)
        nowhere = network.add_links([0.0])
        self._link_of_way = np.concatenate([self._up, self._down, nowhere])
        self.route_listeners: list[Callable[[], None]] = []
        """Called when the routes have converged, so that flows under way can take them."""
        self.before_changes: list[Callable[[], None]] = []
        """Called before rates or routes change."""
        self.converged_for = Health()
        self.between_switches = slice(self.to_gpu[-1] + 1, int(nowhere[0]))
        """The numbers of the links that no GPU has to itself."""
        self._node_links: dict[str, Ints] = {}
        self.rate_changes = 0
        self.has_slow_ports = False
        self.also_carried: list[Callable[[], Floats]] = []
        """Each gives the bytes that crossed each way without being played out on the network."""

    def for_one_job(self) -> "FluidDcn":
        """The same links and routes, with listeners that go when the job does."""
        own = copy(self)
        own.route_listeners = []
        return own

    def node_links(self, name: str, rates_bps: Floats) -> Ints:
        """Links outside the DCN that belong to nodes. They are added once, and serve whichever job has those nodes."""
        if name not in self._node_links:
            self._node_links[name] = self._network.add_links(rates_bps)
        return self._node_links[name]

    def set_health(self, health: Health) -> None:
        """Rates change at once. Routes do not, so flows over a dead link stall until ``converge``."""
        for listener in self.before_changes:
            listener()
        self.rate_changes += 1
        slowed = health.slow_in_the_dcn
        rates = self._full_bps.copy()
        for cable in set(self._finder.cables_of([*health.dead_switches, *health.cut_uplinks, *slowed])):
            rates[cable] *= health.uplink_share(self.cables[cable])
        self._network.set_rates(np.append(self._up, self._down), np.append(rates, rates))
        tor_shares = np.array([slowed.get(tor_name(tor), 1.0) for tor in range(self._dcn.tors)])
        self.has_slow_ports = bool((tor_shares < 1).any())
        self._network.set_rates(self.to_gpu, self._gpu_bps * tor_shares[self.tor_of(np.arange(self.to_gpu.size))])

    def converge(self, health: Health) -> None:
        for listener in self.before_changes:
            listener()
        self.converged_for = health
        self._finder.converge(health.routes(self._dcn))
        for listener in self.route_listeners:
            listener()

    def loads(self) -> dict[str, list[int]]:
        """Bytes up and down each cable that has carried any."""
        carried = sum((count() for count in self.also_carried), self._network.carried[self.between_switches])
        both = np.rint(carried).reshape(2, -1).T
        used = np.flatnonzero(both.any(axis=1))
        loads = zip(used.tolist(), both[used].tolist(), strict=True)
        return {"-".join(self.cables[cable]): [int(up), int(down)] for cable, (up, down) in loads}

    def tor_of(self, gpus: Ints) -> Ints:
        tors, _ = self._dcn.attachment(*np.divmod(gpus, self._gpus_per_node))
        return tors

    def address_of(self, gpus: Ints) -> Ints:
        return gpu_number(self._dcn, *np.divmod(gpus, self._gpus_per_node))

    def between_gpus(self, sources: Ints, targets: Ints, port: int = DP_PORT) -> Paths:
        flows = np.arange(sources.size)
        headers = Headers(self.address_of(sources), self.address_of(targets), port)
        middle = self.between_tors(self.tor_of(sources), self.tor_of(targets), headers)
        return Paths.joined([Paths(flows, self.from_gpu[sources]), middle, Paths(flows, self.to_gpu[targets])])

    def ways_between(self, sources: Ints, targets: Ints) -> Ints:
        """For DP between these GPUs, ``PathFinder.table``. Way 0 is the first link ``between_switches``."""
        headers = Headers(self.address_of(sources), self.address_of(targets), DP_PORT)
        return self._finder.table(self.tor_of(sources), self.tor_of(targets), headers)

    def between_tors(self, sources: Ints, targets: Ints, headers: Headers) -> Paths:
        """The links between switches that each flow crosses."""
        crossings = self._finder.between(sources, targets, headers)
        return Paths.joined([Paths(flows, self._link_of_way[ways]) for flows, ways in crossings])
