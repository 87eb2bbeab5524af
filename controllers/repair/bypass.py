"""The ways to rebuild one group from free nodes, keeping as many of its own as possible."""

from bisect import bisect_right
from heapq import heapify, heappop, heappush

from hbdlab.controllers.arcs.free_arcs import FREE, WALL, FreeArcs
from hbdlab.topologies.nodes import Group

MOST_OPTIONS = 16
"""Several deaths in one group multiply its options, and each costs a DP layout to score."""


def bypasses(arcs: FreeArcs, old: Group) -> list[Group]:
    """The lines that take the fewest nodes from outside ``old``, shortest first. None if all would be new."""
    size, period, cells, reach = arcs.size, arcs.period, arcs.cells, arcs.ring.k
    own = set(old)
    first, last = arcs.arc(old)
    survivors = sorted(first + (node - first) % period for node in old if cells[node] == FREE)
    if not survivors or arcs.room_around(first, last) < size:
        return []

    def entry(line: tuple[int, ...], hop: int, newcomers: int) -> tuple[int, int, tuple[int, ...], int, int]:
        """An A* entry: the fewest newcomers that the finished line can have, then the longest line first."""
        at = line[-1]
        newcomers += at % period not in own
        ahead = len(survivors) - bisect_right(survivors, at)
        to_come = max(0, size - len(line) - ahead, (survivors[0] - at - 1) // reach)
        return newcomers + to_come, -len(line), line, hop, newcomers

    frontier = []
    for start in range(last, max(survivors[0] - (size - 1) * reach, last - period) - 1, -1):
        if cells[start % period] == FREE:
            frontier.append(entry((start,), 0, 0))
        elif cells[start % period] == WALL and start < survivors[0]:
            break
    heapify(frontier)

    found: dict[Group, int] = {}
    visits: dict[tuple[int, int, int], list[int]] = {}
    limit = size - 1
    while frontier and frontier[0][0] <= limit and len(found) < MOST_OPTIONS:
        _, _, line, hop, newcomers = heappop(frontier)
        at = line[-1]
        if len(line) == size:
            if hop in arcs.turns(at).get(0, ()):
                limit = newcomers
                found[arcs.group(line)] = at - line[0]
            continue
        earlier = visits.setdefault((at, hop, len(line)), [])
        if len(earlier) < MOST_OPTIONS and (not earlier or newcomers <= earlier[0]):
            earlier.append(newcomers)
            for onward in arcs.steps(at, hop):
                if at + onward - line[0] < period:
                    heappush(frontier, entry((*line, at + onward), onward, newcomers))
    return sorted(found, key=lambda group: (found[group], group))
