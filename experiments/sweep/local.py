"""Runs on this machine's cores.

The workers are plain subprocesses. A multiprocessing pool breaks for good when one worker is killed, and on macOS and
Windows it runs the caller's script again in each of them.
"""

import json
import os
import subprocess
import sys
from collections.abc import Generator, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from queue import SimpleQueue
from threading import Lock

from hbdlab.core.errors import ExperimentError
from hbdlab.experiments.sweep.task import SweepTask, TaskOutcome, failure


def on_this_machine(tasks: Mapping[str, SweepTask], jobs: int) -> Generator[tuple[str, TaskOutcome], None, None]:
    """Each task's key and outcome as it ends. Closing the generator stops the runs under way."""
    workers = [_LocalWorker() for _ in range(max(1, min(jobs, len(tasks))))]
    idle: SimpleQueue[_LocalWorker] = SimpleQueue()
    for worker in workers:
        idle.put(worker)

    def run(key: str) -> tuple[str, TaskOutcome]:
        worker = idle.get()
        try:
            return key, worker.run(tasks[key])
        finally:
            idle.put(worker)

    threads = ThreadPoolExecutor(len(workers))
    try:
        for future in as_completed([threads.submit(run, key) for key in tasks]):
            yield future.result()
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
        for worker in workers:
            worker.dismiss()
        threads.shutdown()
        for worker in workers:
            worker.reap()


class _LocalWorker:
    """A process that starts when it is first needed, and again after it has died."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[str] | None = None
        self._lock = Lock()
        self._dismissed = False

    def run(self, task: SweepTask) -> TaskOutcome:
        with self._lock:
            if self._dismissed:
                return failure(ExperimentError("the sweep was stopped"))
            if self._process is None:
                self._process = _start()
            process = self._process
            assert process.stdin
            assert process.stdout
            with suppress(OSError):  # it has died, which the missing answer shows
                print(json.dumps(task), file=process.stdin, flush=True)
        if (line := process.stdout.readline()).endswith("\n"):
            outcome: TaskOutcome = json.loads(line)
            return outcome
        self.reap()
        status = process.returncode
        cause = "was killed; if memory ran out, use fewer --jobs" if status == -9 else f"ended with status {status}"
        return failure(ExperimentError(f"the process that ran it {cause}"))

    def dismiss(self) -> None:
        with self._lock, suppress(OSError):
            self._dismissed = True
            if self._process and self._process.stdin:
                self._process.stdin.close()

    def reap(self) -> None:
        with self._lock:
            process = self._process
            self._process = None
        if process:
            with suppress(OSError), process:  # closes its pipes
                process.wait()


def _start() -> subprocess.Popen[str]:
    return subprocess.Popen(
        [sys.executable, "-P", "-m", f"{__package__}.worker"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        encoding="utf-8",
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        start_new_session=True,  # Ctrl-C is for the sweep, which then stops its workers
    )
