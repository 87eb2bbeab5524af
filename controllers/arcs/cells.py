"""What each position of a ring is to a new line, as one byte."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise

from hbdlab.topologies.hbd.khop import KHopRing
from hbdlab.topologies.nodes import Group

FREE, SKIP, WALL = range(3)
"""A line can use a position, or hop over it, or neither."""


def period_of(ring: KHopRing) -> int:
    """A cluster cabled as a line has one more position, a wall between its ends."""
    return ring.nodes if ring.closed else ring.nodes + 1


def arc_of(ring: KHopRing, group: Group) -> tuple[int, int]:
    """The first and the last position that a group spans."""
    low, high = min(group), max(group)
    if high - low + ring.k < ring.nodes or not ring.closed:
        return low, high
    # It may wrap past the last node, so follow its hops.
    hops = (ring.hop_between(*pair) or 0 for pair in pairwise(group))
    line = list(accumulate(hops, initial=group[0]))
    first = min(line) % ring.nodes
    return first, first + min(max(line) - min(line), ring.nodes - 1)


def walled_by(ring: KHopRing, group: Group) -> Sequence[int]:
    """The nodes that a running group keeps new ones off."""
    if group[-1] - group[0] == len(group) - 1:  # nearly all are unbroken
        return group
    first, last = arc_of(ring, group)
    return [position % ring.nodes for position in range(first, last + 1)]


def open_stretches(walls: bytearray, size: int) -> Iterator[range]:
    """Of one lap that is FREE or WALL, the runs of at least ``size`` positions without a wall. One may wrap."""
    laps, wide, period = walls * 2, bytes([FREE]) * size, len(walls)
    stop = 0
    while (start := laps.find(wide, stop, period + size - 1)) >= 0:
        stop = laps.find(WALL, start)
        stop = len(laps) if stop < 0 else stop
        yield range(start, min(stop, start + period))
