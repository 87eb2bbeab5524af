"""What a rival's fixed links join in the live lab: its rings, its working links and its counters.

On the K-Hop Ring all this is traced through the circuits.
"""

from collections.abc import Iterable

from hbdlab.emulator.packet.network import devices
from hbdlab.emulator.packet.network.counters import Counters
from hbdlab.emulator.packet.rivals.cabling import fibre_share, switch_port_share
from hbdlab.topologies.hbd.base import Hbd
from hbdlab.topologies.hbd.pooled import FixedRings
from hbdlab.topologies.health import Health
from hbdlab.topologies.nodes import Gpu, Group, Link, domain_name, gpu_name, node_name


def _cabled_rings(hbd: Hbd) -> list[list[Link]]:
    return [devices.fixed_ring(hbd.gpus(ring)) for ring in hbd.rings] if isinstance(hbd, FixedRings) else []


def closed_rings(hbd: Hbd, health: Health, groups: Iterable[Group]) -> list[list[Gpu]]:
    """The cabled rings that are whole. Through switches, a ring is only the order in which a group's GPUs send."""
    if not isinstance(hbd, FixedRings):
        return [hbd.gpus(group) for group in groups]
    whole = [ring for ring in _cabled_rings(hbd) if all(fibre_share(near.node, far.node, health) for near, far in ring)]
    return [[(near.node, near.gpu) for near, _ in ring] for ring in whole]


def working_cables(hbd: Hbd, health: Health) -> list[Link]:
    """Those of the cabled rings."""
    every = (link for ring in _cabled_rings(hbd) for link in ring)
    return [(near, far) for near, far in every if fibre_share(near.node, far.node, health)]


def switched_gpus(hbd: Hbd, health: Health) -> list[list[Gpu]]:
    """For each domain, the GPUs that reach its switch."""
    return [
        hbd.gpus(node for node in nodes if switch_port_share(domain, node, health))
        for domain, nodes in enumerate(hbd.domains)
    ]


def sent_bytes(hbd: Hbd, counters: Counters) -> dict[tuple[str, str], int]:
    """By (sender, receiver): between two nodes on a fibre pair, and between a GPU and its domain's switch."""
    sent: dict[tuple[str, str], int] = {}
    ports = counters.hbd_ports()
    for link in (link for ring in _cabled_rings(hbd) for link in ring if link[0].node != link[1].node):
        for near, far in (link, link[::-1]):
            way = node_name(near.node), node_name(far.node)
            sent[way] = sent.get(way, 0) + ports[gpu_name(near.node, near.gpu), devices.HBD_DEVICES[near.side]]
    at_switches = counters.domains()
    for domain, nodes in enumerate(hbd.domains):
        switch = domain_name(domain)
        for host in (gpu_name(*gpu) for gpu in hbd.gpus(nodes)):
            sent[host, switch] = at_switches[host, devices.SWITCHED_DEVICE]
            sent[switch, host] = at_switches[switch, devices.device_to(host)]
    return sent
