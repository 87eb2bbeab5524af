"""Which GPUs each GPU reaches over the HBD, and by which port, given the faults and the links down by hand."""

from collections.abc import Collection, Iterable

from hbdlab.emulator.packet.network.topo import End
from hbdlab.emulator.shell import rival_links
from hbdlab.emulator.shell.interfaces import Interfaces
from hbdlab.topologies.cluster import Cluster
from hbdlab.topologies.hbd.khop import KHopRing
from hbdlab.topologies.hbd.routes import RingTable, lit_links, ring_tables
from hbdlab.topologies.hbd.tracing import SwitchState
from hbdlab.topologies.health import Health
from hbdlab.topologies.nodes import Gpu, GpuPort, node_name


def route_tables(
    cluster: Cluster, health: Health, circuits: SwitchState, interfaces: Interfaces
) -> dict[Gpu, RingTable]:
    hbd, ends_down = cluster.hbd, interfaces.ends_down()
    ports_down = interfaces.gpu_ports(ends_down)
    if isinstance(hbd, KHopRing):
        links = lit_links(hbd, _with_light(circuits, ends_down), health.damage(cluster))
    else:
        links = dict(way for link in rival_links.working_cables(hbd, health) for way in (link, link[::-1]))
    links_up = {near: far for near, far in links.items() if near not in ports_down and far not in ports_down}
    tables = ring_tables(hbd.gpus(), links_up)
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


def _through_a_switch(domain: Iterable[Gpu], ports_down: Collection[GpuPort]) -> dict[Gpu, RingTable]:
    gpus = [gpu for gpu in domain if GpuPort(*gpu, 0) not in ports_down]
    return {gpu: {other: 0 for other in gpus if other != gpu} for gpu in gpus}
