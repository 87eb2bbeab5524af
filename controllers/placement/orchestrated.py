"""Our placement: keep DP local shard by shard, instead of giving up whole ToRs.

Several candidates are scored with the layout that the job will really use. ``paper`` is among them, so it cannot do
better. A small cluster leaves time to start the sweep at more places and to polish the winner. Effort is counted in
steps and never in seconds, so every machine gives the same answer.
"""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import pairwise

from hbdlab.controllers.placement.baselines import packed
from hbdlab.controllers.placement.dp_layout import cross_tor_share, dp_layout
from hbdlab.controllers.placement.lines import Lines
from hbdlab.controllers.placement.paper import paper
from hbdlab.controllers.placement.polish import polish
from hbdlab.controllers.placement.sweep import Sweep, SweepLane
from hbdlab.topologies.cluster import Cluster
from hbdlab.topologies.nodes import Group

_WIDEST_BEAM = 8
_BEAM_EFFORT = 2048
"""The beam's width times the groups."""
_SMALL = 256
"""The most nodes that are polished, and the sweeps times the nodes."""
_POLISH_EFFORT = 16384
"""The moves that are tried times the nodes."""


def orchestrated(cluster: Cluster, lines: Lines, count: int, dp: int) -> list[Group]:
    """``count`` groups, in ring order."""
    if dp == 1 or count == 1 or cluster.tree.tors == cluster.tree.nodes:  # no choice changes the DP traffic
        return packed(lines, count)

    def share(groups: list[Group]) -> float:
        return cross_tor_share(cluster.tree, dp_layout(cluster, groups, dp))

    floor = _floor(cluster.tree.nodes_per_tor, count, dp)
    scores: dict[tuple[Group, ...], float] = {}
    for candidate in _candidates(cluster, lines, count, dp):
        groups = sorted(candidate)
        if tuple(groups) not in scores and scores.setdefault(tuple(groups), share(groups)) <= floor:
            return groups
    best = list(min(scores, key=scores.__getitem__))
    nodes = cluster.ring.nodes
    return polish(lines, best, share, floor, _POLISH_EFFORT // nodes) if nodes <= _SMALL else best


def _floor(nodes_per_tor: int, count: int, dp: int) -> float:
    """A share that nothing can beat: a ring too long for one ToR must enter each of the ToRs that it needs."""
    sets = [size for size in [dp] * (count // dp) + [count % dp] if size > 1]
    return sum(-(-size // nodes_per_tor) for size in sets if size > nodes_per_tor) / sum(sets)


def _candidates(cluster: Cluster, lines: Lines, count: int, dp: int) -> Iterator[list[Group]]:
    tree, nodes = cluster.tree, cluster.tree.nodes
    yield paper(tree, lines, count)
    # A lane is a run of whole sub-lines, so that the same column of every lane is under one ToR.
    sub_lines = len(tree.nodes_under(0))
    width = min(dp, sub_lines, count)
    stride = sub_lines // width * tree.tors
    beam = max(1, min(_WIDEST_BEAM, _BEAM_EFFORT // count))
    starts = [group[0] for group in lines.fullest]
    starts += [start + nodes for start in starts] + [starts[0] + 2 * nodes]
    origins = max(1, min(nodes, _SMALL // nodes))
    for origin in (index * nodes // origins for index in range(origins)):
        bases = range(origin, origin + width * stride, stride)
        # Lanes that begin level can lose a group at each border. Those that follow a fullest packing lose none.
        for edges in (bases, [starts[bisect_left(starts, base)] for base in bases]):
            end = lines.lap_end(edges[0])
            spans = pairwise([min(edge, end) for edge in (*edges, end)])
            lanes = [SweepLane(base, *span) for base, span in zip(bases, spans, strict=True)]
            if edges[0] < nodes and (found := Sweep(lines, lanes, count).best(beam)):
                yield lines.groups(found)
                break
    if count <= _BEAM_EFFORT:  # it wins only by luck, which a large job averages out
        yield packed(lines, count)
