"""The room that a ring has for new groups, and the search for the next line of nodes in it.

New groups run in ring order. To let one wrap past the last node, the ring is unrolled: a *position* is any integer, and
its node is the position modulo ``period``. A cluster cabled as a line gets one more position, a wall between its ends.

    position  0 1 2 3 4 5 6 7        .  FREE
    cell      . . x . # # . .        x  SKIP: a dead node, which a fibre can hop over
                                     #  WALL: a running group's arc

Everything rests on ``earliest``, the line that ends soonest. Repair calls it while the job stands still, so it tries
three ways, cheapest first: an unbroken run of free nodes, the next free nodes with whatever gaps they have, and a
dynamic programme. The cells are a ``bytearray``, so that the first two scan them in C.
"""

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import pairwise

from hbdlab.controllers.arcs.cells import FREE, SKIP, WALL, arc_of, period_of, walled_by
from hbdlab.controllers.arcs.obstacles import obstacles
from hbdlab.topologies.damage import Damage
from hbdlab.topologies.hbd.khop import KHopRing
from hbdlab.topologies.nodes import Group

Stuck = Mapping[int, frozenset[int]]
"""The lit nodes that cannot be rewired, each with the hops of its lit paths."""
Line = Sequence[int]
"""The positions of a group's nodes, rising."""
Arrivals = Mapping[int, tuple[int, ...]]
"""For each hop by which a line can leave a node, the hops by which it can have arrived. 0 is the line's end."""


def is_whole(group: Group, damage: Damage) -> bool:
    """Whether all of a group's nodes, and the fibres between them, work."""
    return damage.nodes.isdisjoint(group) and all(damage.link_works(*ends) for ends in pairwise(group))


@lru_cache(maxsize=16)
def _ring_arrivals(ring: KHopRing) -> Arrivals:
    """For a node that can be rewired: a line may start there, end there, or pass by any two bundles."""
    hops = sorted(hop for hop in ring.paths if hop > 0)
    arrivals = {0: (0, *hops)}
    for leaving in hops:
        arrivals[leaving] = (0, *(hop for hop in hops if ring.can_pass(hop, leaving)))
    return arrivals


def _arrivals_as_lit(hops: frozenset[int]) -> Arrivals:
    """For a stuck node, which a line can cross only as it is lit. One lit twice in one direction is of no use."""
    behind = [-hop for hop in hops if hop < 0] or [0]
    ahead = [hop for hop in hops if hop > 0] or [0]
    if len(behind) > 1 or len(ahead) > 1:
        return {}
    return {ahead[0]: (behind[0],)}


class FreeArcs:
    """Where groups of ``size`` nodes can still go."""

    def __init__(
        self, ring: KHopRing, size: int, damage: Damage, stuck: Stuck | None = None, walls: bytearray | None = None
    ) -> None:
        """``walls`` is a lap of cells, in which the arcs of running groups are fenced already."""
        self.ring, self.size, self.period = ring, size, period_of(ring)
        self._arrivals, self._dead = _ring_arrivals(ring), damage.nodes
        self._stuck_arrivals: dict[int, Arrivals] = {}
        self._cut: set[tuple[int, int]] = set()
        """Each cut fibre, as the node that it leaves in ring order and its hop."""
        self._found: dict[int, Line | None] = {}
        """What ``earliest`` has searched for since the last fence, by the node that it started from."""
        self._can_run_straight = 1 in self._arrivals.get(1, ())

        cells = bytearray(walls or self.period)
        if not ring.closed:
            cells[-1] = WALL
        self._walls = cells * 2
        for node in damage.nodes:
            cells[node] = cells[node] or SKIP
        # The nodes that are stuck or have a cut fibre. Only the full search knows how to treat them.
        irregular = bytearray(self.period)
        for one, other in damage.fibres:
            hop = ring.hop_between(one, other) or 0
            self._cut.add((one, hop) if hop > 0 else (other, -hop))
            irregular[one] = irregular[other] = 1
        for node, hops in (stuck or {}).items():
            self._stuck_arrivals[node] = _arrivals_as_lit(hops)
            irregular[node] = 1
        # Two laps, so that every search is one slice.
        self.cells = cells * 2
        self._irregular = irregular * 2

    def free_nodes(self) -> int:
        return self.cells.count(FREE) // 2

    def group(self, line: Line) -> Group:
        """The nodes at a line's positions."""
        if line[0] >= 0 and line[-1] < self.period:
            return tuple(line)
        return tuple(position % self.period for position in line)

    def arc(self, group: Group) -> tuple[int, int]:
        """The first and the last position that a group spans."""
        return arc_of(self.ring, group)

    def fence(self, groups: Sequence[Group]) -> None:
        """Keep new groups off the arcs of these."""
        cells, walls, period = self.cells, self._walls, self.period
        for group in groups:
            for node in walled_by(self.ring, group):
                cells[node] = cells[node + period] = walls[node] = walls[node + period] = WALL
        self._found.clear()

    def follow(self, walls: bytearray, groups: Sequence[Group]) -> None:
        """The ``walls`` that it was given have changed, as these groups came or went."""
        cells, period = self.cells, self.period
        for group in groups:
            for node in walled_by(self.ring, group):
                self._walls[node] = self._walls[node + period] = wall = walls[node]
                cells[node] = cells[node + period] = wall or (SKIP if node in self._dead else FREE)
        self._found.clear()

    def room_around(self, first: int, last: int) -> int:
        """The free nodes from the nearest wall before ``first`` to the nearest after ``last``."""
        cells, period = self.cells, self.period
        before = cells.rfind(WALL, first, first + period)
        after = cells.find(WALL, last % period + 1)
        if before < 0 or after < 0:
            return self.free_nodes()
        behind = cells.count(FREE, before, first + period)
        within = cells.count(FREE, first, last + 1)
        ahead = cells.count(FREE, last % period + 1, after)
        return behind + within + ahead

    def arrivals(self, position: int) -> Arrivals:
        return self._stuck_arrivals.get(position % self.period, self._arrivals)

    def steps(self, position: int, arrived: int) -> Iterator[int]:
        """The hops by which a line that reached ``position`` by the hop ``arrived`` can go on."""
        node = position % self.period
        for hop, allowed in self.arrivals(node).items():
            if (
                hop
                and arrived in allowed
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
            self._can_run_straight
            and self.size <= self.period
            and self.cells.count(FREE, node, end) == self.size
            and self._irregular.find(1, node, end) < 0
        ):
            return range(start, start + self.size)
        if node not in self._found:
            self._found[node] = self._find(node)
        line = self._found[node]
        if line is None or node == start:
            return line
        return [position + start - node for position in line]  # in the lap that was asked for

    def chain(self, start: int, stop: int) -> list[Line]:
        """As many lines as fit, one after another, from ``start`` to just before ``stop``."""
        lines = []
        while (line := self.earliest(start)) and line[-1] < stop:
            lines.append(line)
            start = line[-1] + 1
        return lines

    def _find(self, start: int) -> Line | None:
        """Stretch by stretch between the walls, since no line crosses one."""
        walls, wide, stop = self._walls, bytes([FREE]) * self.size, start + self.period
        while (start := walls.find(wide, start, stop)) >= 0:
            wall = walls.find(WALL, start, stop)
            end = stop if wall < 0 else wall
            if wall < 0 or self.cells.count(FREE, start, end) >= self.size:
                line = self._next_free_nodes(start, end)
                if line := self._search(start, end) if line is None else line:
                    return line
            start = end
        return None

    def _next_free_nodes(self, start: int, stop: int) -> Line | None:
        """The next free nodes, if they make a line. They nearly always do, and then no search can beat them.

        Empty if there are too few, and None if only a search can tell.
        """
        cells = self.cells
        line: list[int] = []
        at = start - 1
        arrived = 0
        while len(line) < self.size:
            previous = at
            at = cells.find(FREE, previous + 1, stop)
            if at < 0:
                return []
            hop = at - previous
            if hop > self.ring.k:
                line.clear()  # Too few nodes lay before the gap, so start again behind it.
            if self._irregular[at] or (line and arrived not in self._arrivals.get(hop, ())):
                return None
            arrived = hop if line else 0
            line.append(at)
        return line

    def _search(self, start: int, stop: int) -> Line | None:
        """Visit the free positions in order, and stop at the first where a line of ``size`` nodes can end.

        A set of lengths is an int, in which bit n stands for a line of n nodes, so one shift lengthens them all.
        """
        # By position and hop: the lengths of the lines that can arrive by that hop, and of those that can leave by it.
        arriving_at: dict[int, dict[int, int]] = {}
        leaving_from: dict[int, dict[int, int]] = {}
        cells, period, cut = self.cells, self.period, self._cut
        hops = self._arrivals[0][1:]
        at = start - 1
        while (at := cells.find(FREE, at + 1, stop)) >= 0:
            arriving = arriving_at[at] = {0: 1 << 1}  # A line of one node starts here.
            for hop in hops:
                source = at - hop
                if source in leaving_from and not (cut and (source % period, hop) in cut):
                    arriving[hop] = leaving_from[source].get(hop, 0) << 1
            leaving = leaving_from[at] = {}
            for out, allowed in self.arrivals(at).items():
                lengths = 0
                for hop in allowed:
                    lengths |= arriving.get(hop, 0)
                leaving[out] = lengths
            if (leaving.get(0, 0) >> self.size) & 1:
                return self._walk_back(at, arriving_at)
        return None

    def _walk_back(self, at: int, arriving_at: Mapping[int, Mapping[int, int]]) -> Line:
        """The line that ``_search`` found to end here, by the shortest hop back that still leads to a start."""
        line = []
        hop = 0
        for length in range(self.size, 0, -1):
            line.append(at)
            arriving = arriving_at[at]
            hop = next(back for back in self.arrivals(at)[hop] if (arriving.get(back, 0) >> length) & 1)
            at -= hop
        return line[::-1]

    def pack(self) -> list[Line]:
        """A largest set of lines whose arcs do not overlap. It starts from n0 unless that costs a group."""
        from_zero = self.chain(0, self.period)
        start = self._best_start()[0] if len(from_zero) < self.free_nodes() // self.size else 0
        return self.chain(start, start + self.period) if start else from_zero

    def most_lines(self) -> int:
        """How many ``pack`` gives."""
        return self._best_start()[1]

    def _best_start(self) -> tuple[int, int]:
        """Where to open the ring, and how many lines then fit."""
        hard = obstacles(self.ring, self.cells, self._irregular) if self._can_run_straight else range(len(self.cells))
        from_zero = self._count(0, hard)
        if from_zero < self.free_nodes() // self.size and self.ring.closed:
            for start in self._other_starts():
                if (lines := self._count(start, hard)) > from_zero:
                    return start, lines  # Only one line can wrap, so no start gains more.
        return 0, from_zero

    def _count(self, start: int, hard: Sequence[int]) -> int:
        """The length of the ``chain`` for one lap, which is followed line by line only at the ``hard`` positions."""
        lines, stop = 0, start + self.period
        while True:
            index = bisect_left(hard, start)
            end = min(hard[index], stop) if index < len(hard) else stop
            whole, left_over = divmod(self.cells.count(FREE, start, end), self.size)
            if whole:
                for _ in range(left_over + 1):
                    end = self.cells.rfind(FREE, start, end)
                lines, start = lines + whole, end + 1
            line = self.earliest(start)
            if not line or line[-1] >= stop:
                return lines
            lines, start = lines + 1, line[-1] + 1

    def _other_starts(self) -> Sequence[int]:
        """Where else to open a closed ring: some largest set of lines has a border at one of these positions."""
        period, k = self.period, self.ring.k
        wall = self.cells.find(WALL, 0, period)
        dead_run = self.cells.find(bytes([SKIP]) * k, 0, period + k - 1)
        if wall >= 0 or dead_run >= 0:
            return [max(wall, dead_run)]  # No line crosses either.
        # Otherwise the border lies within the reach of any one line.
        first_line = self.earliest(0)
        past_first_line = first_line[-1] + 2 if first_line else period
        return range(1, min(past_first_line, self.size * k))
