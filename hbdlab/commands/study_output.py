"""Where a study's results go: its folder, and the terminal."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from hbdlab.commands.common import console, print_json, print_table
from hbdlab.commands.study_options import plot_format, several
from hbdlab.core.errors import InputError

if TYPE_CHECKING:
    from hbdlab.experiments.studies.study import Study


class Output:
    """Checks the options before a study runs, and makes the folder only once there is something to put in it."""

    def __init__(
        self, out: Path | None, overwrite: bool, plot: list[str], as_json: bool, inputs: Iterable[Path | None] = ()
    ):
        from hbdlab.core.files import output_folder

        self._out, self._overwrite, self._as_json = out, overwrite, as_json
        self._formats = several("--plot", plot, plot_format)
        self._inputs = [path for path in inputs if path and path.exists()]
        if out and out.exists():
            output_folder(out, "", overwrite=overwrite)

    def deliver(self, study: Study) -> None:
        from hbdlab.core.files import output_folder
        from hbdlab.experiments.studies.study import study_files, write_study

        folder = output_folder(self._out, f"study-{study.name}", overwrite=self._overwrite)
        files = study_files(study, folder, self._formats)
        self._spare_inputs(files)
        write_study(study, folder, self._formats)
        if self._as_json:
            print_json(study.document())
        else:
            print_table(study.title, [column.heading for column in study.columns], study.table())
            if study.notes:
                console().print("\n" + "\n".join(study.notes))
        written = [file.name for file in files if file.parent == folder]
        console(stderr=self._as_json).print(f"\nWrote {', '.join(written)} to {folder}")

    def _spare_inputs(self, files: Sequence[Path]) -> None:
        for file in files:
            if file.exists() and any(file.samefile(path) for path in self._inputs):
                raise InputError(f"the results would replace your input {file}; rename it, or choose another --out")
