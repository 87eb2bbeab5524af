"""What each fault changes in the drawing: a mark on a node, a fibre, a switch or an uplink."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, cast

from hbdlab.emulator.events import Injected
from hbdlab.topologies.cluster import Cluster
from hbdlab.topologies.faults import Fault
from hbdlab.topologies.health import Health
from hbdlab.topologies.nodes import fibre, node_name

Marks = dict[str, str | float | None]
"""By the part's name (``n1``, ``n1-n2``, ``tor0``, ``tor0-agg1``): its trouble, the share of its rate that a slowed
part has left, or None once it is well."""


def marks_of_faults(cluster: Cluster, injections: Iterable[Injected]) -> Iterator[Marks]:
    """For each fault in turn, the marks that it sets or clears."""
    health = Health()
    stranded = frozenset[int]()
    for injection in injections:
        fault = _fault(cluster, injection)
        health = health.after(fault)
        stranded_before = stranded
        if (fault.switches or fault.uplink) and fault.kind != "slow":  # no other fault changes it, and it is slow
            stranded = health.stranded(cluster.dcn)
        nodes = (*fault.nodes, *sorted(stranded_before ^ stranded))
        marks: Marks = {node_name(node): _trouble(node, health, stranded) for node in nodes}
        for switch in fault.switches:
            marks[switch] = "dead" if switch in health.dead_switches else health.slow_in_the_dcn.get(switch)
        link = "-".join(fault.targets)
        if fault.fibre:
            marks[link] = "cut" if fault.fibre in health.cut else health.slow_fibres.get(fault.fibre)
        elif fault.uplink:
            marks[link] = "cut" if fault.uplink in health.cut_uplinks else health.slow_in_the_dcn.get(fault.uplink)
        yield marks


def _trouble(node: int, health: Health, stranded: frozenset[int]) -> str | None:
    worst_first = {
        "dead": health.dead,
        "no DCN": stranded,
        "drained": health.drained,
        "no channel": health.disconnected,
    }
    return next((name for name, nodes in worst_first.items() if node in nodes), None)


def _fault(cluster: Cluster, injection: Injected) -> Fault:
    """The log names a fault's targets, and their names tell which parts they are."""
    kind = cast(Any, injection.kind)  # a later hbdlab may know more kinds
    nodes = tuple(cluster.hbd.node(name) for name in injection.targets if re.fullmatch(r"n\d+", name))
    switches = tuple(name for name in injection.targets if name.startswith(("tor", "agg", "core")))
    may_be_a_link = kind in ("cut", "mend", "slow")
    if may_be_a_link and len(nodes) == 2:
        return Fault(injection.t, kind, fibre=fibre(*nodes), value=injection.value)
    if may_be_a_link and len(switches) == 2:
        return Fault(injection.t, kind, uplink=switches, value=injection.value)
    return Fault(injection.t, kind, nodes, switches, value=injection.value)
