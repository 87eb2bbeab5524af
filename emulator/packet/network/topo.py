"""The cluster as a Mininet Topo: a host for each GPU, an optical switch for each node, a router for each DCN switch."""

from collections.abc import Callable
from dataclasses import dataclass

from mininet.topo import Topo

from hbdlab.emulator.packet.network import devices as at
from hbdlab.emulator.spec import RunSpec
from hbdlab.topologies.dcn.base import Uplink
from hbdlab.topologies.nodes import gpu_name, node_name


@dataclass(frozen=True)
class End:
    """One end of a link."""

    node: str
    device: str
    rate_bps: float | None = None
    """What it may send. Switch ports have no limit: the GPU's port is shaped."""
    port: int | None = None
    """The OpenFlow port, on an optical switch."""
    index: int | None = None
    uplink: Uplink | None = None
    """The link that it belongs to, between two routers."""
    serves: int | None = None
    """The node at the other end, on a ToR."""
    reaches: tuple[str, ...] = ()
    """The addresses at the other end, on a ToR."""
    shaper: Callable[["End", float], None] | None = None
    """Sets its rate, in place of a tbf. The rate is then that of each GPU that shares the link."""


class ClusterTopo(Topo):
    def build(self, spec: RunSpec) -> None:
        self._add_ring(spec)
        self._add_fat_tree(spec)

    def join(self, one: End, other: End) -> None:
        self.addLink(one.node, other.node, ends=(one, other))

    def _add_ring(self, spec: RunSpec) -> None:
        ring = spec.cluster.ring

        def gpu_end(node: int, gpu: int, side: int) -> End:
            return End(gpu_name(node, gpu), at.HBD_DEVICES[side], spec.hbd_bps / 2)

        def switch_end(node: int, port: int) -> End:
            return End(node_name(node), at.port_device(node, port), port=port, index=at.port_index(node, port))

        for node in range(ring.nodes):
            self.addSwitch(node_name(node), dpid=f"{node + 1:016x}")
            for gpu in range(ring.gpus_per_node):
                self.addHost(gpu_name(node, gpu), ip=at.dcn_address(spec.cluster.tree, node, gpu))
            for gpu in range(ring.gpus_per_node):
                if (gpu, 1) not in ring.port_of:  # copper
                    self.join(gpu_end(node, gpu, 1), gpu_end(node, (gpu + 1) % ring.gpus_per_node, 0))
            for port, (gpu, side) in ring.gpu_at.items():
                self.join(gpu_end(node, gpu, side), switch_end(node, port))
        for pair in ring.fibres():
            ends = ring.lane_ends(pair)
            for near, far in zip(ends[:2], ends[2:], strict=True):
                self.join(switch_end(*near), switch_end(*far))

    def _add_fat_tree(self, spec: RunSpec) -> None:
        ring, tree = spec.cluster.ring, spec.cluster.tree
        for name in tree.switches:
            self.addSwitch(name, router=True)
        for node in range(ring.nodes):
            for gpu in range(ring.gpus_per_node):
                host, tor = gpu_name(node, gpu), f"tor{tree.tor_of(node)}"
                address = at.dcn_address(tree, node, gpu)
                at_tor = End(tor, at.device_to(host), spec.dcn_bps, serves=node, reaches=(address,))
                self.join(End(host, at.DCN_DEVICE, spec.dcn_bps), at_tor)
        for link in tree.links():
            rate = tree.rate_bps(link, spec.dcn_bps * ring.gpus_per_node)
            self.join(*(End(near, at.device_to(far), rate, uplink=link) for near, far in (link, link[::-1])))
