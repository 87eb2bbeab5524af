"""The windows of ``shifts``: runs of groups whose stretch would hold more if it were packed afresh."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from hbdlab.controllers.arcs.free_arcs import FreeArcs
from hbdlab.controllers.repair.arc_row import ArcRow


class ShiftWindow(NamedTuple):
    after: int
    before: int
    """The indexes of the groups on each side, which stay. They go on counting round the ring."""
    gain: int

    @property
    def cost(self) -> int:
        return self.before - self.after - 1


class WindowSearch:
    """It goes from spare to spare, and not from group to group."""

    def __init__(self, arcs: FreeArcs, row: ArcRow, spares: Sequence[int], held: Callable[[int], int]) -> None:
        """``held`` says how many lines fit in all the gaps before a group."""
        self._arcs, self._row, self._spares, self._held = arcs, row, spares, held
        # The last groups of the lap may overlap the first of the next.
        self._overlapping = [*row.overlapping(), len(row), len(row) + 1]

    def windows(self, need: int) -> Iterator[ShiftWindow]:
        """Every window that no shorter one, and no pair of shorter ones, can stand in for."""
        count = len(self._row)
        longest = count  # Once one window gains enough alone, none that is longer can be of use.
        after = 0
        while self._spares and after < count:
            if (promising := self._first_promising(after, longest)) > after:
                after = promising
                continue
            for window in self._opening(after, longest):
                yield window
                if window.gain >= need:
                    longest = window.before - after
                    break
            after += 1

    def _first_promising(self, after: int, longest: int) -> int:
        """No window opens from ``after`` until this index."""
        row = self._row
        laps, node = divmod(row.reach(after), self._arcs.period)
        next_spare = laps * len(self._spares) + bisect_right(self._spares, node)
        # A window gains nothing unless it holds a group's worth of spares.
        with_enough = row.first_to_start_after(self._spare(next_spare + self._arcs.size - 1)) - longest
        # Its first group can sit tighter only on a spare, or on a node of one that it is interleaved with.
        before_a_spare = row.first_to_reach(self._spare(next_spare)) - 1
        before_an_overlap = self._overlapping[bisect_left(self._overlapping, after + 2)] - 2
        return max(with_enough, min(before_a_spare, before_an_overlap))

    def _spare(self, index: int) -> int:
        laps, index = divmod(index, len(self._spares))
        return self._spares[index] + laps * self._arcs.period

    def _opening(self, after: int, longest: int) -> Iterator[ShiftWindow]:
        """Each that gains more than the one before."""
        arcs, row = self._arcs, self._row
        line, held_before = arcs.earliest(row.reach(after) + 1), self._held(after)
        formed = best_gain = 0
        for before in range(after + 1, after + longest + 1):
            start = row.start(before)
            while line and line[-1] < start:
                formed += 1
                line = arcs.earliest(line[-1] + 1)
            dissolved = before - after - 1
            if formed > dissolved and (gain := formed - dissolved - (self._held(before) - held_before)) > best_gain:
                best_gain = gain
                yield ShiftWindow(after, before, gain)
            if not line or line[-1] >= row.reach(before):
                return  # Dissolving this group would win no ground, so a longer window is two shorter ones.
