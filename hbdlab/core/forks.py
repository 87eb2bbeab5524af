"""Pure work on the machine's other cores, in copies of this process.

A copy has all that is imported and worked out already, so it starts in milliseconds, and only its answer is pickled.
It ignores the signals that stop a command: the process that made it decides what is still worth finishing. It never
outlives that process.

With one process, everything here is a plain call. That is what a library's caller gets, who may have threads that a
copy would lack.
"""

import gc
import multiprocessing
import os
import signal
import sys
import threading
import traceback
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.util import Finalize
from typing import Generic, TypeVar

from hbdlab.core.errors import MachineError
from hbdlab.core.interrupts import STOP_SIGNALS, uninterrupted
from hbdlab.core.processors import usual_jobs

_Answer = TypeVar("_Answer")
_MOST_PROCESSES = 4
"""Each may need as much memory as the first."""
_CURE = "run it on one core, as with taskset -c 0"


def processes_for_a_command() -> int:
    """Windows cannot copy a process, and on macOS a copy may crash in the system's libraries."""
    can_copy = hasattr(os, "fork") and sys.platform != "darwin"
    return min(usual_jobs(), _MOST_PROCESSES) if can_copy else 1


def side_by_side(calls: Sequence[Callable[[], _Answer]], processes: int) -> Generator[_Answer, None, None]:
    """The answers, in the order of the calls. Closing the generator ends the calls under way."""
    if processes == 1:
        yield from (call() for call in calls)
        return
    waiting = deque(enumerate(calls))
    running: dict[int, _ForkedCall[_Answer]] = {}
    answers: dict[int, _Answer] = {}
    with ExitStack() as stack:
        for due in range(len(calls)):
            while due not in answers:
                while waiting and len(running) < processes:
                    number, call = waiting.popleft()
                    running[number] = stack.enter_context(closing(_ForkedCall(call)))
                    running[number].begin()
                ready = wait([forked.pipe for forked in running.values()])
                for number in [number for number, forked in running.items() if forked.pipe in ready]:
                    answers[number] = running.pop(number).answer()
            yield answers.pop(due)


@contextmanager
def prepared_meanwhile(
    prepare: Callable[[], object], call: Callable[[], _Answer], processes: int
) -> Iterator[Callable[[], _Answer]]:
    """Gives ``call``, to be made once. A copy spends the time until then on ``prepare``, which only saves time.

    The call sees this process's memory as it is now, and files as they are then.
    """
    if processes == 1:
        yield call
        return
    with closing(_ForkedCall(call, prepare)) as forked:

        def call_there() -> _Answer:
            forked.begin()
            return forked.answer()

        yield call_there


class _ForkedCall(Generic[_Answer]):
    def __init__(self, call: Callable[[], _Answer], prepare: Callable[[], object] = lambda: None) -> None:
        context = multiprocessing.get_context("fork")
        try:
            self.pipe, theirs = context.Pipe()
            # The copy inherits the handlers that hold a signal back, so none reaches it before it ignores them.
            with theirs, uninterrupted():
                self._process = context.Process(target=_serve, args=(prepare, call, theirs))
                self._process.start()
                # If a signal comes before anyone has this to close, Python must not wait for the copy at its exit.
                Finalize(self, self._process.kill, exitpriority=0)
        except OSError as error:
            raise MachineError(f"cannot start another process: {error.strerror}; {_CURE}") from None

    def begin(self) -> None:
        with suppress(OSError):  # it has died, which the missing answer shows
            self.pipe.send(None)

    def answer(self) -> _Answer:
        """Raises what the call raised."""
        try:
            answer: _Answer
            answer, error = self.pipe.recv()
        except (EOFError, OSError):
            raise MachineError(f"one of this command's processes was killed; if memory ran out, {_CURE}") from None
        finally:
            self.close()
        if error:
            raise error
        return answer

    def close(self) -> None:
        self._process.kill()
        self._process.join()
        self.pipe.close()


def _serve(prepare: Callable[[], object], call: Callable[[], object], pipe: Connection) -> None:
    for each in STOP_SIGNALS:
        signal.signal(each, signal.SIG_IGN)
    gc.freeze()  # or the collector would visit, and so copy, all that is shared with the parent
    threading.Thread(target=_end_with_the_parent, daemon=True).start()
    with suppress(Exception):  # the call meets the same trouble, and tells of it
        prepare()
    gc.freeze()  # the call need not pay for a visit to all that was just imported
    pipe.recv()
    try:
        outcome = call(), None
    except Exception as error:
        error.add_note("".join(traceback.format_tb(error.__traceback__)))  # a traceback is not pickled
        pipe.send((None, error))
    else:
        pipe.send(outcome)


def _end_with_the_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)
