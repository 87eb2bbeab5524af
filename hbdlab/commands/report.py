"""``hbdlab report``"""

from pathlib import Path
from typing import Annotated

import typer

from hbdlab.commands.common import JsonOption, OverwriteOption, console, print_json
from hbdlab.core.errors import InputError


def command(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The output folder of a run.")],
    other: Annotated[Path | None, typer.Argument(metavar="[OTHER]", help="A second run, to compare with it.")] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The file to write. Default: one in the first run's folder.")
    ] = None,
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Write one HTML file that replays a run, or compares two."""
    from hbdlab.experiments.report import write_report

    if out is not None:
        _check_destination(out, overwrite)
    path = write_report(folder, other, out=out)
    if as_json:
        print_json({"report": str(path)})
    else:
        console().print(f"Wrote {path}")


def _check_destination(out: Path, overwrite: bool) -> None:
    if out.is_dir() or out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--out {out} is not the name of an HTML file; use one such as report.html")
    if not out.parent.is_dir():
        raise InputError(f"--out {out}: there is no folder {out.parent}; make it first")
    if out.exists() and not overwrite:
        raise InputError(f"{out} exists; choose another --out, or add --overwrite")
