"""Random faults of any kind that a cluster can have, each with the fault that undoes it."""

import random
from collections.abc import Mapping
from dataclasses import replace

from hbdlab.topologies.cluster import Cluster
from hbdlab.topologies.faults import Fault
from hbdlab.topologies.hbd.khop import KHopRing

_UNDONE_BY = {"fail": "repair", "hang": "repair", "drain": "undrain", "stop": "start"}


def draw_fault(draw: random.Random, cluster: Cluster, weights: Mapping[str, float]) -> Fault:
    """``weights`` says how likely each sort is, such as "fail node". Those on a part that the fabric lacks drop out."""
    hbd, dcn = cluster.hbd, cluster.dcn
    places = {
        "node": [{"nodes": (node,)} for node in range(hbd.nodes)],
        "fibre": [{"fibre": fibre} for fibre in hbd.fibres()],
        "domain": [{"domains": (domain,)} for domain in range(len(hbd.domains))],
        "switch": [{"switches": (switch,)} for switch in dcn.switches],
        "uplink": [{"uplink": link} for link in dcn.links()],
        "controller": [{}] if isinstance(hbd, KHopRing) else [],
    }
    possible = {sort: weight for sort, weight in weights.items() if places[sort.split()[1]]}
    (sort,) = draw.choices(list(possible), list(possible.values()))
    kind, part = sort.split()
    value = {"slow": draw.choice([0.3, 0.5, 0.8]), "lose": draw.choice([0.002, 0.01])}.get(kind, 0.0)
    return Fault(0.0, kind, value=value, **draw.choice(places[part]))


def undoing(fault: Fault) -> Fault | None:
    """A restart of the controller has none."""
    if fault.kind == "restart":
        return None
    kind = "mend" if fault.fibre or fault.uplink else _UNDONE_BY.get(fault.kind, "repair")
    return replace(fault, kind=kind, value=0.0)
