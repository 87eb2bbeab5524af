"""The report: one HTML file that replays a run, or two side by side, and needs nothing but a browser."""

from pathlib import Path

from hbdlab.core.errors import InputError
from hbdlab.core.files import write_file
from hbdlab.experiments.report.page import render
from hbdlab.experiments.report.saved import read_run

__all__ = ["write_report"]


def write_report(folder: Path, other: Path | None = None, *, out: Path | None = None) -> Path:
    """Write the report of the run in ``folder``, or its comparison with ``other``, and return the file's path."""
    runs = [read_run(path) for path in (folder, other) if path is not None]
    path = out or runs[0].folder / ("report.html" if other is None else f"compare-{runs[1].folder.name}.html")
    try:
        page = render(runs)
    except InputError as error:
        raise InputError(f"events.jsonl and result.json are not from one run ({error}); copy both again") from None
    # A file name that is not UTF-8, or a JSON escape, can put half a surrogate pair in a user's text.
    write_file(path, page.encode(errors="replace"))
    return path
