"""The ways to rebuild one group from free nodes, keeping as many of its own as possible.

This is an A* search. A state is the beginning of a line, and its cost is its *newcomers*: the nodes that were not in
the old group. The estimate of those still to come never overstates, so the first whole line has the fewest. The search
then goes on for the lines that tie with it, since the caller chooses among them by DP traffic.
"""

from bisect import bisect_right
from collections.abc import Iterator
from heapq import heapify, heappop, heappush

from hbdlab.controllers.arcs.cells import FREE, WALL
from hbdlab.controllers.arcs.free_arcs import FreeArcs
from hbdlab.topologies.nodes import Group

MOST_OPTIONS = 16
"""Several deaths in one group multiply its options, and each costs a DP layout to score."""

_Entry = tuple[int, int, tuple[int, ...], int, int]
"""The fewest newcomers that the finished line can have; minus its length, so that the longest goes first; its
positions; its last hop; its newcomers so far. A named tuple would take longer to build than all the rest of a step."""


def bypasses(arcs: FreeArcs, old: Group) -> list[Group]:
    """The lines that take the fewest nodes from outside ``old``, shortest first. None if all would be new."""
    size, period, longest_hop = arcs.size, arcs.period, arcs.ring.k
    own = set(old)
    first, last = arcs.arc(old)
    survivors = sorted(first + (node - first) % period for node in old if arcs.cells[node] == FREE)
    if not survivors or arcs.room_around(first, last) < size:
        return []

    def entry(line: tuple[int, ...], hop: int, newcomers: int) -> _Entry:
        at = line[-1]
        if at % period not in own:
            newcomers += 1
        survivors_ahead = len(survivors) - bisect_right(survivors, at)
        to_fill_the_line = size - len(line) - survivors_ahead
        to_reach_a_survivor = (survivors[0] - at - 1) // longest_hop
        return newcomers + max(0, to_fill_the_line, to_reach_a_survivor), -len(line), line, hop, newcomers

    frontier = [entry((start,), 0, 0) for start in _starts(arcs, survivors[0], last)]
    heapify(frontier)

    spans: dict[Group, int] = {}
    # Lines of one length that reach one position by one hop go on alike, so only the cheapest few are followed.
    visits: dict[tuple[int, int, int], list[int]] = {}
    most_newcomers = size - 1
    while frontier and len(spans) < MOST_OPTIONS:
        estimate, _, line, hop, newcomers = heappop(frontier)
        if estimate > most_newcomers:
            break
        at = line[-1]
        if len(line) == size:
            if hop in arcs.arrivals(at).get(0, ()):  # A stuck node may be unable to end a line.
                most_newcomers = newcomers
                spans[arcs.group(line)] = at - line[0]
            continue
        earlier = visits.setdefault((at, hop, len(line)), [])
        if earlier and (len(earlier) >= MOST_OPTIONS or newcomers > earlier[0]):
            continue
        earlier.append(newcomers)
        for onward in arcs.steps(at, hop):
            if at + onward - line[0] < period:
                heappush(frontier, entry((*line, at + onward), onward, newcomers))
    return sorted(spans, key=lambda group: (spans[group], group))


def _starts(arcs: FreeArcs, first_survivor: int, last: int) -> Iterator[int]:
    """The free positions from which a line could reach a survivor, going back from the old group's last."""
    furthest_back = max(first_survivor - (arcs.size - 1) * arcs.ring.k, last - arcs.period)
    for start in range(last, furthest_back - 1, -1):
        cell = arcs.cells[start % arcs.period]
        if cell == FREE:
            yield start
        elif cell == WALL and start < first_survivor:
            return
