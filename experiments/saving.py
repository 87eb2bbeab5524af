"""When a long command writes its rows so far, so that even ``kill -9`` leaves a table."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from hbdlab.core.interrupts import uninterrupted

_EVERY_S = 2.0
_MOST_SHARE = 0.02
"""Of the command's time. Thousands of rows are slow to work out."""


class SaveSchedule:
    def __init__(self) -> None:
        self._next_at = time.monotonic() + _EVERY_S

    @property
    def due(self) -> bool:
        return time.monotonic() >= self._next_at

    @contextmanager
    def saving(self) -> Iterator[None]:
        """The body writes the files. Ctrl-C waits for it, so that they agree with one another."""
        began = time.monotonic()
        with uninterrupted():
            yield
        ended = time.monotonic()
        self._next_at = ended + max(_EVERY_S, (ended - began) / _MOST_SHARE)
