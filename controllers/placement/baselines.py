"""The placements that ignore the DCN."""

import random

from hbdlab.controllers.placement.lines import Lines
from hbdlab.topologies.nodes import Group


def packed(lines: Lines, count: int) -> list[Group]:
    """From n0 on, in ring order. It starts elsewhere only if that is the way to fit ``count`` groups."""
    found = lines.cut(0, lines.ring.nodes)
    return lines.groups(found[:count]) if len(found) >= count else lines.fullest[:count]


def scattered(lines: Lines, count: int, generator: random.Random) -> list[Group]:
    """Groups at random places and in random order, with the idle nodes spread at random between them."""
    nodes, size = lines.ring.nodes, lines.size
    origin = 0
    if lines.ring.closed:
        origin = generator.randrange(nodes)
        if lines.room(origin, origin + nodes) < count:
            origin = generator.choice(lines.fullest)[0]
    limit = lines.lap_end(origin)
    first = lines.rank(origin)
    idle = lines.rank(limit) - first - count * size
    # Stars and bars: of a row of slots, each either an idle node or a whole group, draw those that are groups.
    slots = sorted(generator.sample(range(idle + count), count))
    start = origin
    found = []
    for index, slot in enumerate(slots):
        wish = max(start, lines.healthy[first + slot + index * (size - 1)])
        while lines.room(wish, limit) < count - index:  # breaks in the ring ahead need some of the idle nodes
            wish -= 1
        line = lines.earliest(wish, limit)
        assert line
        found.append(line)
        start = line[-1] + 1
    generator.shuffle(found)
    return lines.groups(found)
