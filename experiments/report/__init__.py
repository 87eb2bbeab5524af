"""The report: one HTML file that replays a run, or two side by side, and needs nothing but a browser.

The report and the two plots are drawn from a run's folder alone. ``saved.py`` reads it into a ``SavedRun``: the typed
result, and the few events that the page shows one by one, such as faults and changes of groups. The many others
(steps, traffic, link loads, OpenFlow messages) stay in events.jsonl. ``series.py``, ``link_loads.py``, ``useful.py``
and ``progress.py`` stream them and keep only as much as a chart can show, so a longer run needs no more memory.

The page has a still part and a moving one. ``summary.py`` and ``details.py`` write the still part as HTML. For the
moving one, ``timeline.py`` lists the moments that the slider stops at, and the scripts in ``browser/`` draw each from
that data. ``fabric.py`` says how each fabric is drawn and spoken of. Start at ``page.py``, which puts it all together.

A model's run also has one step, stage by stage. ``step_bars.py`` lays it out for ``step_plot.py`` and
``model_cards.py``, and ``perfetto.py`` exports it. What differs with several jobs is in ``jobs/``.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from hbdlab.core.errors import InputError
from hbdlab.core.files import write_file, write_json
from hbdlab.core.folders import FolderInUseError, sole_use_of
from hbdlab.core.forks import side_by_side
from hbdlab.core.waits import working
from hbdlab.experiments.report.page import render
from hbdlab.experiments.report.perfetto import PERFETTO_NAME, perfetto_text
from hbdlab.experiments.report.saved import SavedRun, read_run, run_folder
from hbdlab.experiments.report.told import ToldRun, tell
from hbdlab.experiments.result.stored import RESULT_NAME

__all__ = ["drawn_files", "write_page", "write_report"]


def write_report(folder: Path, other: Path | None = None, *, out: Path | None = None) -> Path:
    """Write the report of the run in ``folder``, or its comparison with ``other``, and return the file's path."""
    with working("reading the run"):
        runs = tell([_read(run_folder(path)) for path in (folder, other) if path is not None])
    first = runs[0].saved
    name = "report.html" if other is None else f"compare-{runs[1].saved.folder.name}.html"
    path = out or first.folder / name
    with working("writing the report"):
        if out or other:
            write_page(runs, path)
        else:
            last_plot = "step.png" if first.log.traced_step else "throughput.png"
            stopped_early = not (first.folder / last_plot).exists()
            for name, content in drawn_files(runs[0], with_plots=stopped_early).items():
                write_file(first.folder / name, content)
    return path


def drawn_files(run: ToldRun, *, with_plots: bool = True, processes: int = 1) -> dict[str, bytes]:
    """By name, all that is drawn from a run's result and log. The page is the last."""
    makers: dict[str, Callable[[], bytes]] = {}
    if with_plots:
        from hbdlab.experiments.report.plots import pictures  # Matplotlib is slow to import

        makers |= pictures(run)
    if step := run.saved.log.traced_step:
        makers[PERFETTO_NAME] = lambda: perfetto_text(step).encode()
    makers["report.html"] = partial(_page, [run])
    with _from_one_run():
        run.work_out_what_is_shared(processes)
    at_once = len(makers) if processes > 1 else 1  # they are few, and any of them may be the longest
    return dict(zip(makers, side_by_side(list(makers.values()), at_once), strict=True))


def _read(folder: Path) -> SavedRun:
    """A run that was killed gets its result.json now, if its folder takes files."""
    if (folder / RESULT_NAME).is_file():
        return read_run(folder)
    try:
        with sole_use_of(folder):
            run = read_run(folder)
            if os.access(folder, os.W_OK) and not (folder / RESULT_NAME).exists():
                write_json(folder / RESULT_NAME, run.result.document())
            return run
    except FolderInUseError:
        raise InputError(f"the run in {folder} is still going; wait for it, or stop it with Ctrl-C") from None


def write_page(runs: Sequence[ToldRun], path: Path) -> None:
    write_file(path, _page(runs))


def _page(runs: Sequence[ToldRun]) -> bytes:
    with _from_one_run():
        page = render(runs)
    # A file name that is not UTF-8, or a JSON escape, can put half a surrogate pair in a user's text.
    return page.encode(errors="replace")


@contextmanager
def _from_one_run() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"events.jsonl and result.json are not from one run ({error}); copy both again") from None
