"""A sweep's local worker: a task a line on standard input, an outcome a line on standard output.

It ends as soon as its input closes, so it never outlives the sweep.
"""

import json
import os
import signal
import threading
import time
from contextlib import suppress
from queue import SimpleQueue
from typing import TextIO

from hbdlab.experiments.sweep.task import SweepTask, carry_out

_TIDY_UP_S = 5.0


def _listen(lines: TextIO, tasks: SimpleQueue[SweepTask]) -> None:
    with suppress(ValueError):  # the sweep was killed in mid-line
        for line in lines:
            tasks.put(json.loads(line))
    # Interrupt the run under way, so that it takes its lab down, and do not wait long for that.
    os.kill(os.getpid(), signal.SIGINT)
    time.sleep(_TIDY_UP_S)
    os._exit(1)


def _serve() -> None:
    # The pipes move to other descriptors, out of reach of a plug-in that prints or reads.
    lines = os.fdopen(os.dup(0), encoding="utf-8")
    answers = os.dup(1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job inherits it ignored
    tasks: SimpleQueue[SweepTask] = SimpleQueue()
    threading.Thread(target=_listen, args=(lines, tasks), daemon=True).start()
    with os.fdopen(answers, "w", encoding="utf-8") as out:
        while True:
            print(json.dumps(carry_out(tasks.get())), file=out, flush=True)


if __name__ == "__main__":
    with suppress(KeyboardInterrupt, BrokenPipeError):
        _serve()
