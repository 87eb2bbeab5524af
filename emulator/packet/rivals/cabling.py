"""A rival's links and switches in the Mininet topology, and what the faults leave of each."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from hbdlab.emulator.packet.network import devices
from hbdlab.emulator.packet.network.topo import ClusterTopo, End
from hbdlab.emulator.spec import RunSpec
from hbdlab.topologies.addresses import dcn_address, hbd_address
from hbdlab.topologies.hbd.pooled import FixedRings
from hbdlab.topologies.health import Health
from hbdlab.topologies.nodes import domain_name, fibre, gpu_name


class Cable(NamedTuple):
    near: End
    """The end that a fault takes down. The other then loses its carrier."""
    far: End
    share: Callable[[Health], float]
    """Of its rate; 0 when it is down."""


def cable_rival(topo: ClusterTopo, spec: RunSpec) -> list[Cable]:
    hbd = spec.cluster.hbd
    for domain in range(len(hbd.domains)):
        topo.addSwitch(domain_name(domain), router=True)
    cables = list(_ring_cables(topo, hbd) if isinstance(hbd, FixedRings) else _switch_cables(spec))
    for cable in cables:
        topo.join(cable.near, cable.far)
    return cables


def _ring_cables(topo: ClusterTopo, hbd: FixedRings) -> Iterator[Cable]:
    for ring in hbd.rings:
        for near, far in devices.fixed_ring(hbd.gpus(ring)):
            yield Cable(topo.hbd_end(near), topo.hbd_end(far), partial(fibre_share, near.node, far.node))


def _switch_cables(spec: RunSpec) -> Iterator[Cable]:
    hbd = spec.cluster.hbd
    for domain, nodes in enumerate(hbd.domains):
        for node, gpu in hbd.gpus(nodes):
            host = gpu_name(node, gpu)
            own = hbd_address(node, gpu), dcn_address(spec.cluster.dcn, node, gpu)  # a user's program may use either
            at_switch = End(domain_name(domain), devices.device_to(host), spec.hbd_bps, reaches=own, hbd=True)
            at_gpu = End(host, devices.SWITCHED_DEVICE, spec.hbd_bps, hbd=True)
            yield Cable(at_switch, at_gpu, partial(switch_port_share, domain, node))


def fibre_share(one: int, other: int, health: Health) -> float:
    """The copper between two GPUs of one node fails only with the node."""
    if one in health.dead or other in health.dead or fibre(one, other) in health.cut:
        return 0.0
    return health.slow_fibres.get(fibre(one, other), 1.0)


def switch_port_share(domain: int, node: int, health: Health) -> float:
    if domain in health.dead_domains or node in health.dead:
        return 0.0
    return health.slow_domains.get(domain, 1.0)
