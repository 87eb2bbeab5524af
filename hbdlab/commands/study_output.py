"""Where a study's results go: its folder, and the terminal."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from hbdlab.commands.common import console, print_json, print_table
from hbdlab.commands.study_options import plot_format, several
from hbdlab.core.errors import INTERRUPTED, InputError
from hbdlab.core.waits import working
from hbdlab.experiments.saving import SaveSchedule

if TYPE_CHECKING:
    from hbdlab.experiments.studies.study import SoFar, Study


class Output:
    """Checks the options before a study runs, and keeps its rows however it ends."""

    def __init__(
        self, out: Path | None, overwrite: bool, plot: list[str], as_json: bool, inputs: Iterable[Path | None] = ()
    ):
        self._out, self._overwrite, self._as_json = out, overwrite, as_json
        self._formats = several("--plot", plot, plot_format)
        self._inputs = [path for path in inputs if path and path.exists()]
        self._latest: Callable[[], Study] | None = None
        self._saves = SaveSchedule()

    def deliver(self, name: str, carry_out: Callable[[SoFar], Study]) -> None:
        """``carry_out`` runs the study. It tells its argument how far it has come."""
        from hbdlab.core.folders import output_folder

        with output_folder(self._out, f"study-{name}", overwrite=self._overwrite) as folder:
            try:
                with working(f"study {name}"):
                    study = carry_out(lambda latest: self._take(latest, folder))
            except KeyboardInterrupt:
                if not self._latest:
                    console(stderr=True).print("Interrupted before the first row.", style="yellow")
                    raise
                study = self._latest()
            try:
                self._finish(study, folder)
            except KeyboardInterrupt:
                console(stderr=True).print(f"Interrupted. The tables are in {folder}", style="yellow")
                raise
        if study.unfinished:
            raise typer.Exit(INTERRUPTED)

    def _finish(self, study: Study, folder: Path) -> None:
        from hbdlab.experiments.studies.study import draw_study

        files = self._save(study, folder)
        try:
            with working("drawing the plots"):
                draw_study(study, folder, self._formats)
        finally:
            self._print(study, [file.name for file in files if file.parent == folder and file.exists()], folder)

    def _take(self, latest: Callable[[], Study], folder: Path) -> None:
        self._latest = latest
        if self._saves.due:
            self._save(latest(), folder)

    def _save(self, study: Study, folder: Path) -> list[Path]:
        """Writes the tables. Returns every file that the study is to have."""
        from hbdlab.experiments.studies.study import study_files, write_tables

        with self._saves.saving():
            files = study_files(study, folder, self._formats)
            for file in files:
                if file.exists() and any(file.samefile(path) for path in self._inputs):
                    raise InputError(f"the results would replace your input {file}; rename it, or choose another --out")
            write_tables(study, folder, self._formats)
        return files

    def _print(self, study: Study, written: list[str], folder: Path) -> None:
        if self._as_json:
            print_json(study.document())
        else:
            print_table(study.title, [column.heading for column in study.columns], study.table())
            if study.all_notes:
                console().print("\n" + "\n".join(study.all_notes))
        console(stderr=self._as_json).print(f"\nWrote {', '.join(written)} to {folder}")
