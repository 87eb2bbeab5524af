"""One direction of a ring collective: what a rank sends, and what it does with each element that arrives.

Every rank's input is one repeating pattern, read from a place of its own, so no buffer has to be filled. No value comes
twice in a period, so data from a wrong rank or a wrong place differs in every element. All values are small whole
numbers. Sums are then exact in float32 whatever their order, and every element can be compared for equality.
"""

from collections.abc import Iterable, Iterator
from functools import cache
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hbdlab.emulator.workloads.collectives import CollectiveKind

PERIOD = 1021
"""A prime. The inputs of 16,384 ranks add up to less than 2**24."""
PIECE_BYTES = 256 << 10
"""The most that is handled at once. It fits in a core's own cache."""


class Pattern:
    """What the inputs of ``ranks`` ranks add up to. It is long enough to read a piece from any phase."""

    def __init__(self, ranks: int) -> None:
        one = np.arange(PERIOD) * 97 % PERIOD + 1
        total = sum(np.roll(one, -rank) for rank in range(ranks))
        self.raw = np.resize(total, PERIOD + PIECE_BYTES // 4).astype(np.float32).tobytes()
        self.values: NDArray[np.float32] = np.frombuffer(self.raw, np.float32)


pattern_of = cache(Pattern)


class Content(NamedTuple):
    """So many elements of the inputs' pattern, from ``phase`` on."""

    elements: int
    phase: int


class Arrival(NamedTuple):
    """A run of elements from the previous rank. The phases are those of its first element."""

    elements: int
    own_phase: int | None
    """This rank's input, which is added. None adds nothing."""
    expected_phase: int | None
    """What the elements must then be. None if they are not final here."""
    passed_on: bool


class Schedule(NamedTuple):
    first: list[Content]
    """What the rank sends of its own, ahead of all that it passes on."""
    arrivals: Iterable[Arrival]
    summed_ranks: int = 1
    """How many ranks' inputs a final element is the sum of."""


def ring_schedule(
    collective: CollectiveKind, elements: int, place: int, ranks: int, lane: int, lanes: int, salt: int
) -> Schedule:
    """The part of a collective that goes one way round. ``place`` counts in the direction of travel."""
    if collective == "all-to-all":
        return _relay(-(-elements // ranks), place, ranks, lane, salt)
    share = (elements + lanes - 1 - lane) // lanes
    hops = (2 if collective == "all-reduce" else 1) * (ranks - 1)

    def chunk(owner: int) -> Content:
        start, stop = share * owner // ranks, share * (owner + 1) // ranks
        return Content(stop - start, start + salt)

    def arrivals() -> Iterator[Arrival]:
        for hop in range(1, hops + 1):
            owner = (place - hop) % ranks
            size, phase = chunk(owner)
            if collective == "all-gather":
                yield Arrival(size, None, phase + owner, hop < hops)
            else:
                own_phase = phase + place if hop < ranks else None
                yield Arrival(size, own_phase, phase if hop >= ranks - 1 else None, hop < hops)

    size, phase = chunk(place)
    return Schedule([Content(size, phase + place)], arrivals(), 1 if collective == "all-gather" else ranks)


def cut_short(schedule: Schedule, hops: int) -> Schedule:
    """A ring's schedule, but not an all-to-all's, whose hops have several arrivals each."""
    *passed_on, last = islice(schedule.arrivals, hops)
    return schedule._replace(arrivals=[*passed_on, last._replace(passed_on=False)])


def _block_phase(source: int, distance: int, ranks: int, salt: int) -> int:
    """Of an all-to-all's block."""
    return source % ranks * ranks + distance + salt


def _relay(block: int, place: int, ranks: int, lane: int, salt: int) -> Schedule:
    """All-to-all: a rank keeps the first block of what arrives, and passes the rest on."""
    sizes = [block] * ((ranks - 1) // 2) + ([(block + 1 - lane) // 2] if ranks % 2 == 0 else [])
    blocks = list(enumerate(sizes, 1))

    def arrivals() -> Iterator[Arrival]:
        for distance, size in blocks:
            yield Arrival(size, None, _block_phase(place - distance, distance, ranks, salt), passed_on=False)
            yield Arrival(sum(sizes[distance:]), None, None, passed_on=True)

    return Schedule(
        [Content(size, _block_phase(place, distance, ranks, salt)) for distance, size in blocks], arrivals()
    )


def direct_schedule(elements: int, place: int, ranks: int, shift: int, salt: int) -> Schedule:
    """All-to-all through switches: a block to the rank ``shift`` places ahead, and one from as far behind."""
    block = -(-elements // ranks)
    expected = Arrival(block, None, _block_phase(place - shift, shift, ranks, salt), passed_on=False)
    return Schedule([Content(block, _block_phase(place, shift, ranks, salt))], [expected])


def one_way_schedule(elements: int, place: int, salt: int) -> Schedule:
    if place == 0:
        return Schedule([Content(elements, salt)], [])
    return Schedule([], [Arrival(elements, None, salt, passed_on=False)])
