"""The room that a ring has for new groups, and the search for the next line of nodes in it.

New groups run in ring order. To let one wrap past the last node, the ring is unrolled: a *position* is any integer, and
its node is the position modulo ``period``. A cluster cabled as a line gets one more position, a wall between its ends.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import accumulate, pairwise

from hbdlab.topologies.damage import Damage
from hbdlab.topologies.hbd.khop import KHopRing
from hbdlab.topologies.nodes import Group

Stuck = Mapping[int, frozenset[int]]
"""The lit nodes that cannot be rewired, each with the hops of its lit paths."""
Line = Sequence[int]
"""The positions of a group's nodes, rising."""
Turns = Mapping[int, tuple[int, ...]]
"""For each hop by which a line can leave a node, the hops by which it can have arrived. 0 is the line's end."""

FREE, SKIP, WALL = range(3)
"""A line can use a position, or hop over it, or neither."""


def is_whole(group: Group, damage: Damage) -> bool:
    return damage.nodes.isdisjoint(group) and all(damage.spares(*ends) for ends in pairwise(group))


@lru_cache(maxsize=16)
def _turns(ring: KHopRing) -> Turns:
    hops = sorted(hop for hop in ring.paths if hop > 0)
    return {0: (0, *hops)} | {out: (0, *(hop for hop in hops if ring.can_pass(hop, out))) for out in hops}


class FreeArcs:
    """Where groups of ``size`` nodes can still go."""

    def __init__(self, ring: KHopRing, size: int, damage: Damage, stuck: Stuck | None = None) -> None:
        self.ring, self.size = ring, size
        self.period = ring.nodes + (not ring.closed)
        self._turns = _turns(ring)
        self._pinned: dict[int, Turns] = {}
        self._cut: set[tuple[int, int]] = set()
        self._found: dict[int, Line | None] = {}
        self._straight = 1 in self._turns.get(1, ())

        cells = bytearray(ring.nodes) + bytes([WALL] * (not ring.closed))
        awkward = bytearray(self.period)
        for node in damage.nodes:
            cells[node] = SKIP
        for one, other in damage.fibres:
            hop = ring.hop_between(one, other) or 0
            self._cut.add((one, hop) if hop > 0 else (other, -hop))
            awkward[one] = awkward[other] = 1
        for node, hops in (stuck or {}).items():
            back, ahead = [-hop for hop in hops if hop < 0] or [0], [hop for hop in hops if hop > 0] or [0]
            self._pinned[node] = {ahead[0]: (back[0],)} if len(back) == len(ahead) == 1 else {}
            awkward[node] = 1
        # Two laps, so that every search is one slice.
        self.cells, self._awkward = cells * 2, awkward * 2

    def free_nodes(self) -> int:
        return self.cells.count(FREE) // 2

    def group(self, line: Line) -> Group:
        if line[0] >= 0 and line[-1] < self.period:
            return tuple(line)
        return tuple(position % self.period for position in line)

    def arc(self, group: Group) -> tuple[int, int]:
        """The first and the last position that a group spans."""
        low, high = min(group), max(group)
        if high - low + self.ring.k < self.period or not self.ring.closed:
            return low, high
        line = list(accumulate((self.ring.hop_between(*pair) or 0 for pair in pairwise(group)), initial=group[0]))
        first = min(line) % self.period
        return first, first + min(max(line) - min(line), self.period - 1)

    def fence(self, groups: Sequence[Group]) -> None:
        """Keep new groups off the arcs of these."""
        period = self.period
        lap = self.cells[:period]
        for group in groups:
            unbroken = group[-1] - group[0] == len(group) - 1  # Nearly all are, and this is the slow part of a repair.
            for node in group if unbroken else self._spanned(group):
                lap[node] = WALL
        self.cells[:] = lap * 2
        self._found.clear()

    def _spanned(self, group: Group) -> list[int]:
        first, last = self.arc(group)
        return [position % self.period for position in range(first, last + 1)]

    def room_around(self, first: int, last: int) -> int:
        """The free nodes from the nearest wall before ``first`` to the nearest after ``last``."""
        cells, period = self.cells, self.period
        before = cells.rfind(WALL, first, first + period)
        after = cells.find(WALL, last % period + 1)
        if before < 0 or after < 0:
            return self.free_nodes()
        return sum(
            cells.count(FREE, start, stop)
            for start, stop in ((before, first + period), (first, last + 1), (last % period + 1, after))
        )

    def turns(self, position: int) -> Turns:
        return self._pinned.get(position % self.period, self._turns)

    def steps(self, position: int, arrived: int) -> Iterator[int]:
        """The hops by which a line that reached ``position`` by the hop ``arrived`` can go on."""
        node = position % self.period
        for hop, arrivals in self.turns(node).items():
            if (
                hop
                and arrived in arrivals
                and self.cells[(node + hop) % self.period] == FREE
                and (node, hop) not in self._cut
                and self.cells.find(WALL, node, node + hop) < 0
            ):
                yield hop

    def earliest(self, start: int) -> Line | None:
        """Of the lines within one lap from ``start``, one that ends soonest."""
        node = start % self.period
        end = node + self.size
        if (
            self._straight
            and self.size <= self.period
            and self.cells.count(FREE, node, end) == self.size
            and self._awkward.find(1, node, end) < 0
        ):
            return range(start, start + self.size)
        if node not in self._found:
            self._found[node] = self._next_in_turn(node) or self._search(node)
        line = self._found[node]
        return line if line is None or node == start else [position + start - node for position in line]

    def chain(self, start: int, stop: int) -> list[Line]:
        """As many lines as fit, one after another, from ``start`` to just before ``stop``."""
        lines = []
        while (line := self.earliest(start)) and line[-1] < stop:
            lines.append(line)
            start = line[-1] + 1
        return lines

    def _next_in_turn(self, start: int) -> Line | None:
        """The next free nodes, if they make a line. They nearly always do, and then no search can beat them."""
        line: list[int] = []
        cells, at, came = self.cells, start - 1, 0
        while len(line) < self.size:
            previous, at = at, cells.find(FREE, at + 1, start + self.period)
            if at < 0 or self._awkward[at]:
                return None
            if at > previous + 1 and cells.find(WALL, previous + 1, at) >= 0:
                line.clear()
            if line and came not in self._turns.get(at - previous, ()):
                return None
            came = at - previous if line else 0
            line.append(at)
        return line

    def _search(self, start: int) -> Line | None:
        # For each position and leaving hop, bit n says that a line of n nodes can get there and leave that way.
        onward: dict[int, dict[int, int]] = {}
        arrivals: dict[int, dict[int, int]] = {}
        cells, period, cut, hops = self.cells, self.period, self._cut, self._turns[0][1:]
        previous = start - 1
        while (at := cells.find(FREE, previous + 1, start + period)) >= 0:
            if at > previous + 1 and cells.find(WALL, previous + 1, at) >= 0:
                onward.clear()
            previous = at
            arrivals[at] = lengths = {0: 0b10}
            for hop in hops:
                if at - hop in onward and not (cut and ((at - hop) % period, hop) in cut):
                    lengths[hop] = onward[at - hop].get(hop, 0) << 1
            onward[at] = leaving = {}
            for out, allowed in self.turns(at).items():
                bits = 0
                for hop in allowed:
                    bits |= lengths.get(hop, 0)
                leaving[out] = bits
            if leaving.get(0, 0) >> self.size & 1:
                return self._walk_back(at, arrivals)
        return None

    def _walk_back(self, at: int, arrivals: Mapping[int, Mapping[int, int]]) -> Line:
        line, hop = [], 0
        for length in range(self.size, 0, -1):
            line.append(at)
            hop = next(came for came in self.turns(at)[hop] if arrivals[at].get(came, 0) >> length & 1)
            at -= hop
        return line[::-1]

    def pack(self) -> list[Line]:
        """A largest set of lines whose arcs do not overlap. It starts from n0 unless that costs a group."""
        period, k = self.period, self.ring.k
        best = self.chain(0, period)
        if len(best) == self.free_nodes() // self.size or not self.ring.closed:
            return best
        seam = max(self.cells.find(WALL, 0, period), self.cells.find(bytes([SKIP]) * k, 0, period + k - 1))
        # Some largest set has a border at a seam, which no line crosses, or else within any one line's reach.
        starts = [seam] if seam >= 0 else range(1, min(best[0][-1] + 2 if best else period, self.size * k))
        for start in starts:
            if len(lines := self.chain(start, start + period)) > len(best):
                return lines  # Only one line can wrap, so no start gains more.
        return best
