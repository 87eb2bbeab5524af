"""Run a researcher's own placement, and refuse an answer that the hardware could not light."""

import operator
import reprlib
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path
from typing import Any

from hbdlab.core.errors import InputError
from hbdlab.core.plugins import load_function
from hbdlab.topologies.cluster import Cluster, Demand
from hbdlab.topologies.damage import Damage
from hbdlab.topologies.hbd.khop import KHopRing
from hbdlab.topologies.nodes import Group, node_name

ARGUMENTS = ("cluster", "demand", "damage")


def plugged_in(cluster: Cluster, demand: Demand, damage: Damage) -> list[Group]:
    """The groups that ``demand.placement``, a ``my.py:function``, returns."""
    ring = cluster.ring
    answer = load_function(demand.placement, Path(), ARGUMENTS)(cluster, demand, damage)
    try:
        groups = [tuple(_node(ring, node) for node in _items(group)) for group in _items(answer)]
        _check(ring, demand, damage, groups)
    except InputError as error:
        raise InputError(f"the placement {demand.placement} is illegal: {error}") from None
    return [_forwards(ring, group) for group in groups]


def _check(ring: KHopRing, demand: Demand, damage: Damage, groups: list[Group]) -> None:
    if len(groups) > demand.groups:
        raise InputError(f"it returned {len(groups)} groups, and the job wants at most {demand.groups}")
    owners: dict[int, int] = {}
    for index, group in enumerate(groups):
        if problem := _problem(ring, demand.tp // ring.gpus_per_node, damage, group):
            raise InputError(f"group {index} ({' '.join(map(node_name, group))}) {problem}")
        for node in group:
            if node in owners:
                raise InputError(f"{node_name(node)} is in both group {owners[node]} and group {index}")
            owners[node] = index


def _items(value: Any) -> Iterable[Any]:
    if isinstance(value, str | bytes | dict) or not isinstance(value, Iterable):
        shown = reprlib.repr(value)
        raise InputError(f"found {shown} where a list belongs; return a list of groups, such as [[0, 1], [2, 3]]")
    return value


def _node(ring: KHopRing, value: Any) -> int:
    if isinstance(value, str):
        return ring.node(value)
    try:
        return ring.node(node_name(operator.index(value)))  # index() takes numpy's integers too
    except TypeError:
        raise InputError(f"{reprlib.repr(value)} is not a node; use a place such as 3, or a name such as n3") from None


def _problem(ring: KHopRing, size: int, damage: Damage, group: Group) -> str | None:
    if len(group) != size:
        return f"has {len(group)} nodes, and TP-{size * ring.gpus_per_node} needs {size}"
    if len(set(group)) != size:
        return "names a node twice"
    if faulty := damage.nodes.intersection(group):
        return f"uses the faulty node {node_name(min(faulty))}"
    for one, other in pairwise(group):
        if ring.hop_between(one, other) is None:
            return f"needs a fibre from {node_name(one)} to {node_name(other)}, which K={ring.k} does not have"
        if not damage.spares(one, other):
            return f"uses the cut fibre between {node_name(one)} and {node_name(other)}"
    for middle in range(1, size - 1):
        if not ring.can_form(group[middle - 1 : middle + 2]):
            return f"enters and leaves {node_name(group[middle])} by one bundle, which lights only one path"
    return None


def _forwards(ring: KHopRing, group: Group) -> Group:
    """The line as the job will trace it, which is the way that it advances round the ring."""
    advance = sum(ring.hop_between(*pair) or 0 for pair in pairwise(group))
    return group if advance > 0 else group[::-1]
