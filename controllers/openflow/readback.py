"""From circuits back to groups, so that a restarted controller keeps what is right."""

from collections.abc import Iterator, Mapping, Set
from itertools import pairwise

from hbdlab.topologies.hbd.circuits import Circuits
from hbdlab.topologies.hbd.khop import KHopRing
from hbdlab.topologies.nodes import Group


def hops_of(ring: KHopRing, circuits: Circuits) -> frozenset[int] | None:
    """The hops that a switch has lit. None unless every bundle is in loopback or on one path, paired either way."""
    hops = set()
    for bundle in ring.bundles:
        one, other = bundle.gpu_ports
        outs = circuits.get(one, 0), circuits.get(other, 0)
        if circuits.get(outs[0]) != one or circuits.get(outs[1]) != other:
            return None
        if outs != (other, one):
            hops.add(next((path.hop for path in bundle.paths if path.ports in (outs, outs[::-1])), 0))
    return None if 0 in hops else frozenset(hops)


def read_groups(
    ring: KHopRing, size: int, lit: Mapping[int, Circuits], unread: Set[int], dead: Set[int] = frozenset()
) -> list[Group]:
    """The groups that the circuits show.

    A dead or unreachable switch cannot be read. Where its neighbours are lit towards it, it is taken to be lit as their
    group needs, so that the group can be kept, or repaired from what it was. Where that leaves a choice, a node that is
    not ``dead`` is the likelier member.
    """
    links = {
        node: {other for hop in hops if (other := ring.neighbour(node, hop)) is not None}
        for node, circuits in lit.items()
        if (hops := hops_of(ring, circuits)) is not None
    }
    unused = {*links, *unread}

    def lit_towards(node: int) -> set[int]:
        if node in links:
            return links[node]
        return {other for other in ring.neighbours(node) if node in links.get(other, ())}

    def lines(line: Group) -> Iterator[Group]:
        last = line[-1]
        onward = lit_towards(last).difference(line[-2:])
        if last in links and not links[last].issuperset(line[-2:-1]):
            return
        if len(line) == size:
            if not onward and not links.keys().isdisjoint(line):
                yield line
            return
        if not onward and last in unread:  # Two unread nodes may be lit towards each other.
            guesses = (ring.neighbour(last, hop) for hop in sorted(ring.paths) if hop > 0)
            choices = sorted((node for node in guesses if node is not None and node in unread), key=dead.__contains__)
        else:
            choices = list(onward) if len(onward) == 1 else []
        for node in choices:
            if node in unused and node not in line and (node, len(line)) not in tried:
                tried.add((node, len(line)))
                yield from lines((*line, node))

    groups = []
    # Lines that start at a switch that was read go first, since they rest on fewer guesses.
    for end in [*sorted(links), *sorted(unread, key=lambda node: (node in dead, node))]:
        tried: set[tuple[int, int]] = set()
        if end in unused and (group := next(filter(ring.is_line, lines((end,))), None)):
            unused.difference_update(group)
            advance = sum(ring.hop_between(*pair) or 0 for pair in pairwise(group))
            groups.append(group if advance >= 0 else group[::-1])
    return sorted(groups)
