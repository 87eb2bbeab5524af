"""Links that a user takes down and up by hand, with ``ip``, ``ifconfig`` or the ``link`` command.

Linux drops an interface's routes and neighbours when it goes down, and a Mininet user expects a link to work again once
it is up. So every namespace is watched, and the session gives back what was dropped.

A link that is down by hand is no fault: ``Health`` does not have it, and only a controller that sees a port go dark
regroups for it.
"""

import selectors
import socket
from collections.abc import Iterable
from contextlib import closing

from hbdlab.core.errors import ExperimentError, InputError
from hbdlab.emulator.packet.network.devices import HBD_DEVICES
from hbdlab.emulator.packet.network.fast_mininet import LabIntf, LabLink
from hbdlab.emulator.packet.network.links import LabNetwork
from hbdlab.emulator.packet.network.netlink import Netlink, UpDownWatch, set_link
from hbdlab.emulator.packet.network.topo import End
from hbdlab.emulator.packet.sandbox.namespaces import inside
from hbdlab.topologies.cluster import Cluster
from hbdlab.topologies.dcn.base import Uplink
from hbdlab.topologies.hbd.khop import KHopRing
from hbdlab.topologies.health import Health
from hbdlab.topologies.nodes import GpuPort, gpu_name, node_name


class Interfaces:
    """``count_changes`` and ``take_raised`` are for the lab's thread."""

    def __init__(self, network: LabNetwork, cluster: Cluster) -> None:
        self._network, self._cluster = network, cluster
        self._gpus = {gpu_name(*gpu): gpu for gpu in cluster.hbd.gpus()}
        nodes = network.net.values()
        self._named = {(node.network, intf.name): intf for node in nodes for intf in node.intfList()}
        self._watches = selectors.DefaultSelector()
        for namespace in {node.network for node in nodes}:
            with inside(namespace):
                watch = UpDownWatch()
            self._watches.register(watch.socket, selectors.EVENT_READ, (namespace, watch))
        self._changes = 0
        self._down: set[LabIntf] = set()
        self._raised: set[LabIntf] = set()
        self.down_by_hand: frozenset[LabLink] = frozenset()
        """The links that are down though no fault explains it. It is replaced and never changed."""

    def count_changes(self) -> int:
        """How often an interface has been seen to go down or up so far, by hand or by a fault."""
        for ready, _ in self._watches.select(timeout=0):
            namespace, watch = ready.data
            with inside(namespace):
                states = watch.read()
            for device, up in states.items():
                if intf := self._named.get((namespace, device)):  # a user's own interfaces are left alone
                    self._changes += 1
                    if up:
                        self._down.discard(intf)
                        self._raised.add(intf)
                    else:
                        self._down.add(intf)
        return self._changes

    def take_raised(self, health: Health) -> list[End]:
        """The ends that have come up since the last call and need routes. It also renews ``down_by_hand``."""
        held = self._held_down(self._down | self._raised, health)
        self.down_by_hand = frozenset(intf.link for intf in self._down - held)
        raised, self._raised = self._raised - self._down - held, set()
        return [intf.end for intf in raised if not intf.end.port]

    def _held_down(self, among: Iterable[LabIntf], health: Health) -> set[LabIntf]:
        """Those that a fault keeps down."""
        dark = health.down_ports(self._cluster) if isinstance(self._cluster.hbd, KHopRing) else ()
        dark_ports = {(node_name(node), port) for node, port in dark}
        return {
            intf for intf in among if self._network.held_down(intf.end) or (intf.end.node, intf.end.port) in dark_ports
        }

    def ends_down(self) -> list[End]:
        """Both ends of each link that is down by hand."""
        return [intf.end for link in self.down_by_hand for intf in (link.intf1, link.intf2)]

    def uplinks_down(self) -> frozenset[Uplink]:
        return frozenset(end.uplink for end in self.ends_down() if end.uplink)

    def names_down(self) -> list[str]:
        return sorted({"-".join(_nodes_of(link)) for link in self.down_by_hand})

    def gpu_ports(self, ends: Iterable[End]) -> set[GpuPort]:
        """Those of the ends that are a GPU's HBD ports."""
        ours = [end for end in ends if end.device in HBD_DEVICES]
        return {GpuPort(*self._gpus[end.node], HBD_DEVICES.index(end.device)) for end in ours}

    def down_at(self, name: str) -> set[LabLink]:
        """The links that are down by hand at a host, a switch or a node."""
        parts = self._parts(name)
        return {link for link in self.down_by_hand if parts.intersection(_nodes_of(link))}

    def _parts(self, name: str) -> set[str]:
        """A node's name also stands for its GPUs."""
        return {name, *(host for host, (node, _) in self._gpus.items() if node_name(node) == name)}

    def between(self, one: str, other: str) -> list[LabLink]:
        """The links between two hosts, switches or nodes. Raises InputError if a host or a node has no such link."""
        of_a_gpu = one in self._gpus or other in self._gpus
        near, far = ({name} if of_a_gpu else self._parts(name) for name in (one, other))
        links = [link for link in self._network.net.links if _joins(link, near, far)]
        if not links:
            host = min((near | far) & self._gpus.keys())
            peers = dict.fromkeys(intf.peer.node.name for intf in self._network.net[host].intfList())
            raise InputError(f"no link joins {one} and {other}; {host} has links to {', '.join(peers)}")
        return links

    def set_links(self, links: Iterable[LabLink], health: Health, *, up: bool) -> None:
        """Set both ends, but for those that a fault keeps down."""
        both_ends = {intf for link in links for intf in (link.intf1, link.intf2)}
        for intf in both_ends - self._held_down(both_ends, health):
            with inside(intf.node.network), closing(Netlink()) as kernel:
                try:
                    kernel.send([set_link(socket.if_nametoindex(intf.name), up)])
                except OSError:
                    raise ExperimentError(f"{intf.label} was deleted or renamed; start the lab again") from None


def _nodes_of(link: LabLink) -> tuple[str, str]:
    return link.intf1.node.name, link.intf2.node.name


def _joins(link: LabLink, near: set[str], far: set[str]) -> bool:
    one, other = _nodes_of(link)
    return (one in near and other in far) or (one in far and other in near)
