"""The cluster as a Mininet Topo: a host for each GPU, and a router for each DCN switch."""

from collections.abc import Callable
from dataclasses import dataclass

from mininet.topo import Topo

from hbdlab.emulator.packet.network import devices
from hbdlab.emulator.spec import RunSpec
from hbdlab.topologies.addresses import dcn_address
from hbdlab.topologies.dcn.base import Uplink, tor_name
from hbdlab.topologies.nodes import GpuPort, gpu_name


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
    """The addresses at the other end, on a ToR or a domain's switch."""
    hbd: bool = False
    """Whether it is a shaped port of the HBD."""
    shaper: Callable[["End", float], None] | None = None
    """Sets its rate, in place of a tbf. The rate is then that of each GPU that shares the link."""


class ClusterTopo(Topo):
    """It begins with the GPUs. The HBD, the DCN and the extensions then add their switches and links, in that order."""

    def build(self, spec: RunSpec) -> None:
        self._hbd_bps = spec.hbd_bps
        for node, gpu in spec.cluster.hbd.gpus():
            self.addHost(gpu_name(node, gpu), ip=dcn_address(spec.cluster.dcn, node, gpu))

    def join(self, one: End, other: End) -> None:
        self.addLink(one.node, other.node, ends=(one, other))

    def hbd_end(self, port: GpuPort) -> End:
        """Each of a GPU's two ports on a ring has half its rate."""
        return End(gpu_name(port.node, port.gpu), devices.HBD_DEVICES[port.side], self._hbd_bps / 2, hbd=True)

    def add_dcn(self, spec: RunSpec) -> None:
        hbd, dcn = spec.cluster.hbd, spec.cluster.dcn
        for name in dcn.switches:
            self.addSwitch(name, router=True)
        for node, gpu in hbd.gpus():
            host, address = gpu_name(node, gpu), dcn_address(dcn, node, gpu)
            tor, _ = dcn.attachment(node, gpu)
            at_tor = End(tor_name(tor), devices.device_to(host), spec.dcn_bps, serves=node, reaches=(address,))
            self.join(End(host, devices.DCN_DEVICE, spec.dcn_bps), at_tor)
        for link in dcn.links():
            rate = dcn.rate_bps(link, spec.dcn_bps * hbd.gpus_per_node)
            self.join(*(End(near, devices.device_to(far), rate, uplink=link) for near, far in (link, link[::-1])))
