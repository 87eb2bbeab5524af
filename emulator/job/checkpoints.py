"""When the job saves its work: after the first step that ends a whole interval after the last checkpoint or restart."""

import math
from bisect import bisect_right
from typing import NamedTuple

from hbdlab.emulator.job.spec import Restarts

_ROUNDING = 1e-9
"""Ten steps of 0.1 s fill an interval of 1 s, though their sum may fall short by a hair."""
_SHORTEST_STEP_S = 1e-15
"""Late in a long run, a very short step is lost in the clock's rounding."""


class Copies(NamedTuple):
    """Identical steps in a row, with the checkpoints that fall before any of them."""

    steps: int
    seconds: float
    paused_s: float = 0.0
    """The part of ``seconds`` that goes on checkpoints."""
    unsaved: int | None = None
    """The steps after the last of those checkpoints; None if there is none."""


class Checkpoints:
    def __init__(self, restarts: Restarts | None, began: float) -> None:
        self._interval_s = restarts.checkpoint_interval_s * (1 - _ROUNDING) if restarts else math.inf
        self.pause_s = restarts.checkpoint_s if restarts else 0.0
        self.saved_steps = 0
        self._counts_from = began

    def due(self, now: float, steps_done: int) -> bool:
        return steps_done > self.saved_steps and now - self._counts_from >= self._interval_s

    def start_interval(self, now: float, saved_steps: int) -> None:
        self._counts_from, self.saved_steps = now, saved_steps

    def copies_within(self, seconds: float, now: float, step_s: float, most: int) -> Copies:
        """As many copies of the step that has just ended as fit into so many seconds."""
        step_s = max(step_s, _SHORTEST_STEP_S)
        if self._copies(most, now, step_s).seconds > seconds:
            most = min(most, math.floor(seconds / step_s))
            most = bisect_right(range(1, most + 1), seconds, key=lambda steps: self._copies(steps, now, step_s).seconds)
        return self._copies(most, now, step_s)

    def _copies(self, steps: int, now: float, step_s: float) -> Copies:
        until_the_first_s = self._interval_s - (now - self._counts_from)
        if not steps or until_the_first_s > (steps - 1) * step_s:
            return Copies(steps, steps * step_s)
        before_the_first = math.ceil(until_the_first_s / step_s) if until_the_first_s > 0 else 0
        between_two = math.ceil(self._interval_s / step_s) if self._interval_s > step_s else 1
        later_ones, rest = divmod(max(0, steps - 1 - before_the_first), between_two)
        paused_s = (1 + later_ones) * self.pause_s
        return Copies(steps, steps * step_s + paused_s, paused_s, unsaved=rest + 1)
