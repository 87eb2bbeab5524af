"""Local search for small clusters, where the sweep's borders are a large part of the ring."""

from collections.abc import Callable, Iterator
from itertools import combinations, islice

from hbdlab.controllers.arcs.cells import FREE
from hbdlab.controllers.arcs.free_arcs import FreeArcs, Line
from hbdlab.controllers.placement.lines import Lines
from hbdlab.topologies.nodes import Group


def polish(
    lines: Lines, groups: list[Group], share: Callable[[list[Group]], float], floor: float, moves: int
) -> list[Group]:
    """Move one group, or else up to three, while that lowers ``share``: down to ``floor``, in ``moves`` tries."""
    least = share(groups)
    while least > floor:
        for moved in islice(_neighbours(lines, groups), moves):
            moves -= 1
            if moved and (score := share(moved)) < least:
                groups, least = sorted(moved), score
                break
        else:
            break
    return groups


def _neighbours(lines: Lines, groups: list[Group]) -> Iterator[list[Group] | None]:
    """None stands for a dead end, so that counting the answers bounds the work."""
    for lifted in (1, 2, 3):
        for indexes in combinations(range(len(groups)), lifted):
            kept = [group for index, group in enumerate(groups) if index not in indexes]
            yield from _completions(lines, kept, lifted, 0)


def _completions(lines: Lines, kept: list[Group], missing: int, first: int) -> Iterator[list[Group] | None]:
    """Every way to add ``missing`` groups to ``kept``, from the node ``first`` on."""
    arcs = FreeArcs(lines.ring, lines.size, lines.damage)
    arcs.fence(kept)
    yield None
    for line in _paths(arcs, first):
        if len(line) < lines.size:
            yield None
        elif missing == 1:
            yield [*kept, arcs.group(line)]
        else:
            yield from _completions(lines, [*kept, arcs.group(line)], missing - 1, line[-1] + 1)


def _paths(arcs: FreeArcs, first: int) -> Iterator[Line]:
    """Each line that starts at node ``first`` or later, and each that gets stuck before it is whole."""
    stack = [([node], 0) for node in reversed(range(first, arcs.ring.nodes)) if arcs.cells[node] == FREE]
    while stack:
        line, arrived = stack.pop()
        hops = arcs.steps(line[-1], arrived) if len(line) < arcs.size else ()
        longer = [([*line, line[-1] + hop], hop) for hop in hops if line[-1] + hop < line[0] + arcs.period]
        stack += reversed(longer)
        if not longer:
            yield line
