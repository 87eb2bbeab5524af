"""The K-Hop Ring's switches and fibres in the Mininet topology."""

from hbdlab.emulator.packet.network.devices import port_device, port_index
from hbdlab.emulator.packet.network.topo import ClusterTopo, End
from hbdlab.topologies.hbd.khop import KHopRing
from hbdlab.topologies.nodes import GpuPort, node_name


def cable_ring(topo: ClusterTopo, ring: KHopRing) -> None:
    for node in range(ring.nodes):
        topo.addSwitch(node_name(node), dpid=f"{node + 1:016x}")
        for gpu in range(ring.gpus_per_node):
            if (gpu, 1) not in ring.port_of:  # copper
                following = (gpu + 1) % ring.gpus_per_node
                topo.join(topo.hbd_end(GpuPort(node, gpu, 1)), topo.hbd_end(GpuPort(node, following, 0)))
        for port, (gpu, side) in ring.gpu_at.items():
            topo.join(topo.hbd_end(GpuPort(node, gpu, side)), _switch_end(node, port))
    for pair in ring.fibres():
        ends = ring.lane_ends(pair)
        for near, far in zip(ends[:2], ends[2:], strict=True):
            topo.join(_switch_end(*near), _switch_end(*far))


def _switch_end(node: int, port: int) -> End:
    return End(node_name(node), port_device(node, port), port=port, index=port_index(node, port))
