"""Run a scenario on an engine, and keep what happened however it ends."""

import json
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hbdlab import __version__
from hbdlab.core.errors import ExperimentError, HbdlabError, InputError
from hbdlab.core.files import output_folder, write_json, writing
from hbdlab.emulator.events import Event, OpenFlowMessage, Record, Started
from hbdlab.experiments.result.sizes import parse_sizes, size_rows
from hbdlab.experiments.result.summary import FORMAT, summarise
from hbdlab.experiments.run.engines import FlowEngine, PacketEngine, controller_spec, prepare
from hbdlab.experiments.scenario import Scenario, load_scenario
from hbdlab.topologies.wiring import wiring_document

Result = dict[str, Any]
_OWN_FILES = (
    *("result.json", "events.jsonl", "wiring.json", "report.html", "topology.png", "throughput.png", "logs/*.log"),
    *("openflow.pcap", "n*[0-9]-n*[0-9].pcap", "tor*[0-9]-agg*[0-9].pcap", "agg*[0-9]-core*[0-9].pcap"),
)


def run(
    scenario: str | Path | Mapping[str, Any] | Scenario,
    *,
    engine: str = "packet",
    datapath: str | None = None,
    controller: str | Path | None = None,
    framework: str = "os-ken",
    controller_command: str | Sequence[str] | None = None,
    settings: Iterable[str] = (),
    out: str | Path | None = None,
    overwrite: bool = False,
    pcap: Sequence[str] = (),
    sizes: str | None = None,
    watch: Callable[[Record], None] | None = None,
) -> Result:
    """Run a scenario (a file, the name of an example, or a mapping) and return what result.json holds.

    With ``out``, that folder gets the result, the event log, the logs, the plots and the report. ``watch`` is given
    each event as it happens. If the job fails, the ExperimentError has the results so far as its ``result``.
    """
    planned = Run(
        load_scenario(scenario, settings), engine, datapath, controller, framework, controller_command, pcap, sizes
    )
    if pcap and out is None:
        raise InputError("pcap: captures need a folder; give out as well")
    return planned.execute(None if out is None else output_folder(Path(out), "run", overwrite=overwrite), watch)


class Run:
    """A run that has passed every check and has not started."""

    def __init__(
        self,
        scenario: Scenario,
        engine: str,
        datapath: str | None,
        controller: str | Path | None,
        framework: str,
        controller_command: str | Sequence[str] | None,
        pcap: Sequence[str],
        sizes: str | None,
        launched: float | None = None,
    ) -> None:
        self._launched = launched or time.monotonic()
        self.scenario, self._engine_name = scenario, engine
        self._sizes = parse_sizes(sizes) if sizes else []
        chosen = controller_spec(controller, framework, controller_command)
        self.engine: FlowEngine | PacketEngine = prepare(
            engine, scenario, chosen, datapath, pcap, max([0, *self._sizes])
        )
        self.records: list[Record] = []
        self.result: Result | None = None
        """Set once the run has ended, even if ``execute`` raised."""
        self.saved = False
        """Whether every file of the output folder was written."""
        self._startup_s: float | None = None

    def execute(self, folder: Path | None, watch: Callable[[Record], None] | None = None) -> Result:
        extras: Result = {}
        with ExitStack() as stack:
            home = folder or Path(stack.enter_context(TemporaryDirectory(prefix="hbdlab-")))
            log = stack.enter_context(_EventLog(home)) if folder else None
            with writing(home / "logs"):
                (home / "logs").mkdir(exist_ok=True)

            def emit(event: Event) -> None:
                if isinstance(event, Started):
                    self._startup_s = time.monotonic() - self._launched
                record = event.record()
                if not isinstance(event, OpenFlowMessage):  # most of a long log, and only the report reads them
                    self.records.append(record)
                if log:
                    log.write(record)
                if watch:
                    watch(record)

            try:
                self.engine.run(emit, home / "logs")
                if self._sizes:
                    extras["sizes"] = size_rows(self.engine.spec, self.engine.measure_sizes(self._sizes, home / "logs"))
                _check_the_sums(self.records, extras.get("sizes", []))
            except (HbdlabError, KeyboardInterrupt) as error:
                stopped = isinstance(error, KeyboardInterrupt)
                ending = {"status": "interrupted" if stopped else "failed", "error": None if stopped else str(error)}
                if self.records or isinstance(error, ExperimentError):
                    result = self._conclude(folder, ending | extras)
                    if isinstance(error, ExperimentError):
                        error.result = result
                elif folder:
                    _remove_own_files(folder)
                raise
            return self._conclude(folder, {"status": "done", "error": None} | extras)

    def _conclude(self, folder: Path | None, ending: Result) -> Result:
        spec = self.engine.spec
        self.result = result = {
            "format": FORMAT,
            "version": __version__,
            "engine": self._engine_name,
            "scenario": self.scenario.resolved_document(self.engine.slowdown),
            "controller": str(spec.controller.app or " ".join(spec.controller.command) or "builtin"),
            "startup_s": self._startup_s,
        }
        result |= summarise(spec, self.records) | ending
        if self.scenario.job.checkpoint_interval is not None or self.scenario.job.restart_time is not None:
            from hbdlab.experiments.result.goodput import goodput

            result["goodput"] = goodput(self.scenario, spec, self.records)
        if folder:
            from hbdlab.experiments.report import write_report
            from hbdlab.experiments.report.plots import plot_run

            write_json(folder / "result.json", result)
            if spec.cluster.ring.nodes <= _MOST_NODES_WIRED:
                write_json(folder / "wiring.json", wiring_document(spec.cluster, spec.demand))
            plot_run(spec, self.records, folder)
            write_report(folder)
            self.saved = True
        return result


_MOST_NODES_WIRED = 512


def _check_the_sums(records: Iterable[Record], size_table: Iterable[Mapping[str, Any]]) -> None:
    wrong = sum(record["tp_wrong"] + record["dp_wrong"] for record in records if record["event"] == "steps")
    if wrong := wrong + sum(row["wrong"] for row in size_table):
        raise ExperimentError(f"{wrong:,} elements came out wrong; the event log says in which steps")


def _remove_own_files(folder: Path) -> None:
    for pattern in _OWN_FILES:
        for path in folder.glob(pattern):
            path.unlink()
    with suppress(OSError):  # absent, or the user keeps something there
        (folder / "logs").rmdir()


class _EventLog:
    """events.jsonl. It only ever holds whole lines. Opening it clears what an earlier run left in the folder."""

    def __init__(self, folder: Path) -> None:
        self._path, self._size = folder / "events.jsonl", 0
        with writing(self._path):
            _remove_own_files(folder)
            self._file = self._path.open("wb", buffering=0)

    def __enter__(self) -> "_EventLog":
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def write(self, record: Record) -> None:
        line = json.dumps(record, separators=(",", ":")).encode() + b"\n"
        with writing(self._path):
            try:
                written = 0
                while written < len(line):
                    written += self._file.write(line[written:])
            except OSError:
                self._file.truncate(self._size)
                raise
        self._size += len(line)
