"""The median of a run's step times, without a list of its steps."""

from collections import Counter

MOST_DISTINCT = 10_000


class RunningMedian:
    """Counts how often each time was seen, so equal times take no more room than one.

    Simulated times repeat, and their median is always exact. Measured ones all differ. So unless ``exact`` is set,
    once there are more than ``MOST_DISTINCT`` different times, all are rounded to four digits. That leaves at most
    9,000 for each power of ten, and moves the median by at most 0.05%.
    """

    def __init__(self, *, exact: bool) -> None:
        self._exact = exact
        self._rounding = False
        self._counts: Counter[float] = Counter()

    def add(self, seconds: float, count: int = 1) -> None:
        """A time of 0 means that the step had no such phase, and is left out."""
        if seconds <= 0:
            return
        self._counts[float(f"{seconds:.4g}") if self._rounding else float(seconds)] += count
        if len(self._counts) > MOST_DISTINCT and not (self._exact or self._rounding):
            self._start_rounding()

    def merge(self, other: "RunningMedian") -> None:
        for seconds, count in other._counts.items():
            self.add(seconds, count)

    def value(self) -> float | None:
        times = sorted(self._counts)
        half = self._counts.total() / 2
        seen = 0
        for index, seconds in enumerate(times):
            seen += self._counts[seconds]
            if seen == half:
                return (seconds + times[index + 1]) / 2
            if seen > half:
                return seconds
        return None

    def _start_rounding(self) -> None:
        unrounded = self._counts
        self._counts = Counter()
        self._rounding = True
        for seconds, count in unrounded.items():
            self.add(seconds, count)
