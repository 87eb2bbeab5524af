"""What the operator's webhook refuses of a set of policies on a cluster."""

from collections.abc import Sequence
from itertools import combinations, product

from hbdlab.core.errors import InputError
from hbdlab.emulator.nics.hardware import CAPABLE, Node
from hbdlab.emulator.nics.policy import Policy, overlap
from hbdlab.topologies.nodes import node_name


def admit(policies: Sequence[Policy], nodes: Sequence[Node]) -> None:
    for policy in policies:
        _check_reach(policy, nodes)
    for place, node in enumerate(nodes):
        for one, other in combinations([policy for policy in policies if policy.selects(node)], 2):
            if conflict := _conflict(one, other, node):
                raise InputError(f"policies {one.name} and {other.name} conflict on {node_name(place)}: {conflict}")


def _check_reach(policy: Policy, nodes: Sequence[Node]) -> None:
    selected = [node for node in nodes if policy.selects(node)]
    if not selected:
        labels = ", ".join(f"{key}={value}" for key, value in policy.node_labels.items())
        raise InputError(
            f"policy {policy.name}: no node has every label of its nodeSelector ({labels}); "
            "add them under nics.nodes, or change the selector"
        )
    cards = [card for node in selected if node.has_daemon for card in node.cards]
    if not any(map(policy.nics.selects, cards)):
        known = list(
            dict.fromkeys(f"{card.name} ({card.vendor}:{card.device_id}, {card.pci_address})" for card in cards)
        )
        there = f"its nodes have {', '.join(known[:6])}" if known else f"none of its nodes has cards and {CAPABLE}=true"
        raise InputError(f"policy {policy.name}: its nicSelector matches no card; {there}")


def _conflict(one: Policy, other: Policy, node: Node) -> str | None:
    """Only policies that name the same card conflict. Where they merely both match it, priority decides."""

    def card_name(name: str) -> str:
        return next((card.name for card in node.cards if card.is_called(name)), name)

    for mine, theirs in product(one.nics.pf_names, other.nics.pf_names):
        if card_name(mine.name) != card_name(theirs.name):
            continue
        if one.externally_managed != other.externally_managed:
            return f"only one has externallyManaged on {mine.name}; make them agree"
        if mine.vfs == theirs.vfs or (mine.vfs and theirs.vfs and overlap(mine.vfs, theirs.vfs)):
            cure = f"give each its own range, such as {mine.name}#0-3 and {mine.name}#4-7"
            return f"the VFs of {mine} and {theirs} overlap; {cure}"
    if shared := set(one.nics.root_devices) & set(other.nics.root_devices):
        return f"both name the root device {min(shared)}; share a card through pfNames ranges"
    if one.resource == other.resource and one.exclude_topology != other.exclude_topology:
        return f"they share the resource {one.resource} and differ in excludeTopology; make them agree"
    return None
