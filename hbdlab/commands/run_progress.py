"""What ``hbdlab run`` shows while it runs."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from hbdlab.commands.common import console
from hbdlab.core.units import format_duration
from hbdlab.emulator.events import Event, Injected, Noted, RolledBack, Started, Steps

_MOST_FAULT_LINES = 48


@contextmanager
def progress(steps: int) -> Iterator["RunProgress"]:
    out = console(stderr=True)
    columns = TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    with Progress(*columns, console=out, transient=True, disable=not out.is_terminal, refresh_per_second=4) as bar:
        yield RunProgress(bar, steps)


class RunProgress:
    """A bar on a terminal, and elsewhere a line for each tenth of the steps. The first faults get a line each."""

    def __init__(self, bar: Progress, steps: int) -> None:
        self._bar = bar
        self._steps = steps
        self._task = bar.add_task("starting", total=steps)
        self._next_line_at_step = 0.0
        self._fault_lines = 0

    def show(self, event: Event) -> None:
        match event:
            case Started():
                self._bar.update(self._task, description="steps")
            case Steps():
                self._show_steps(event)
            case Injected():
                self._show_fault(event.t, event.fault)
            case Noted():
                self._show_fault(event.t, event.message)
            case RolledBack():
                self._bar.update(self._task, completed=event.steps_kept)
                lost = format_duration(event.lost_s)
                self._show_fault(event.t, f"the job goes back to step {event.steps_kept + 1:,}: {lost} lost")

    def track_rivals(self, names: Sequence[str]) -> Iterable[str]:
        if self._bar.disable:
            self._bar.console.print(f"Running the same job and faults on {len(names)} fabrics.")
        for done, name in enumerate(names):
            self._bar.update(self._task, description=f"on {name}", completed=done, total=len(names))
            yield name

    def _show_steps(self, steps: Steps) -> None:
        done = steps.step + steps.count - 1
        self._bar.update(self._task, completed=done)
        if self._bar.disable and done >= self._next_line_at_step:
            self._bar.console.print(f"{steps.t:9.3f} s  step {done:,} of {self._steps:,}")
            self._next_line_at_step = done + self._steps / 10

    def _show_fault(self, t: float, text: str) -> None:
        self._fault_lines += 1
        if self._fault_lines <= _MOST_FAULT_LINES:
            self._bar.console.print(f"{t:9.3f} s  {text}"[:200])
        if self._fault_lines == _MOST_FAULT_LINES:
            self._bar.console.print("Later faults are only in events.jsonl.")
