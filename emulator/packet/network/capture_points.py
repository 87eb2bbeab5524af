"""Where to listen for each link that ``--pcap`` names."""

from collections.abc import Iterable

from hbdlab.core.errors import InputError
from hbdlab.emulator.packet.network import devices
from hbdlab.topologies.cluster import Cluster
from hbdlab.topologies.hbd.base import Hbd
from hbdlab.topologies.hbd.khop import KHopRing
from hbdlab.topologies.hbd.pooled import FixedRings
from hbdlab.topologies.nodes import Fibre, domain_name, fibre, gpu_name, node_name

Devices = list[tuple[str | None, str]]
"""Each as (network namespace, name)."""


def capture_points(cluster: Cluster, links: Iterable[str]) -> dict[str, Devices]:
    """By the name of each file. Where there is an OpenFlow channel, any capture includes it."""
    points: dict[str, Devices] = {}
    for link in links:
        try:
            if isinstance(cluster.hbd, KHopRing):
                points["openflow"] = [(None, "lo")]
            elif link.lower() == "openflow":
                raise InputError(f"{cluster.hbd.label} has no controller; write {_examples(cluster.hbd)}")
            if link.lower() != "openflow":
                points.update([_link(cluster, link)])
        except InputError as error:
            raise InputError(f"--pcap {link}: {error}") from None
    return points


def _examples(hbd: Hbd) -> str:
    if isinstance(hbd, KHopRing):
        return "a fibre, n0-n2, an uplink, tor0-agg0, or openflow"
    if hbd.domains:
        return "a node's links to its switch, n0-hbd0, or an uplink, tor0-agg0"
    return "a fibre, n0-n1, or an uplink, tor0-agg0" if any(hbd.fibres()) else "an uplink, such as tor0-agg0"


def _link(cluster: Cluster, link: str) -> tuple[str, Devices]:
    hbd, names = cluster.hbd, link.lower().split("-")
    if len(names) != 2:
        raise InputError(f"that is not a link; write {_examples(hbd)}")
    if any(name.startswith("hbd") for name in names):
        switch, node = sorted(names, key=lambda name: not name.startswith("hbd"))
        return _switch_ports(hbd, hbd.domain(switch), hbd.node(node))
    if not names[0].startswith("n"):
        lower, upper = cluster.dcn.link(*names)
        return f"{lower}-{upper}", [(lower, devices.device_to(upper))]
    pair = fibre(*map(hbd.node, names))
    return "-".join(map(node_name, pair)), _fibre_ends(hbd, pair)


def _switch_ports(hbd: Hbd, domain: int, node: int) -> tuple[str, Devices]:
    switch = domain_name(domain)
    if node not in hbd.domains[domain]:
        [own] = hbd.domains_of([node])
        raise InputError(f"{node_name(node)} is not on {switch}; write {node_name(node)}-{domain_name(own)}")
    return f"{node_name(node)}-{switch}", [(switch, devices.device_to(gpu_name(*gpu))) for gpu in hbd.gpus([node])]


def _fibre_ends(hbd: Hbd, pair: Fibre) -> Devices:
    if isinstance(hbd, KHopRing):
        if hbd.hop_between(*pair) is None:
            raise InputError(f"no fibre joins them; name two nodes at most {hbd.k} places apart")
        return [(None, devices.port_device(*end)) for end in hbd.lane_ends(pair)[:2]]
    if not isinstance(hbd, FixedRings) or pair not in hbd.fibres():
        raise InputError(f"no fibre joins them on {hbd.label}; write {_examples(hbd)}")
    links = devices.fixed_ring(hbd.gpus(hbd.rings[pair[0] // hbd.ring_nodes]))
    ends = [far for near, far in links if fibre(near.node, far.node) == pair]
    return [(gpu_name(end.node, end.gpu), devices.HBD_DEVICES[end.side]) for end in ends]
