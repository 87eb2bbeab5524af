"""Run a scenario on an engine, and keep what happened however it ends."""

import json
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, closing, nullcontext
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hbdlab import __version__
from hbdlab.core.errors import ExperimentError, InputError
from hbdlab.core.files import make_folder, writing
from hbdlab.core.folders import output_folder
from hbdlab.core.interrupts import uninterrupted
from hbdlab.core.waits import working
from hbdlab.emulator.events import (
    Emit,
    Ended,
    Event,
    EventRecord,
    Launched,
    ModelPlanned,
    Noted,
    OpenFlowMessage,
    Started,
    Steps,
    Warned,
)
from hbdlab.emulator.spec import HostTooSlowError
from hbdlab.experiments.result.jobs import result_builder
from hbdlab.experiments.result.model import RunResult
from hbdlab.experiments.run.activity import RunActivity
from hbdlab.experiments.run.engines import PacketEngine, controller_spec, prepare
from hbdlab.experiments.run.folder import begin_log, drawing, remove_own_files, write_result, write_wiring
from hbdlab.experiments.run.planned import models_planned
from hbdlab.experiments.run.sizes import parse_sizes
from hbdlab.experiments.scenario import Scenario, load_scenario

_LEAST_TO_TAKE_A_WHILE = 100
"""Nodes and faults. With fewer, a run on flows takes little longer than the start of another process."""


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
    watch: Callable[[EventRecord], None] | None = None,
) -> dict[str, Any]:
    """Run a scenario (a file, the name of an example, or a mapping) and return what result.json holds.

    With ``out``, that folder gets the result, the event log, the logs, the plots and the report. ``watch`` is given
    each event as it happens. If the job fails, the ExperimentError has the results so far as its ``result``.
    """
    options = RunOptions(engine, datapath, controller, framework, controller_command, pcap, sizes)
    planned = Run(load_scenario(scenario, settings), options)
    if pcap and out is None:
        raise InputError("pcap: captures need a folder; give out as well")
    watch_records = (lambda event: watch(event.record())) if watch else None
    with nullcontext() if out is None else output_folder(Path(out), "run", overwrite=overwrite) as folder:
        return planned.execute(folder, watch_records).document()


@dataclass(frozen=True)
class RunOptions:
    """How to run a scenario, as ``run`` takes it."""

    engine: str = "packet"
    datapath: str | None = None
    controller: str | Path | None = None
    framework: str = "os-ken"
    controller_command: str | Sequence[str] | None = None
    pcap: Sequence[str] = ()
    sizes: str | None = None
    rivals: bool = True
    """Whether a job that rolls back is then run on each rival. A sweep over fabrics has no need of that."""
    processes: int = 1
    """With more, the rivals run and the outputs are drawn in copies of this process."""


class Run:
    """A run that has passed every check and has not started."""

    def __init__(self, scenario: Scenario, options: RunOptions, launched: float | None = None) -> None:
        """``launched`` is when the user began to wait, by ``time.monotonic()``."""
        self._launched = launched or time.monotonic()
        self.scenario = scenario
        if options.sizes:
            scenario.refuse_jobs("--sizes")
        self._sizes = parse_sizes(options.sizes) if options.sizes else []
        if self._sizes and scenario.job.tp == 1 and scenario.training():
            raise InputError("--sizes: a model at TP 1 has no TP collective to time; leave it out, or raise job.tp")
        controller = controller_spec(options.controller, options.framework, options.controller_command)
        largest = max(self._sizes, default=0)
        with working("preparing the run"):
            self.engine = prepare(options.engine, scenario, controller, options.datapath, options.pcap, largest)
        self._engine_name, self._with_rivals = options.engine, options.rivals
        self._processes = options.processes
        self._controller_name = str(controller.app or " ".join(controller.command) or "builtin")
        self._builder = result_builder(scenario, options.engine, self.engine.slowdown, self._controller_name)
        self._listeners: list[Emit] = []
        self.result: RunResult | None = None
        """Set once the run has ended, even if ``execute`` raised."""
        self.saved = False
        """Whether every file of the output folder was written."""
        self._startup_s: float | None = None
        self._has_anything_to_keep = False
        self._is_kept = False
        """Whether the result and the log are whole."""

    def execute(
        self, folder: Path | None, watch: Emit | None = None, show: Callable[[RunResult], None] | None = None
    ) -> RunResult:
        """``show`` is given the result once that is kept, however the run ends, and before anything is drawn."""
        with ExitStack() as stack:
            early = self._leaves_a_core_idle()
            draw = stack.enter_context(drawing(folder, self._processes, prepare_now=early)) if folder else None
            # The log comes first, so that it has all that anyone has seen.
            log = [stack.enter_context(closing(begin_log(folder))).write] if folder else []
            self._listeners = [*log, self._take_in, *([watch] if watch else [])]
            home = folder or Path(stack.enter_context(TemporaryDirectory(prefix="hbdlab-")))
            logs = home / "logs"
            with writing(logs):
                make_folder(logs)
            try:
                failure = self._run_the_job(logs)
                self._compare(failure)
                result = self._keep(folder, "failed" if failure else "done", failure)
            except Exception as error:
                self._keep_what_there_is(folder, "failed", error)
                raise
            except KeyboardInterrupt:
                self._keep_what_there_is(folder, "interrupted")
                raise
            finally:
                self._hand_over(folder, show, draw)
            if failure:
                failure.result = result.document()
                raise failure
            return result

    def _leaves_a_core_idle(self) -> bool:
        """For long enough that the drawing should be prepared there. A packet lab needs every core itself."""
        spec = self.engine.spec
        is_small = spec.cluster.hbd.nodes + len(spec.faults) < _LEAST_TO_TAKE_A_WHILE and not spec.jobs
        return not is_small and not isinstance(self.engine, PacketEngine)

    def _emit(self, event: Event) -> None:
        for listener in self._listeners:
            listener(event)

    def _run_the_job(self, logs: Path) -> ExperimentError | None:
        """Returns why it failed, if it did."""
        try:
            self._run_at_the_hosts_pace(logs)
            if self._sizes:
                self._time_the_sizes(logs)
        except ExperimentError as error:
            return error
        if wrong := self._builder.wrong_elements():
            return ExperimentError(f"{wrong:,} elements came out wrong; the event log says in which steps")
        return None

    def _run_at_the_hosts_pace(self, logs: Path) -> None:
        while True:
            try:
                self._launch(logs)
                return
            except HostTooSlowError as slow:
                assert isinstance(self.engine, PacketEngine)
                self.engine = self.engine.slower(slow.times)
            self._builder.slowdown = slowdown = self.engine.slowdown
            again = f"the host cannot keep the links full; starting again at {slowdown:,.0f}"
            self._emit(Noted(0.0, "slowdown", again))

    def _launch(self, logs: Path) -> None:
        def emit(event: Event) -> None:
            self._emit(event)
            progress.add(event)
            if isinstance(event, Started):  # only now is the slowdown certain
                for message in (*self.scenario.warnings(), *self.engine.warnings(self._sizes)):
                    self._emit(Warned(0.0, message))

        self._log_the_scenario()
        awaited = self.engine.spec.faults if isinstance(self.engine, PacketEngine) else ()
        with working("starting") as activity:
            progress = RunActivity(activity, self.scenario.job.steps_asked, awaited, len(self.scenario.jobs or ()))
            self.engine.run(emit, logs)

    def _log_the_scenario(self) -> None:
        document = json.dumps(self.scenario.resolved_document(self.engine.slowdown), separators=(",", ":"))
        self._emit(Launched(0.0, __version__, self._engine_name, self._controller_name, document))
        for planned in models_planned(self.scenario, self.engine.spec, self.engine.slowdown):
            self._emit(planned)

    def _time_the_sizes(self, logs: Path) -> None:
        def timed(size: int, measurements: list[Steps]) -> None:
            self._emit(self._builder.size_timed(size, measurements))
            activity.done += 1

        with working("timing TP at each size", len(self._sizes)) as activity:
            self.engine.measure_sizes(self._sizes, logs, timed)

    def _compare(self, failure: ExperimentError | None) -> None:
        scenario = self.scenario
        if scenario.job.command or scenario.jobs:  # the rivals run one job, on flows, where no program runs
            return
        if self._startup_s is None or not self._with_rivals or not (scenario.trace or scenario.job.rolls_back):
            return
        from hbdlab.experiments.run.rivals import compare  # it needs the flow engine, which is slow to import

        result = self._builder.result("failed" if failure else "done")
        if result.goodput:
            with closing(compare(scenario, self.engine, result, self._processes)) as comparisons:
                for rows in comparisons:
                    self._emit(rows)

    def _take_in(self, event: Event) -> None:
        if isinstance(event, Started):
            self._startup_s = time.monotonic() - self._launched
        # A controller's greeting alone is no result.
        if not isinstance(event, Launched | ModelPlanned | OpenFlowMessage):
            self._has_anything_to_keep = True
        self._builder.add(event)

    def _keep_what_there_is(self, folder: Path | None, status: str, error: Exception | None = None) -> None:
        if self.result:  # the trouble came while the result was being written, or just after
            return
        if self._has_anything_to_keep:
            self._keep(folder, status, error)
        elif folder:
            remove_own_files(folder)

    def _keep(self, folder: Path | None, status: str, error: Exception | None) -> RunResult:
        with uninterrupted():
            self.result = result = self._builder.result(status, str(error) if error else None, self._startup_s)
            if folder:
                write_result(folder, result)
            self._emit(Ended(result.duration_s, result.status, result.error))
            self._is_kept = True
        return result

    def _hand_over(
        self, folder: Path | None, show: Callable[[RunResult], None] | None, draw: Callable[[], None] | None
    ) -> None:
        try:
            if self.result and show:
                show(self.result)
        finally:  # the files do not depend on whether anyone can be shown the figures
            if self._is_kept and folder and draw:
                write_wiring(folder, self.engine.spec.cluster, self.scenario.demand())
                draw()
                self.saved = True
