"""What each fault changes in the drawing: a mark on a node, a fibre, a switch or an uplink."""

import re
from collections.abc import Iterator

from hbdlab.emulator.events import Record
from hbdlab.topologies.cluster import Cluster
from hbdlab.topologies.faults import Fault
from hbdlab.topologies.health import Health
from hbdlab.topologies.nodes import fibre, node_name

Marks = dict[str, str | float | None]
"""By the part's name (``n1``, ``n1-n2``, ``tor0``, ``tor0-agg1``): its trouble, the share of its rate that a slowed
part has left, or None once it is well."""


def marks_of_faults(cluster: Cluster, injections: list[Record]) -> Iterator[Marks]:
    """For each ``fault`` event in turn, the marks that it sets or clears."""
    health, stranded = Health(), frozenset[int]()
    for injection in injections:
        fault = _fault(cluster, injection)
        health, before = health.after(fault), stranded
        if (fault.switches or fault.uplink) and fault.kind != "slow":
            stranded = health.stranded(cluster.tree)
        marks: Marks = {
            node_name(node): _trouble(node, health, stranded) for node in (*fault.nodes, *sorted(before ^ stranded))
        }
        for switch in fault.switches:
            marks[switch] = "dead" if switch in health.dead_switches else health.slow_in_the_dcn.get(switch)
        if link := fault.fibre or fault.uplink:
            cut = link in health.cut or link in health.cut_uplinks
            share = (
                health.slow_fibres.get(fault.fibre) if fault.fibre else health.slow_in_the_dcn.get(fault.uplink or "")
            )
            marks["-".join(fault.targets)] = "cut" if cut else share
        yield marks


def _trouble(node: int, health: Health, stranded: frozenset[int]) -> str | None:
    worst_first = {
        "dead": health.dead,
        "no DCN": stranded,
        "drained": health.drained,
        "no channel": health.disconnected,
    }
    return next((name for name, nodes in worst_first.items() if node in nodes), None)


def _fault(cluster: Cluster, injection: Record) -> Fault:
    at_s, kind, targets, value = (injection[key] for key in ("t", "kind", "targets", "value"))
    nodes = tuple(cluster.ring.node(name) for name in targets if re.fullmatch(r"n\d+", name))
    switches = tuple(name for name in targets if name.startswith(("tor", "agg", "core")))
    if kind in ("cut", "mend", "slow") and len(nodes) == 2:
        return Fault(at_s, kind, fibre=fibre(*nodes), value=value)
    if kind in ("cut", "mend", "slow") and len(switches) == 2:
        return Fault(at_s, kind, uplink=switches, value=value)
    return Fault(at_s, kind, nodes, switches, value=value)
