"""Which GPUs each GPU reaches over the HBD, and by which port, given the faults and the links down by hand."""

from collections.abc import Collection, Iterable, Mapping

from hbdlab.emulator.packet.network.topo import End
from hbdlab.emulator.shell import rival_links
from hbdlab.emulator.shell.interfaces import Interfaces
from hbdlab.topologies.cluster import Cluster
from hbdlab.topologies.hbd.khop import KHopRing
from hbdlab.topologies.hbd.routes import RingTable
from hbdlab.topologies.hbd.tracing import SwitchState, follow
from hbdlab.topologies.health import Health
from hbdlab.topologies.nodes import Gpu, GpuPort, node_name


def route_tables(
    cluster: Cluster, health: Health, circuits: SwitchState, interfaces: Interfaces
) -> dict[Gpu, RingTable]:
    hbd, ends_down = cluster.hbd, interfaces.ends_down()
    ports_down = interfaces.gpu_ports(ends_down)
    if isinstance(hbd, KHopRing):
        lit, damage = _with_light(circuits, ends_down), health.damage(cluster)
        ports = [GpuPort(*gpu, side) for gpu in hbd.gpus() for side in (0, 1)]
        reaches = {port: follow(hbd, lit, damage, port) for port in ports}
    else:
        reaches = dict(way for link in rival_links.working_cables(hbd, health) for way in (link, link[::-1]))
    links = {near: far for near, far in reaches.items() if far and reaches[far] == near and near not in ports_down}
    links = {near: far for near, far in links.items() if far not in ports_down}
    tables = {gpu: _shorter_ways(gpu, links) for gpu in hbd.gpus()}
    for domain in rival_links.switched_gpus(hbd, health):
        tables |= _through_a_switch(domain, ports_down)
    return tables


def _with_light(circuits: SwitchState, ends_down: Iterable[End]) -> SwitchState:
    """Without the circuits that begin at a port that is down."""
    dark = {(end.node, end.port) for end in ends_down}
    return {
        node: {port: out for port, out in lit.items() if (node_name(node), port) not in dark}
        for node, lit in circuits.items()
    }


def _shorter_ways(gpu: Gpu, links: Mapping[GpuPort, GpuPort]) -> RingTable:
    """To the other GPUs of its ring, or of its line if the ring is open."""
    table: RingTable = {}
    walks = [(side, GpuPort(*gpu, side)) for side in (1, 0)]
    for side, near in walks:  # grows: the two ways round take a step in turn
        far = links.get(near)
        if far and far[:2] != gpu and far[:2] not in table:
            table[far[:2]] = side
            walks.append((side, far._replace(side=1 - far.side)))
    return table


def _through_a_switch(domain: Iterable[Gpu], ports_down: Collection[GpuPort]) -> dict[Gpu, RingTable]:
    gpus = [gpu for gpu in domain if GpuPort(*gpu, 0) not in ports_down]
    return {gpu: {other: 0 for other in gpus if other != gpu} for gpu in gpus}
