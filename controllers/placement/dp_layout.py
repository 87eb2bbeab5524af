"""Which TP groups form each DP set, and which node holds which shards.

Circuits carry only a group's membership, so the job derives the rest from the groups alone, here, and placement and
repair score their choices with the same function. A shard's index need not follow ring order: two groups that share
seven ToRs of eight keep seven eighths of their DP traffic under a ToR, however they are offset.

The best layout is a travelling-salesman problem. This is its greedy-edge heuristic: join the groups that share the
most ToRs first. On rails, where a node has a ToR in each, the ToR of its first GPU stands for them all.
"""

from bisect import bisect_right, insort
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import TypeVar

from hbdlab.topologies.cluster import Cluster
from hbdlab.topologies.dcn.fattree import FatTree
from hbdlab.topologies.nodes import Group

Seats = tuple[int, ...]
"""The ToR of each node of a group. A group's second node under one ToR counts as sitting under another."""
Pair = tuple[int, int, int]
"""Two groups that share ToRs: minus the number shared, the lower rank and the higher. So the closest sort first."""
_Member = TypeVar("_Member")

MOST_COMPARED = 8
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
    seats = [seats_of(group, tors) for group in groups]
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
    by_length: dict[int, list[tuple[int, ...]]] = {}
    one_ring = is_one_ring(len(rest), dp)
    for chain in [range(len(rest))] if one_ring else chains(len(rest), _pairs([seats[index] for index in rest]), dp):
        by_length.setdefault(len(chain), []).append(tuple(chain))
    for ranks in packed_into_sets(by_length, dp):
        members = tuple([rest[rank] for rank in ranks])
        sets.append(members)
        matched = matched_shards(tuple([groups[member] for member in members]), tors)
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
    hops = crossing = 0
    for members in layout.sets:
        if len(members) > 1:
            shards = [layout.shards[member] for member in members]
            hops += sum(map(len, shards))
            crossing += hops_across_tors(shards, tree.racks)
    return crossing / hops if hops else 0.0


def hops_across_tors(shards: Sequence[Group], tors: int) -> int:
    """Between the nodes of one DP set, whose groups are in shard order."""
    pairs = zip([shards[-1], *shards], shards, strict=False)
    return len([1 for ends in pairs for one, other in zip(*ends, strict=False) if (one - other) % tors])


@lru_cache(_REMEMBERED)
def seats_of(group: Group, tors: int) -> Seats:
    seats = [node % tors for node in group]
    if len(set(seats)) < len(seats):
        taken: set[int] = set()
        for index in range(len(seats)):
            while seats[index] in taken:
                seats[index] += tors
            taken.add(seats[index])
    return tuple(seats)


def is_one_ring(groups: int, dp: int) -> bool:
    """Whether so few make one set, of which every order is the same ring."""
    return 0 < groups <= min(dp, 3)


def chains(count: int, pairs: list[Pair], dp: int) -> list[Sequence[int]]:
    """String so many groups, by rank, into chains of at most ``dp``, in which neighbours share many ToRs."""
    chain_of = [[rank] for rank in range(count)]
    for _, one, other in sorted(pairs):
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


def _pairs(seats: Sequence[Seats]) -> list[Pair]:
    under: dict[int, list[int]] = {}
    pairs = []
    for rank, own in enumerate(seats):
        earlier = []
        for seat in own:
            if seat in under:
                earlier += under[seat][-MOST_COMPARED:]
                under[seat].append(rank)
            else:
                under[seat] = [rank]
        if earlier:
            mine = set(own)
            pairs += [(-len(mine.intersection(seats[other])), other, rank) for other in set(earlier)]
    return pairs


def packed_into_sets(by_length: dict[int, list[tuple[_Member, ...]]], dp: int) -> list[tuple[_Member, ...]]:
    """Pack the chains into sets of ``dp``, longest first. A chain is cut only when no whole one fits.

    It uses up ``by_length``, whose lists it takes from their ends. None of them may be empty.
    """
    lengths = sorted(by_length)
    sets = []
    members: tuple[_Member, ...] = ()
    while lengths:
        room = dp - len(members)
        at = max(bisect_right(lengths, room) - 1, 0)
        length = lengths[at]
        alike = by_length[length]
        taken = max(room // length, 1)
        members = sum(alike[: -taken - 1 : -1], members)
        del alike[-taken:]
        if not alike:
            del lengths[at], by_length[length]
        if len(members) >= dp:
            sets.append(members[:dp])
            if rest := members[dp:]:
                if len(rest) not in by_length:
                    insort(lengths, len(rest))
                by_length.setdefault(len(rest), []).append(rest)
            members = ()
    return [*sets, members] if members else sets


@lru_cache(_REMEMBERED)
def matched_shards(dp_set: tuple[Group, ...], tors: int) -> tuple[Group, ...]:
    """Reorder each group's nodes so that a shard stays under the ToR that it has in the group before."""
    run_in_the_first = {seat: run for run, seat in enumerate(seats_of(dp_set[0], tors))}
    shards = [dp_set[0]]
    for before, group in pairwise(dp_set):
        beside, unmatched = _successors(before, group, tors)
        holders = [beside.get(node, _UNMATCHED) for node in shards[-1]]
        others = list(unmatched.values())
        if not run_in_the_first.keys().isdisjoint(unmatched):  # the ring closes on that group, so its ToRs come next
            for seat, node in unmatched.items():
                if seat in run_in_the_first and holders[run_in_the_first[seat]] == _UNMATCHED:
                    holders[run_in_the_first[seat]] = node
                    others.remove(node)
        shards.append(tuple([others.pop() if node == _UNMATCHED else node for node in holders] if others else holders))
    return tuple(shards)


@lru_cache(2 * _REMEMBERED)
def _successors(before: Group, group: Group, tors: int) -> tuple[dict[int, int], dict[int, int]]:
    """The nodes of ``group``: by the node of ``before`` that has the same seat, and the others by their seats."""
    unmatched = dict(zip(seats_of(group, tors), group, strict=True))
    seated = zip(seats_of(before, tors), before, strict=True)
    return {node: unmatched.pop(seat) for seat, node in seated if seat in unmatched}, unmatched
