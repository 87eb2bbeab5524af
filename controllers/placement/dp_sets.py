"""The DP sets of ``dp_layout``, kept up to date while groups come and go.

Groups are strung into chains only with those that share a ToR with them, so a change concerns one *island*: the groups
that are joined to it through shared ToRs. Packing the short chains into sets is global, and one chain more or less can
move all the others to the next set. That step is cheap, and is done afresh.
"""

from bisect import bisect_left, insort
from collections.abc import Iterable
from dataclasses import dataclass, field
from operator import attrgetter
from typing import NamedTuple

from hbdlab.controllers.placement.dp_layout import MOST_COMPARED, Seats, chains, is_one_ring, packed_into_sets, seats_of
from hbdlab.topologies.nodes import Group

DpSet = tuple[Group, ...]
"""Its groups, in the order of its rings."""


class SetsChanged(NamedTuple):
    gone: set[DpSet]
    new: set[DpSet]


@dataclass(eq=False, slots=True)
class _Loose:
    """A group that makes no set with those under the very same ToRs, and so is strung into a chain."""

    group: Group
    seats: Seats
    order: tuple[Seats, Group]
    shared: dict["_Loose", int] = field(default_factory=dict)
    """How many ToRs it shares with each earlier one that it is compared with."""
    neighbours: set["_Loose"] = field(default_factory=set)
    """Those, and the next under each of its ToRs."""
    leads: DpSet = ()
    """The chain that it is the first of."""


_ORDER = attrgetter("order")


class DpSets:
    def __init__(self, racks: int, dp: int) -> None:
        self._racks, self._dp = racks, dp
        self._alike: dict[Seats, list[Group]] = {}
        """The groups under the very same ToRs, sorted. All but the first few make sets among themselves."""
        self._loose: dict[Group, _Loose] = {}
        """Those first few."""
        self._under: dict[int, list[_Loose]] = {}
        """The same by seat, in order."""
        self._short: dict[int, list[DpSet]] = {}
        """The chains that are no whole set, by length, in the order of their first groups."""
        self._packed: set[DpSet] = set()
        """The sets that the short chains make."""

    def toggle(self, changed: Iterable[Group]) -> SetsChanged:
        """Those of these groups that it has go, and the others come."""
        before, after, loose = self._toggle_the_alike(changed)
        was_one_ring = is_one_ring(len(self._loose), self._dp)
        old = {self._loose[group].leads for group in loose if group in self._loose}
        concerned = self._toggle_the_loose(loose)
        one_ring = is_one_ring(len(self._loose), self._dp)
        island = sorted(self._loose.values() if one_ring or was_one_ring else _island(concerned), key=_ORDER)
        old.update(each.leads for each in island)
        old.discard(())
        new = self._string(island, one_ring=one_ring)
        old, new = old - new, new - old
        before.update(chain for chain in old if len(chain) == self._dp)
        after.update(chain for chain in new if len(chain) == self._dp)
        if self._replace_short_chains(old, new):
            packed = set(packed_into_sets({length: own.copy() for length, own in self._short.items()}, self._dp))
            before |= self._packed - packed
            after |= packed - self._packed
            self._packed = packed
        return SetsChanged(before - after, after - before)

    def _toggle_the_alike(self, changed: Iterable[Group]) -> tuple[set[DpSet], set[DpSet], set[Group]]:
        """The sets of groups alike to these, before and after, and the groups that begin or cease to be loose."""
        by_seats: dict[Seats, set[Group]] = {}
        for group in changed:
            by_seats.setdefault(seats_of(group, self._racks), set()).add(group)
        before, after, loose = set[DpSet](), set[DpSet](), set[Group]()
        for seats, groups in by_seats.items():
            old = self._alike.pop(seats, [])
            if new := sorted(groups.symmetric_difference(old)):
                self._alike[seats] = new
            for sets, alike in ((before, old), (after, new)):
                left_over = len(alike) % self._dp
                loose.symmetric_difference_update(alike[:left_over])
                for first in range(left_over, len(alike), self._dp):
                    sets.add(tuple(alike[first : first + self._dp]))
        return before, after, loose

    def _toggle_the_loose(self, groups: Iterable[Group]) -> set[_Loose]:
        """Returns those under the same ToRs as any of these."""
        touched: set[int] = set()
        for group in groups:
            if each := self._loose.pop(group, None):
                for seat in each.seats:
                    self._under[seat].remove(each)
            else:
                seats = seats_of(group, self._racks)
                each = self._loose[group] = _Loose(group, seats, (seats, group))
                for seat in seats:
                    insort(self._under.setdefault(seat, []), each, key=_ORDER)
            touched.update(each.seats)
        concerned = set[_Loose]().union(*map(self._under.__getitem__, touched))
        for each in concerned:
            self._compare(each)
        return concerned

    def _compare(self, one: _Loose) -> None:
        earlier, later = [], []
        for seat in one.seats:
            if len(under := self._under[seat]) > 1:
                place = under.index(one)
                earlier += under[max(place - MOST_COMPARED, 0) : place]
                later += under[place + 1 : place + 2]
        seats = set(one.seats)
        one.shared = {other: len(seats.intersection(other.seats)) for other in set(earlier)}
        one.neighbours = {*one.shared, *later}

    def _string(self, island: list[_Loose], *, one_ring: bool) -> set[DpSet]:
        rank_of = {each: rank for rank, each in enumerate(island)}
        pairs = [(-tors, rank_of[other], rank) for each, rank in rank_of.items() for other, tors in each.shared.items()]
        for each in island:
            each.leads = ()
        strung = set()
        for ranks in [range(len(island))] if one_ring else chains(len(island), pairs, self._dp):
            island[ranks[0]].leads = chain = tuple([island[rank].group for rank in ranks])
            strung.add(chain)
        return strung

    def _replace_short_chains(self, old: Iterable[DpSet], new: Iterable[DpSet]) -> bool:
        """Returns whether any of them was short."""
        old, new = ([chain for chain in some if len(chain) < self._dp] for some in (old, new))
        for chain in old:
            own = self._short[len(chain)]
            del own[bisect_left(own, self._order_of(chain), key=self._order_of)]
            if not own:
                del self._short[len(chain)]
        for chain in sorted(new, key=self._order_of):
            own = self._short.setdefault(len(chain), [])
            if own and self._order_of(chain) < self._order_of(own[-1]):
                insort(own, chain, key=self._order_of)
            else:  # as all are at first
                own.append(chain)
        return bool(old or new)

    def _order_of(self, chain: DpSet) -> tuple[Seats, Group]:
        return seats_of(chain[0], self._racks), chain[0]


def _island(concerned: set[_Loose]) -> list[_Loose]:
    seen, found = set(concerned), list(concerned)
    for each in found:  # grows as the search spreads
        for other in each.neighbours:
            if other not in seen:
                seen.add(other)
                found.append(other)
    return found
