"""The HBD-DCN orchestration of the InfiniteHBD paper (arXiv 2502.03885).

The cabling makes the ring a row of sub-lines, each with one node under every ToR. Constraints are added one at a time.
The first kind cuts one sub-line's stretch in one pod into groups on its own. Once every stretch has that, the second
kind aligns one pod: a faulty node takes its whole ToR out, so that the pod's sub-lines all skip together. A binary
search finds the most constraints under which the job still fits.
"""

from bisect import bisect_left
from functools import cache
from itertools import pairwise

from hbdlab.controllers.arcs.free_arcs import Line
from hbdlab.controllers.placement.lines import Lines
from hbdlab.topologies.damage import Damage
from hbdlab.topologies.dcn.fattree import FatTree
from hbdlab.topologies.nodes import Group


def paper(tree: FatTree, lines: Lines, count: int) -> list[Group]:
    """``count`` groups, listed so that those under the same ToRs are neighbours."""
    nodes, damage = tree.nodes, lines.damage
    spoiled = frozenset(node for tor in set(map(tree.tor_of, damage.nodes)) for node in tree.nodes_under(tor))
    whole_tors = Lines(lines.ring, lines.size, Damage(spoiled, damage.fibres)) if spoiled else lines
    edges = [node for node in range(nodes) if tree.tor_of(node) % tree.tors_per_pod == 0] + [nodes]
    cut = cache(Lines.cut)

    def constrained(constraints: int) -> list[Line]:
        stretches = min(constraints, len(edges) - 1)
        aligned_pods = constraints - stretches
        found: list[Line] = []
        for start, limit in pairwise(edges[: stretches + 1]):
            found += cut(whole_tors if tree.pod_of(tree.tor_of(start)) < aligned_pods else lines, start, limit)
        return found + lines.cut(edges[stretches], nodes)

    most = bisect_left(range(1, len(edges) + tree.pods), True, key=lambda number: len(constrained(number)) < count)
    groups = lines.groups(constrained(most)) if most else lines.fullest
    rows: dict[tuple[int, ...], list[Group]] = {}
    for group in groups:
        rows.setdefault(tuple([node % tree.tors for node in group]), []).append(group)
    return [group for tors in sorted(rows, key=lambda tors: (-len(rows[tors]), tors)) for group in rows[tors]][:count]
