"""A sweep that has been checked and not yet run: its points, their runs, and the files made from them."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from hbdlab import __version__
from hbdlab.core.errors import InputError, MachineError, suggest
from hbdlab.core.files import PLOT_FORMATS, write_csv, write_json, writing
from hbdlab.experiments.sweep import table
from hbdlab.experiments.sweep.cluster import connect, on_a_cluster
from hbdlab.experiments.sweep.grid import Point
from hbdlab.experiments.sweep.journal import Journal
from hbdlab.experiments.sweep.local import cores, on_this_machine
from hbdlab.experiments.sweep.task import Task, failure, fingerprint, make_task

Progress = Callable[[int, int, int], None]
"""Is told how many runs have ended, how many of those failed, and how many there are."""


class Plan:
    def __init__(self, points: Sequence[Point], repeats: int, options: Mapping[str, Any]) -> None:
        self.points, self.repeats = points, repeats
        self._tasks: dict[str, Task] = {}
        self._keys: list[list[str]] = []
        self._headings: dict[str, dict[str, Any]] = {}
        for point in points:
            self._keys.append([])
            if isinstance(point.scenario, InputError):
                continue
            document, first = point.scenario.document(), point.scenario.seed
            for seed in range(first, first + repeats):
                task = make_task(document | {"seed": seed}, _options_for(point, options))
                self._keys[-1].append(key := fingerprint(task))
                self._tasks[key], self._headings[key] = task, {"run": key, "point": point.values, "seed": seed}
        self._journal = Journal(None, (), overwrite=False)
        self._resumed = 0

    def carry_out(
        self, out: Path | None, *, overwrite: bool, jobs: int | None, scheduler: str | None, progress: Progress | None
    ) -> None:
        """Flow runs go side by side. Packet runs follow, one at a time, because they keep pace with a real clock."""
        with ExitStack() as stack:
            client = scheduler and stack.enter_context(connect(scheduler))
            self._journal = journal = Journal(out, self._tasks, overwrite=overwrite)
            self._resumed, failed = len(journal.runs), 0
            tell = progress or (lambda *_: None)
            tell(len(journal.runs), failed, len(self._tasks))
            flow, packet = self._still_to_run("flow"), self._still_to_run("packet")
            for outcomes in (
                on_a_cluster(client, flow) if client and flow else on_this_machine(flow, jobs or cores()),
                on_this_machine(packet, 1),
            ):
                for key, outcome in stack.enter_context(closing(outcomes)):
                    journal.add(self._headings[key] | outcome)
                    failed += "error" in outcome
                    tell(len(journal.runs), failed, len(self._tasks))

    @property
    def has_figures(self) -> bool:
        return any("figures" in run for run in self._journal.runs.values())

    def raise_if_nothing_could_start(self) -> None:
        runs = [run for own in self._runs() for run in own]
        if all(run.get("status") in (InputError.exit_status, MachineError.exit_status) for run in runs):
            raise (InputError if runs[0]["status"] == InputError.exit_status else MachineError)(runs[0]["error"])

    def document(self) -> dict[str, Any]:
        runs = self._runs()
        names = table.figure_names([run for own in runs for run in own])
        pairs = list(zip(self.points, runs, strict=True))
        rows = [table.summarise(point, own, names, intervals=self.repeats > 1) for point, own in pairs]
        return {
            "format": 1,
            "version": __version__,
            "engine": " and ".join(dict.fromkeys(point.engine for point in self.points)),
            "vary": {
                key: list(dict.fromkeys(each.labels[key] for each in self.points)) for key in self.points[0].labels
            },
            "repeats": self.repeats,
            "complete": len(self._journal.runs) == len(self._tasks),
            "resumed": self._resumed,
            "valid": all(row["valid"] is not False for row in rows),
            "warnings": table.warnings(self.points, runs),
            "figures": names,
            "rows": rows,
            "failed": [
                {"point": point.labels, "seed": run["seed"], "error": run["error"]}
                for point, own in pairs
                for run in own
                if "error" in run
            ],
        }

    def write(self, folder: Path, figures: Sequence[str], formats: Sequence[str]) -> None:
        from hbdlab.core.plotting import save_figure
        from hbdlab.experiments.sweep.plot import plot_sweep

        document = self.document()
        write_csv(folder / "sweep.csv", document["rows"])
        write_json(folder / "sweep.json", document)
        for suffix in PLOT_FORMATS:  # a plot of earlier rows must not lie beside these
            with writing(folder):
                (folder / f"sweep.{suffix}").unlink(missing_ok=True)
        if self.has_figures:
            title = f"{document['engine']} engine"
            title += f"; means of {self.repeats} runs with 95% intervals" if self.repeats > 1 else ""
            title += "" if document["valid"] else "; crossed points are not valid"
            figure = plot_sweep(self.points, document["rows"], shown_figures(document, figures), title)
            for suffix in formats:
                save_figure(figure, folder / f"sweep.{suffix}")

    def _still_to_run(self, engine: str) -> dict[str, Task]:
        """Each point's first repeat comes before any second one, so an interrupted sweep shows its whole shape."""
        keys = [own[repeat] for repeat in range(self.repeats) for own in self._keys if own]
        waiting = {key: self._tasks[key] for key in keys if key not in self._journal.runs}
        return {key: task for key, task in waiting.items() if task["options"]["engine"] == engine}

    def _runs(self) -> list[list[dict[str, Any]]]:
        ended = self._journal.runs
        return [
            [{"seed": None} | failure(point.scenario)]
            if isinstance(point.scenario, InputError)
            else [ended[key] for key in keys if key in ended]
            for point, keys in zip(self.points, self._keys, strict=True)
        ]


def shown_figures(document: Mapping[str, Any], asked: Sequence[str]) -> list[str]:
    for name in asked:
        if name not in document["figures"]:
            cure = suggest(name, document["figures"])
            raise InputError(f"--show: the runs, which are saved, have no figure {name!r}; {cure}")
    return list(asked) or table.headlines(document["rows"])


def _options_for(point: Point, options: Mapping[str, Any]) -> dict[str, Any]:
    """Where the engine is varied, the datapath is for the packet points alone."""
    only_packets = ("datapath",) if point.engine == "flow" and "engine" in point.labels else ()
    return {key: value for key, value in options.items() if key not in only_packets} | {"engine": point.engine}
