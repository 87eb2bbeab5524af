"""A sweep that has been checked and not yet run: its points, their runs, and the files made from them."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hbdlab import __version__
from hbdlab.core.errors import InputError, MachineError, suggest
from hbdlab.core.files import PLOT_FORMATS, write_csv, write_json, writing
from hbdlab.core.processors import usual_jobs
from hbdlab.core.waits import WorkUnderWay, working
from hbdlab.experiments.saving import SaveSchedule
from hbdlab.experiments.scenario.slowdown import LeastSlowdown
from hbdlab.experiments.sweep import table
from hbdlab.experiments.sweep.cluster import on_a_cluster
from hbdlab.experiments.sweep.finished import FinishedRuns
from hbdlab.experiments.sweep.grid import SweepPoint
from hbdlab.experiments.sweep.local import on_this_machine
from hbdlab.experiments.sweep.task import SweepTask, failure, fingerprint, make_task

if TYPE_CHECKING:
    from hbdlab.experiments.sweep.work_plot import PointWork

SweepProgress = Callable[[int, int, int], None]
"""Is told how many runs have ended, how many of those failed, and how many there are."""
MOST_CURVES = 12
"""A sweep of more points than this draws none."""
_PLOTS = [f"{stem}.{suffix}" for stem in ("sweep", "work", "jobs") for suffix in PLOT_FORMATS]
_REFUSALS = {InputError.exit_status: InputError, MachineError.exit_status: MachineError}


class SweepPlan:
    def __init__(self, points: Sequence[SweepPoint], repeats: int, options: Mapping[str, Any]) -> None:
        self.points = points
        self.repeats = repeats
        self._tasks: dict[str, SweepTask] = {}
        """By their keys, which are their fingerprints."""
        self._headings: dict[str, dict[str, Any]] = {}
        """By the same keys, how each task's line in runs.jsonl begins."""
        self._keys = [self._add_tasks(point, options) for point in points]
        """For each point, the keys of its repeats."""
        self._finished = FinishedRuns(None, (), overwrite=False)
        self._resumed = 0
        self._failed = 0
        self._saves = SaveSchedule()

    def _add_tasks(self, point: SweepPoint, options: Mapping[str, Any]) -> list[str]:
        if isinstance(point.scenario, InputError):
            return []
        document = point.scenario.document()
        keys = []
        for seed in range(point.scenario.seed, point.scenario.seed + self.repeats):
            task = make_task(document | {"seed": seed}, _options_for(point, options))
            key = fingerprint(_with_a_plain_slowdown(task, point.scenario.slowdown))
            self._tasks[key] = task
            self._headings[key] = {"run": key, "point": point.values, "seed": seed}
            keys.append(key)
        return keys

    def carry_out(
        self,
        out: Path | None,
        *,
        overwrite: bool,
        jobs: int | None,
        client: Any,
        progress: SweepProgress | None,
    ) -> None:
        """Flow runs go side by side. Packet runs follow, one at a time, because they keep pace with a real clock."""
        with ExitStack() as stack:
            activity = stack.enter_context(working("runs", len(self._tasks)))
            self._finished = FinishedRuns(out, self._tasks, overwrite=overwrite)
            if out and overwrite:
                _remove(out, ["sweep.csv", "sweep.json", *_PLOTS])
            self._resumed = len(self._finished.runs)
            self._tell(activity, progress)
            flow = self._still_to_run("flow")
            jobs = jobs or usual_jobs()
            flow_outcomes = on_a_cluster(client, flow) if client and flow else on_this_machine(flow, jobs)
            packet_outcomes = on_this_machine(self._still_to_run("packet"), 1)
            drawn = {own[0] for own in self._keys if own} if len(self.points) <= MOST_CURVES else set()
            for outcomes in (flow_outcomes, packet_outcomes):
                for key, outcome in stack.enter_context(closing(outcomes)):
                    if key not in drawn:
                        outcome.pop("work", None)
                    self._finished.add(self._headings[key] | outcome)
                    if "error" in outcome:
                        self._failed += 1
                    self._tell(activity, progress)
                    if out and outcome.get("status") not in _REFUSALS and self._saves.due:
                        self._write_rows(out)

    def _tell(self, activity: WorkUnderWay, progress: SweepProgress | None) -> None:
        activity.done = len(self._finished.runs)
        activity.doing = f"runs ({self._failed:,} failed)" if self._failed else "runs"
        if progress:
            progress(len(self._finished.runs), self._failed, len(self._tasks))

    @property
    def has_runs(self) -> bool:
        """Whether any has ended, if only by failing."""
        return bool(self._finished.runs)

    def raise_if_nothing_could_start(self) -> None:
        runs = [run for own in self._runs() for run in own]
        if all(run.get("status") in _REFUSALS for run in runs):
            first = runs[0]
            raise _REFUSALS[first["status"]](first["error"])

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
            "complete": len(self._finished.runs) == len(self._tasks),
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
        """The rows come first, since the plots are slow."""
        document = self._write_rows(folder)
        with working("drawing the plots"):
            self._draw(folder, document, figures, formats)

    def _write_rows(self, folder: Path) -> dict[str, Any]:
        with self._saves.saving():
            document = self.document()
            write_csv(folder / "sweep.csv", document["rows"])
            write_json(folder / "sweep.json", document)
            _remove(folder, _PLOTS)  # they show earlier rows
        return document

    def _draw(self, folder: Path, document: dict[str, Any], figures: Sequence[str], formats: Sequence[str]) -> None:
        from hbdlab.core.plotting import save_figure
        from hbdlab.experiments.sweep.jobs_plot import plot_jobs
        from hbdlab.experiments.sweep.plot import plot_sweep
        from hbdlab.experiments.sweep.work_plot import plot_work

        seeds = ", on the first seed" if self.repeats > 1 else ""
        for stem, plot, needed in (("work", plot_work, "goodput.share"), ("jobs", plot_jobs, "queue.jobs")):
            if work := [point for point in self._work() if needed in point.figures]:
                figure = plot(work, f"{document['engine']} engine{seeds}")
                for suffix in formats:
                    save_figure(figure, folder / f"{stem}.{suffix}")
        title = f"{document['engine']} engine"
        title += f"; means of {self.repeats} runs with 95% intervals" if self.repeats > 1 else ""
        panels = shown_figures(document, figures) or ["goodput.share"]  # with no figure, the failures are still marked
        figure = plot_sweep(self.points, table.shown_rows(document), panels, title)
        for suffix in formats:
            save_figure(figure, folder / f"sweep.{suffix}")

    def _work(self) -> list["PointWork"]:
        """Of each point's first run."""
        from hbdlab.experiments.sweep.work_plot import PointWork

        found = []
        for point, keys in zip(self.points, self._keys, strict=True):
            run = self._finished.runs.get(keys[0], {}) if keys and len(self.points) <= MOST_CURVES else {}
            if run.get("work") and (figures := table.figures_in(run)):
                name = ", ".join(point.labels.values()) if list(point.labels) == ["cluster.fabric"] else str(point)
                remark = "failed" if "error" in run else "" if run["valid"] else "not valid"
                found.append(PointWork(name, run["work"], figures, remark))
        return found

    def _still_to_run(self, engine: str) -> dict[str, SweepTask]:
        """Each point's first repeat comes before any second one, so an interrupted sweep shows its whole shape."""
        keys = [own[repeat] for repeat in range(self.repeats) for own in self._keys if own]
        waiting = {key: self._tasks[key] for key in keys if key not in self._finished.runs}
        return {key: task for key, task in waiting.items() if task["options"]["engine"] == engine}

    def _runs(self) -> list[list[dict[str, Any]]]:
        """For each point, its runs that have ended. A point that is no scenario counts as one failed run."""
        ended = self._finished.runs
        runs = []
        for point, keys in zip(self.points, self._keys, strict=True):
            if isinstance(point.scenario, InputError):
                runs.append([{"seed": None} | failure(point.scenario)])
            else:
                runs.append([ended[key] for key in keys if key in ended])
        return runs


def shown_figures(document: Mapping[str, Any], asked: Sequence[str]) -> list[str]:
    """If every run failed, it is not known which figures there would have been."""
    any_finished = any(row["runs"] for row in document["rows"])
    for name in asked:
        if any_finished and name not in document["figures"]:
            cure = suggest(name, document["figures"])
            raise InputError(f"--show: the runs, which are saved, have no figure {name!r}; {cure}")
    return list(asked) or table.headlines(document["rows"])


def _remove(folder: Path, names: Sequence[str]) -> None:
    for name in names:
        with writing(folder / name):
            (folder / name).unlink(missing_ok=True)


def _options_for(point: SweepPoint, options: Mapping[str, Any]) -> dict[str, Any]:
    """Where the engine is varied, the datapath is for the packet points alone."""
    only_packets = ("datapath",) if point.engine == "flow" and "engine" in point.labels else ()
    own = {key: value for key, value in options.items() if key not in only_packets} | {"engine": point.engine}
    # The rivals' runs would be most of such a sweep's time, and its own points already compare fabrics.
    has_a_model = not isinstance(point.scenario, InputError) and point.scenario.job.model
    return own | {"rivals": False} if has_a_model and "cluster.fabric" in point.labels else own


def _with_a_plain_slowdown(task: SweepTask, slowdown: str | float) -> SweepTask:
    """A sweep of an example that was begun under 0.1.0, where its slowdown had no ``or more``, still resumes."""
    if not isinstance(slowdown, LeastSlowdown):
        return task
    return task | {"scenario": task["scenario"] | {"slowdown": int(slowdown)}}
