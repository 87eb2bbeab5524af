"""Standard output and error: what happens when nobody reads them any more, and the line that shows a long wait."""

import errno
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Any, TextIO

from hbdlab.core import waits
from hbdlab.core.errors import MachineError
from hbdlab.core.interrupts import stop_the_command

_READER_HAS_GONE = (errno.EPIPE, errno.ECONNRESET, errno.EIO, errno.EINVAL)
"""A pipe, a socket, a terminal, and a pipe on Windows."""
_REDRAW_S = 0.25
_SHOWN_AFTER_S = 1.0
_BAR_CELLS = 20
_USUAL_COLUMNS = 80


class Terminal:
    """All that the commands print goes through here. ``watched`` adds a thread that tells of long waits."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._status_width = 0
        self._printed_at = time.monotonic()
        self.reader_has_gone = False
        self.stops_when_unread = True
        """While it is off, what nobody reads is dropped, and the command goes on."""
        if sys.platform != "win32":  # a copy made in mid-print would find the stream locked for good
            lock = self._lock
            os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)

    def write(self, stream: TextIO, text: str) -> None:
        with self._lock:
            self._show_status("")
            self._printed_at = time.monotonic()
            self._write(stream, text)

    @contextmanager
    def watched(self) -> Iterator[None]:
        ended = threading.Event()

        def watch() -> None:
            with suppress(MachineError):  # the command meets it too, when it next prints
                while not ended.wait(_REDRAW_S):
                    self._tell_of_waits()

        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        try:
            yield
        finally:
            ended.set()
            watcher.join()
            self._show_status("")

    def _tell_of_waits(self) -> None:
        """On a terminal, one line that is drawn again and again. In a file or a pipe, a line after each silence."""
        now, activities = time.monotonic(), list(waits.under_way)
        with self._lock:
            if not activities or now - activities[0].began < _SHOWN_AFTER_S:
                self._show_status("")
            elif sys.stderr.isatty() and not activities[0].shares_the_terminal:
                self._show_status(_status(activities, now, with_a_bar=True))
            elif now - max(self._printed_at, activities[0].began) >= _longest_silence_s(now - activities[0].began):
                self.write(sys.stderr, _status(activities, now, with_a_bar=False) + "\n")

    def _show_status(self, text: str) -> None:
        if text or self._status_width:
            text = text[: _columns() - 1]  # a line that wraps cannot be drawn over
            blank, self._status_width = " " * self._status_width, len(text)
            self._write(sys.stderr, f"\r{blank}\r{text}")

    def _write(self, stream: TextIO, text: str) -> None:
        try:
            stream.write(text)
            stream.flush()
        except OSError as error:
            with open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), stream.fileno())
            if error.errno not in _READER_HAS_GONE:
                raise MachineError(f"cannot print: {error.strerror}; send the output somewhere else") from None
            self.reader_has_gone = True
        if self.reader_has_gone and self.stops_when_unread:
            stop_the_command()


def _columns() -> int:
    """Of standard error's terminal. Standard output may be a file meanwhile, and a terminal may not know its size."""
    with suppress(OSError):  # it was closed
        return os.get_terminal_size(sys.stderr.fileno()).columns or _USUAL_COLUMNS
    return _USUAL_COLUMNS


def _longest_silence_s(waited_s: float) -> float:
    """It grows, so that a night's wait does not fill a log."""
    return min(max(waited_s / 20, 3.5), 60.0)


def _status(activities: list[waits.WorkUnderWay], now: float, *, with_a_bar: bool) -> str:
    """Such as "0:00:12 writing the outputs; drawing the plots: 1 of 2". The bar is that of the outermost count."""
    parts = [f"{each.doing}: {each.done:,} of {each.total:,}" if each.total else each.doing for each in activities]
    shares = [each.done / each.total for each in activities if each.total]
    bar = f"[{'#' * round(_BAR_CELLS * shares[0]):<{_BAR_CELLS}}] " if shares and with_a_bar else ""
    return f"{timedelta(seconds=int(now - activities[0].began))} {bar}{'; '.join(parts)}"


terminal = Terminal()


class Outlet:
    """A standard stream, as a file to print to."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        terminal.write(self._stream, text)
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
