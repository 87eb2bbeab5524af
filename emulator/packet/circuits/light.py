"""Loss of light, as interfaces that go down."""

from collections.abc import Collection

from hbdlab.emulator.packet.network.devices import port_index
from hbdlab.emulator.packet.network.netlink import Netlink, set_link, settle_link
from hbdlab.topologies.cluster import Cluster
from hbdlab.topologies.hbd.tracing import SwitchState
from hbdlab.topologies.health import Health

SwitchPort = tuple[int, int]
"""A node, and a port of its switch."""


class PortLights:
    """Only one end of a lane is taken down. The other end loses its carrier, as a transceiver loses light."""

    def __init__(self, cluster: Cluster) -> None:
        self._ring, self._dcn = cluster.ring, cluster.dcn
        self._kernel = Netlink()
        self._dark = {(node, port) for node in range(self._ring.nodes) for port in self._ring.ports(node)}

    def messages(
        self, health: Health, circuits: SwitchState, dying: Collection[int] = (), just_struck: Collection[int] = ()
    ) -> list[bytes]:
        """What brings the switches' ports in line with ``health``. It is apart from ``send``, which is timed.

        The kernel changes one link or circuit at a time, so two things are left for a later call. Nobody sees the GPU
        ports of ``dying`` nodes. And the nodes ``just_struck`` lose one lane of each fibre, which is then of no use.
        """
        ring = self._ring
        dark = {(node, port) for node in health.dead for port in ring.ports(node)}
        dark |= {(node, port) for node in health.without_ranks(self._dcn) for port in ring.gpu_at}
        dark |= {end for pair in health.cut for end in ring.lane_ends(pair)[:2]}
        later = {(node, port) for node in dying for port in ring.gpu_at}
        later |= {(node, path.ports[1]) for node in just_struck for path in ring.paths.values()}
        dark -= later - self._dark
        changed, self._dark = dark ^ self._dark, dark
        in_order = sorted(changed, key=lambda end: self._urgency(end, circuits))
        messages = [set_link(port_index(*end), end not in dark) for end in in_order]
        if just_struck and messages and (far_end := ring.far_end(*in_order[0])):
            messages.insert(1, settle_link(port_index(*far_end)))  # or its news waits behind the other lanes
        return messages

    def send(self, messages: list[bytes]) -> None:
        self._kernel.send(messages)

    def _urgency(self, end: SwitchPort, circuits: SwitchState) -> tuple[bool, bool, bool, SwitchPort]:
        """GPU ports go first. Then one lane of every fibre, the lit ones first, so that every neighbour hears early."""
        node, port = end
        return port not in self._ring.gpu_at, port % 2 == 0, port not in circuits.get(node, ()), end
