"""The DP sets of ``dp_layout``, kept up to date while groups come and go.

Groups are strung into chains only with those that share a ToR with them, so a change concerns one *island*: the groups
that are joined to it through shared ToRs. Packing the short chains into sets is global, and one chain more or less can
move all the others to the next set. That step is cheap, and is done afresh.
"""

from bisect import bisect_left, insort
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from hbdlab.controllers.placement.dp_layout import Seats, chains, is_one_ring, packed_into_sets, seats_of
from hbdlab.topologies.nodes import Group

DpSet = tuple[Group, ...]
"""Its groups, in the order of its rings."""


class SetsChanged(NamedTuple):
    gone: set[DpSet]
    new: set[DpSet]


class DpSets:
    def __init__(self, racks: int, dp: int) -> None:
        self._racks, self._dp = racks, dp
        self._alike: dict[Seats, list[Group]] = {}
        """The groups under the very same ToRs, sorted. All but the first few make sets among themselves."""
        self._rest: dict[Seats, list[Group]] = {}
        """Those first few, where there are any."""
        self._rest_under: dict[int, set[Seats]] = {}
        self._chain_from: dict[Group, DpSet] = {}
        """Each chain, by its first group."""
        self._short: dict[int, list[DpSet]] = {}
        """The chains that are no whole set, by length, in the order of ``_rank``."""
        self._packed: set[DpSet] = set()
        """The sets that the short chains make."""
        self._rest_count = 0

    def toggle(self, changed: Iterable[Group]) -> SetsChanged:
        """Those of these groups that it has go, and the others come."""
        by_seats: dict[Seats, set[Group]] = {}
        for group in changed:
            by_seats.setdefault(seats_of(group, self._racks), set()).add(group)
        before, after = self._toggle_the_alike(by_seats)
        touched = set(by_seats)
        if is_one_ring(self._rest_count, self._dp):
            touched.update(self._rest)
        old_groups = [group for seats in touched for group in self._rest.get(seats, ())]
        for seats in touched:
            self._update_the_rest(seats)
        one_ring = is_one_ring(self._rest_count, self._dp)
        island = sorted(self._rest if one_ring else self._island(touched))
        groups = [group for seats in island for group in self._rest[seats]]
        seats_in_turn = [seats for seats in island for _ in self._rest[seats]]
        strung = [range(len(groups))] if one_ring else chains(seats_in_turn, self._dp)
        old = {self._chain_from[group] for group in (*old_groups, *groups) if group in self._chain_from}
        new = {tuple([groups[rank] for rank in chain]) for chain in strung}
        old, new = old - new, new - old
        before.update(chain for chain in old if len(chain) == self._dp)
        after.update(chain for chain in new if len(chain) == self._dp)
        if self._replace_chains(old, new):
            packed = set(packed_into_sets({length: own.copy() for length, own in self._short.items()}, self._dp))
            before |= self._packed - packed
            after |= packed - self._packed
            self._packed = packed
        return SetsChanged(before - after, after - before)

    def _toggle_the_alike(self, changed: Mapping[Seats, set[Group]]) -> tuple[set[DpSet], set[DpSet]]:
        """Returns the sets that the groups under the same ToRs as these made before, and those that they make after."""
        before: set[DpSet] = set()
        after: set[DpSet] = set()
        for seats, groups in changed.items():
            old = self._alike.pop(seats, [])
            if new := sorted(groups.symmetric_difference(old)):
                self._alike[seats] = new
            for sets, alike in ((before, old), (after, new)):
                for first in range(len(alike) % self._dp, len(alike), self._dp):
                    sets.add(tuple(alike[first : first + self._dp]))
        return before, after

    def _update_the_rest(self, seats: Seats) -> None:
        alike = self._alike.get(seats, [])
        before, rest = self._rest.pop(seats, []), alike[: len(alike) % self._dp]
        self._rest_count += len(rest) - len(before)
        if rest:
            self._rest[seats] = rest
        if rest and not before:
            for seat in seats:
                self._rest_under.setdefault(seat, set()).add(seats)
        elif before and not rest:
            for seat in seats:
                self._rest_under[seat].remove(seats)

    def _island(self, touched: Iterable[Seats]) -> set[Seats]:
        found: set[Seats] = set()
        seen: set[int] = set()
        new, nobody = set(touched), found.copy()
        while seats := set[int]().union(*new) - seen:
            seen |= seats
            new = set[Seats]().union(*[self._rest_under.get(seat, nobody) for seat in seats]) - found
            found |= new
        return found

    def _replace_chains(self, old: Iterable[DpSet], new: Iterable[DpSet]) -> bool:
        """Returns whether any of them was short."""
        any_short = False
        for chain in old:
            del self._chain_from[chain[0]]
            if len(chain) < self._dp:
                any_short, own = True, self._short[len(chain)]
                del own[bisect_left(own, self._rank(chain), key=self._rank)]
                if not own:
                    del self._short[len(chain)]
        for chain in new:
            self._chain_from[chain[0]] = chain
            if len(chain) < self._dp:
                any_short = True
                insort(self._short.setdefault(len(chain), []), chain, key=self._rank)
        return any_short

    def _rank(self, chain: DpSet) -> tuple[Seats, Group]:
        return seats_of(chain[0], self._racks), chain[0]
