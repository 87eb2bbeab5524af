"""Where the next free nodes may fail to make a line. Between two such places, counting lines is a division."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import count

from hbdlab.controllers.arcs.cells import FREE, SKIP, WALL
from hbdlab.topologies.hbd.khop import KHopRing


def obstacles(ring: KHopRing, cells: bytearray, irregular: bytearray) -> list[int]:
    """The position at which each begins, rising. The ring must let a line run straight."""
    found = [at for pattern in _patterns(ring) for at in _occurrences(pattern, cells)]
    return sorted([*found, *(match.start() for match in re.finditer(b"\1", irregular))])


@lru_cache(maxsize=16)
def _patterns(ring: KHopRing) -> list[bytes]:
    """A wall, a gap that no fibre spans, and two gaps in a row whose fibres leave a node by one bundle."""
    too_far = next(hop for hop in count(1) if hop not in ring.paths)
    gaps = {hop: bytes([SKIP]) * (hop - 1) for hop in range(1, too_far + 1)}
    hops = range(1, too_far)
    turns = [gaps[one] + bytes([FREE]) + gaps[other] for one in hops for other in hops if not ring.can_pass(one, other)]
    return [bytes([WALL]), gaps[too_far], *turns]


def _occurrences(pattern: bytes, cells: bytearray) -> Iterator[int]:
    """Of those that start in one run of cells that are not free, the first is enough: no line starts among them."""
    at = cells.find(pattern)
    while at >= 0:
        yield at
        free = cells.find(FREE, at)
        at = cells.find(pattern, max(free - len(pattern), at + 1)) if free >= 0 else -1
