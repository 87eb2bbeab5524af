"""Streams of samples, cut down to what a chart can show without ever being held whole."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, groupby, islice
from math import ceil
from typing import Protocol, TypeVar


class TimedSample(Protocol):
    @property
    def t(self) -> float: ...


SomeSample = TypeVar("SomeSample", bound=TimedSample)


def last_of_each(samples: Iterable[SomeSample], key: Callable[[SomeSample], float]) -> Iterator[SomeSample]:
    for _, alike in groupby(samples, key):
        for sample in alike:
            last = sample
        yield last


def thinned(read: Callable[[], Iterator[SomeSample]], most: int) -> list[SomeSample]:
    """All the samples if there are no more than ``most``, or else the last in each of so many stretches of time."""
    samples = read()
    first = list(islice(samples, most + 1))
    if len(first) <= most:
        return first
    end_s = max(sample.t for sample in chain(first, samples))
    first.clear()
    return list(last_of_each(read(), lambda sample: ceil(sample.t / (end_s or 1) * most)))


def spaced(totals: Iterable[SomeSample], shortest_s: float) -> list[SomeSample]:
    """Samples at least ``shortest_s`` apart. The last interval stretches to the last sample."""
    kept: list[SomeSample] = []
    sample = None
    for sample in totals:
        if sample.t - (kept[-1].t if kept else 0) >= shortest_s:
            kept.append(sample)
    return [*kept[:-1], sample] if sample else []
