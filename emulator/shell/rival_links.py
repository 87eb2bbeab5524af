"""What a rival's fixed links join in the live lab: its rings, its routes and its counters.

On the K-Hop Ring all this is traced through the circuits.
"""

from collections.abc import Iterable, Iterator
from itertools import takewhile

from hbdlab.emulator.packet.network import devices
from hbdlab.emulator.packet.network.counters import Counters
from hbdlab.emulator.packet.rivals.cabling import fibre_share, switch_port_share
from hbdlab.topologies.hbd.base import Hbd
from hbdlab.topologies.hbd.pooled import FixedRings
from hbdlab.topologies.hbd.routes import RingTable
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


def route_tables(hbd: Hbd, health: Health) -> dict[Gpu, RingTable]:
    """For every GPU, those that it reaches over the HBD, and by which port."""
    tables: dict[Gpu, RingTable] = {gpu: {} for gpu in hbd.gpus()}
    for domain, nodes in enumerate(hbd.domains):
        gpus = hbd.gpus(node for node in nodes if switch_port_share(domain, node, health))
        tables |= {gpu: {other: 0 for other in gpus if other != gpu} for gpu in gpus}
    for ring in _cabled_rings(hbd):
        for place, (near, _) in enumerate(ring):
            tables[near.node, near.gpu] = _shorter_ways(ring[place:] + ring[:place], health)
    return tables


def _shorter_ways(ring: list[Link], health: Health) -> RingTable:
    """From the GPU that the ring begins with."""

    def reached(links: list[Link], side: int) -> Iterator[tuple[int, Gpu, int]]:
        working = takewhile(lambda link: fibre_share(link[0].node, link[1].node, health), links)
        return ((hops, (link[side].node, link[side].gpu), side) for hops, link in enumerate(working))

    longest_first = sorted([*reached(ring[:-1], side=1), *reached(ring[:0:-1], side=0)], key=lambda way: -way[0])
    return {gpu: side for _, gpu, side in longest_first}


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
