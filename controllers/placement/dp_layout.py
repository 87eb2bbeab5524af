"""Which TP groups form each DP set, and which node holds which shards.

Circuits carry only a group's membership, so the job derives the rest from the groups alone, here, and placement and
repair score their choices with the same function. A shard's index need not follow ring order: two groups that share
seven ToRs of eight keep seven eighths of their DP traffic under a ToR, however they are offset.

The best layout is a travelling-salesman problem. This is its greedy-edge heuristic: join the groups that share the
most ToRs first. On rails, where a node has a ToR in each, the ToR of its first GPU stands for them all.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

from hbdlab.topologies.cluster import Cluster
from hbdlab.topologies.dcn.fattree import FatTree
from hbdlab.topologies.nodes import Group

Seats = tuple[int, ...]
"""The ToR of each node of a group. A group's second node under one ToR counts as sitting under another."""

_MOST_COMPARED = 8
"""Under a large ToR, a group is compared with only this many others, which keeps the work linear."""
_UNMATCHED = -1
_REMEMBERED = 8192
"""A fault changes few groups, so what was worked out for the others is kept: enough for a data centre."""


@dataclass(frozen=True)
class DpLayout:
    sets: tuple[tuple[int, ...], ...]
    """Each DP set as indexes into the groups, in the order of its rings. Only the last may be short."""
    shards: tuple[tuple[int, ...], ...]
    """For each group, the node that holds each node-sized run of shards."""

    def rings(self) -> list[tuple[int, ...]]:
        """Each DP ring as nodes: GPU g of each sends to GPU g of the next. A set of one group has none."""
        return [
            ring
            for members in self.sets
            if len(members) > 1
            for ring in zip(*[self.shards[member] for member in members], strict=False)
        ]


def dp_layout(cluster: Cluster, groups: Sequence[Group], dp: int) -> DpLayout:
    """The DP sets and shard order that keep traffic under ToRs. The order of ``groups`` changes only the indexes."""
    order = sorted(range(len(groups)), key=groups.__getitem__)
    shards = list(groups)
    if dp == 1:
        return DpLayout(tuple((index,) for index in order), tuple(shards))
    tors = cluster.dcn.racks
    seats = [_seats(group, tors) for group in groups]
    by_seats: dict[Seats, list[int]] = {}
    for index in order:
        by_seats.setdefault(seats[index], []).append(index)
    sets = []
    rest = []
    for alike in by_seats.values():  # groups under the very same ToRs need no search and no matching
        while len(alike) >= dp:
            sets.append(tuple(alike[-dp:]))
            del alike[-dp:]
        rest += alike
    rest.sort(key=seats.__getitem__)
    chains = _chains([seats[index] for index in rest], dp)
    for ranks in _fill(chains, dp):
        members = tuple([rest[rank] for rank in ranks])
        sets.append(members)
        matched = _matched_shards(tuple([groups[member] for member in members]), tors)
        for member, holders in zip(members, matched, strict=True):
            shards[member] = holders
    sets.sort(key=lambda members: (-len(members), groups[members[0]]))
    return DpLayout(tuple(sets), tuple(shards))


def listed_layout(groups: Sequence[Group], dp: int) -> DpLayout:
    """What a launcher that knows no ToRs does: each ``dp`` groups as listed are a set, with shards in ring order."""
    indexes = range(len(groups))
    return DpLayout(tuple(tuple(indexes[first : first + dp]) for first in indexes[::dp]), tuple(groups))


def cross_tor_share(tree: FatTree, layout: DpLayout) -> float:
    """Of the DP rings' hops between nodes, the share that leave their ToR."""
    tors = tree.racks
    hops = crossing = 0
    for members in layout.sets:
        if len(members) > 1:
            sender = layout.shards[members[-1]]
            for member in members:
                receiver = layout.shards[member]
                hops += len(receiver)
                crossing += len([1 for one, other in zip(sender, receiver, strict=False) if (one - other) % tors])
                sender = receiver
    return crossing / hops if hops else 0.0


@lru_cache(_REMEMBERED)
def _seats(group: Group, tors: int) -> Seats:
    seats = [node % tors for node in group]
    if len(set(seats)) < len(seats):
        taken: set[int] = set()
        for index in range(len(seats)):
            while seats[index] in taken:
                seats[index] += tors
            taken.add(seats[index])
    return tuple(seats)


def _chains(seats: Sequence[Seats], dp: int) -> list[list[int]]:
    """String the groups into chains of at most ``dp``, in which neighbours share many ToRs."""
    count = len(seats)
    if count <= min(dp, 3):  # every order is the same ring
        return [list(range(count))]
    chain_of = [[rank] for rank in range(count)]
    for _, one, other in _closest_pairs(seats):
        left, right = chain_of[one], chain_of[other]
        if left is right or len(left) + len(right) > dp:
            continue
        if one in (left[0], left[-1]) and other in (right[0], right[-1]):  # chains join only end to end
            if left[-1] != one:
                left.reverse()
            left += right if right[0] == other else reversed(right)
            for rank in right:
                chain_of[rank] = left
    return [members for rank, members in enumerate(chain_of) if members[0] == rank]


def _closest_pairs(seats: Sequence[Seats]) -> list[tuple[int, int, int]]:
    """The pairs of groups that share ToRs, most first: minus the number shared, and the two groups' ranks."""
    under: dict[int, list[int]] = {}
    pairs = []
    for rank, own in enumerate(seats):
        earlier = []
        for seat in own:
            if seat in under:
                earlier += under[seat][-_MOST_COMPARED:]
                under[seat].append(rank)
            else:
                under[seat] = [rank]
        if earlier:
            mine = set(own)
            pairs += [(-len(mine.intersection(seats[other])), other, rank) for other in set(earlier)]
    return sorted(pairs)


def _fill(chains: Iterable[list[int]], dp: int) -> list[list[int]]:
    """Pack the chains into sets of ``dp``, longest first. A chain is cut only when no whole one fits."""
    by_length: dict[int, list[list[int]]] = {}
    for members in chains:
        if members:
            by_length.setdefault(len(members), []).append(members)
    sets: list[list[int]] = []
    while by_length:
        if not sets or len(sets[-1]) == dp:
            sets.append([])
        room = dp - len(sets[-1])
        length = max([length for length in by_length if length <= room], default=min(by_length))
        members = by_length[length].pop()
        if not by_length[length]:
            del by_length[length]
        sets[-1] += members[:room]
        if length > room:
            by_length.setdefault(length - room, []).append(members[room:])
    return sets


@lru_cache(_REMEMBERED)
def _matched_shards(dp_set: tuple[Group, ...], tors: int) -> tuple[Group, ...]:
    """Reorder each group's nodes so that a shard stays under the ToR that it has in the group before."""
    # For the first group and for the one before this: the run of shards that sits under each ToR.
    first = before = {seat: run for run, seat in enumerate(_seats(dp_set[0], tors))}
    shards = [dp_set[0]]
    for group in dp_set[1:]:
        own = _seats(group, tors)
        runs = [before.get(seat, _UNMATCHED) for seat in own]
        if _UNMATCHED in runs:
            free = set(range(len(own))).difference(runs)
            for index, seat in enumerate(own):  # the ring closes on the first group, so its ToRs come next
                if runs[index] == _UNMATCHED and first.get(seat) in free:
                    runs[index] = first[seat]
                    free.remove(first[seat])
            spare = sorted(free)
            runs = [spare.pop() if run == _UNMATCHED else run for run in runs]
            before = dict(zip(own, runs, strict=True))
        holders = [0] * len(own)
        for run, node in zip(runs, group, strict=True):
            holders[run] = node
        shards.append(tuple(holders))
    return tuple(shards)
