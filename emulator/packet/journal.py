"""The lab's outgoing events."""

from collections.abc import Callable
from dataclasses import replace

from hbdlab.emulator.events import Event, Started, Warned
from hbdlab.emulator.packet.scheduler import LabScheduler


class Journal:
    """Events are given with ``t`` from ``time.monotonic()``, and leave in batches with ``t`` from the first step."""

    def __init__(self, scheduler: LabScheduler, send: Callable[[list[Event]], None]) -> None:
        self._scheduler, self._send = scheduler, send
        self._waiting: list[Event] = []

    def emit(self, event: Event) -> None:
        self._waiting.append(event)

    def warn(self, message: str) -> None:
        self.emit(Warned(self._scheduler.now, message))

    def discard(self) -> None:
        """Another lab will take this one's place."""
        self._send = lambda _: None

    def begin(self) -> None:
        """The first step begins."""
        self._scheduler.started_at = now = self._scheduler.now
        self.emit(Started(now))
        self.flush()

    def flush(self, *, last: bool = False) -> None:
        """Nothing leaves before the first step, unless there will be none."""
        started_at = self._scheduler.started_at
        if self._waiting and (started_at is not None or last):
            zero = started_at or self._scheduler.now
            events, self._waiting = self._waiting, []
            self._send([_shifted(event, zero) for event in events])


def _shifted(event: Event, zero: float) -> Event:
    times = {key: round(getattr(event, key) - zero, 6) for key in ("t", "began") if hasattr(event, key)}
    return replace(event, **times)
