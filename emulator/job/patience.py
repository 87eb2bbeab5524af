"""How long a job waits for a group that broke."""

import math


class Patience:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._awaited = 0
        self.ends = -math.inf

    def broke(self, now: float, groups_before: int) -> None:
        """Every break starts the wait afresh, and what an earlier one lost is still awaited."""
        still_awaited = self._awaited if now < self.ends else 0
        self._awaited = max(groups_before, still_awaited)
        self.ends = now + self._seconds

    def waits(self, now: float, groups: int) -> bool:
        return groups < self._awaited and now < self.ends
