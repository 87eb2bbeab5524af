"""events.jsonl, written and read a line at a time, so that a log of any length takes little memory."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from heapq import heappop, heappush
from pathlib import Path
from typing import TypeVar

from hbdlab.core.files import give_to_the_caller, read_lines, writing
from hbdlab.emulator.event_lines import event_of, line_of
from hbdlab.emulator.events import Event

LOG_NAME = "events.jsonl"
_MOST_OVERTAKEN = 64
"""How many later events of its own kind may be logged before an event, for it still to be put in its place."""

SomeEvent = TypeVar("SomeEvent", bound=Event)


class LogWriter:
    """Each event goes to the file at once, and the file only ever holds whole lines."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._size = 0
        with writing(path):
            self._file = path.open("wb", buffering=0)
        give_to_the_caller(path)

    def write(self, event: Event) -> None:
        line = line_of(event).encode()
        try:
            written = 0
            while written < len(line):
                written += self._file.write(line[written:])
        except OSError:
            with writing(self._path):
                self._file.truncate(self._size)  # a full disk may have taken part of the line
                raise
        self._size += len(line)

    def close(self) -> None:
        self._file.close()


class LogReader:
    """The events of a log, in the order in which they were written. Damaged lines are left out, and counted."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.damaged_lines = 0

    def __iter__(self) -> Iterator[Event]:
        self.damaged_lines = 0
        for line in read_lines(self._path):
            if line.isspace():
                continue
            try:
                event = event_of(line)
            except ValueError:
                self.damaged_lines += 1
                continue
            if event:
                yield event

    def only(self, kind: type[SomeEvent]) -> Iterator[SomeEvent]:
        name = f'"{kind.event}"'
        for line in read_lines(self._path):
            if name in line:  # far quicker than parsing the lines of other kinds
                with suppress(ValueError):
                    if isinstance(event := event_of(line), kind):
                        yield event


def in_time_order(events: Iterable[SomeEvent]) -> Iterator[SomeEvent]:
    """Sort events that are nearly in order, holding only a few. One that comes too late for that is left out.

    That suits running totals, where the later sample has all that the missing one had.
    """
    held: list[tuple[float, int, SomeEvent]] = []
    reached_s = float("-inf")
    for position, event in enumerate(events):
        if event.t >= reached_s:
            heappush(held, (event.t, position, event))
        if len(held) > _MOST_OVERTAKEN:
            reached_s, _, earliest = heappop(held)
            yield earliest
    for _, _, event in sorted(held):
        yield event
