"""The lab's clock and its outgoing events."""

import time
from collections.abc import Callable
from dataclasses import replace

from hbdlab.emulator.events import Event, Started


class Journal:
    """Events are given with ``t`` from ``time.monotonic()``, and leave in batches with ``t`` from the first step."""

    def __init__(self, send: Callable[[list[Event]], None]) -> None:
        self._send = send
        self._waiting: list[Event] = []
        self.zero: float | None = None

    def emit(self, event: Event) -> None:
        self._waiting.append(event)

    def begin(self) -> None:
        self.zero = time.monotonic()
        self.emit(Started(self.zero))
        self.flush()

    def flush(self, *, last: bool = False) -> None:
        """Nothing leaves before the first step, unless there will be none."""
        if self._waiting and (self.zero is not None or last):
            zero = self.zero or time.monotonic()
            events, self._waiting = self._waiting, []
            self._send([_shifted(event, zero) for event in events])


def _shifted(event: Event, zero: float) -> Event:
    times = {key: round(getattr(event, key) - zero, 6) for key in ("t", "began") if hasattr(event, key)}
    return replace(event, **times)
