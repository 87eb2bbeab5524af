"""Our placement: keep DP local shard by shard, instead of giving up whole ToRs.

Several candidates are scored with the layout that the job will really use. ``paper`` is among them, so it cannot do
better. A small cluster leaves time to start the sweep at more places and to polish the winner. Effort is counted in
steps and never in seconds, so every machine gives the same answer.
"""

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import pairwise

from hbdlab.controllers.placement.baselines import packed
from hbdlab.controllers.placement.dp_layout import cross_tor_share, dp_layout
from hbdlab.controllers.placement.lines import Lines
from hbdlab.controllers.placement.paper import paper
from hbdlab.controllers.placement.polish import polish
from hbdlab.controllers.placement.sweep import Sweep, SweepLane
from hbdlab.topologies.cluster import Cluster
from hbdlab.topologies.dcn.fattree import FatTree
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
        if tuple(groups) in scores:
            continue
        score = scores[tuple(groups)] = share(groups)
        if score <= floor:
            return groups
    best = list(min(scores, key=scores.__getitem__))
    nodes = cluster.ring.nodes
    return polish(lines, best, share, floor, _POLISH_EFFORT // nodes) if nodes <= _SMALL else best


def _floor(nodes_per_tor: int, count: int, dp: int) -> float:
    """A share that nothing can beat: a ring too long for one ToR must enter each of the ToRs that it needs."""
    sets = [size for size in [dp] * (count // dp) + [count % dp] if size > 1]
    tors_entered = sum(math.ceil(size / nodes_per_tor) for size in sets if size > nodes_per_tor)
    return tors_entered / sum(sets)


def _candidates(cluster: Cluster, lines: Lines, count: int, dp: int) -> Iterator[list[Group]]:
    yield paper(cluster.tree, lines, count)
    yield from _sweeps(cluster.tree, lines, count, dp)
    if count <= _BEAM_EFFORT:  # it wins only by luck, which a large job averages out
        yield packed(lines, count)


def _sweeps(tree: FatTree, lines: Lines, count: int, dp: int) -> Iterator[list[Group]]:
    """A sweep from each of some evenly spaced nodes. A large cluster has time for only one."""
    nodes = tree.nodes
    # A lane is a run of whole sub-lines, so that the same column of every lane is under one ToR.
    sub_lines = len(tree.nodes_under(0))
    width = min(dp, sub_lines, count)
    stride = sub_lines // width * tree.tors
    beam = max(1, min(_WIDEST_BEAM, _BEAM_EFFORT // count))
    # Where a fullest packing starts its groups, for two laps and one group more, so that every base has one after it.
    starts = [group[0] for group in lines.fullest]
    starts += [start + nodes for start in starts] + [starts[0] + 2 * nodes]
    sweeps = max(1, min(nodes, _SMALL // nodes))
    for index in range(sweeps):
        origin = index * nodes // sweeps
        bases = range(origin, origin + width * stride, stride)
        # Lanes that begin level can lose a group at each border. Those that follow a fullest packing lose none.
        following_fullest = [starts[bisect_left(starts, base)] for base in bases]
        for borders in (bases, following_fullest):
            if borders[0] >= nodes:
                continue
            found = Sweep(lines, _lanes(lines, bases, borders), count).best(beam)
            if found:
                yield lines.groups(found)
                break


def _lanes(lines: Lines, bases: Sequence[int], borders: Sequence[int]) -> list[SweepLane]:
    """Each lane runs from its border to the next, and the last to the end of the lap."""
    end = lines.lap_end(borders[0])
    spans = pairwise([min(border, end) for border in (*borders, end)])
    return [SweepLane(base, start, limit) for base, (start, limit) in zip(bases, spans, strict=True)]
