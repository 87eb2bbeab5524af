"""``hbdlab run``."""

from __future__ import annotations

import shlex
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hbdlab.commands.common import (
    ControllerCommandOption,
    ControllerOption,
    DatapathOption,
    FrameworkOption,
    JsonOption,
    OutOption,
    OverwriteOption,
    ScenarioArgument,
    SetOption,
    console,
    print_json,
)
from hbdlab.commands.terminal import terminal
from hbdlab.core.errors import INTERRUPTED, PIPE_CLOSED, ExperimentError

if TYPE_CHECKING:
    from hbdlab.experiments.result.model import RunResult
    from hbdlab.experiments.run.runner import Run


def command(
    scenario: ScenarioArgument,
    engine: Annotated[str, typer.Option(help="packet: real packets in Mininet. flow: simulated time.")] = "packet",
    datapath: DatapathOption = None,
    controller: ControllerOption = None,
    framework: FrameworkOption = "os-ken",
    controller_command: ControllerCommandOption = None,
    settings: SetOption = None,
    out: OutOption = None,
    overwrite: OverwriteOption = False,
    pcap: Annotated[
        list[str] | None,
        typer.Option(metavar="LINKS", help="Capture the OpenFlow channel and links such as n0-n2,tor0-agg0."),
    ] = None,
    sizes: Annotated[
        str | None, typer.Option(metavar="FIRST:LAST", help="Also time TP at each message size, such as 1KiB:64MiB.")
    ] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Exit with 1 if the run is not valid.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Run a scenario: a cluster, a job and its faults."""
    launched = time.monotonic() - time.process_time()  # so far this process has only been starting
    from hbdlab.commands.run_output import print_folder, print_heading
    from hbdlab.commands.run_progress import RunProgress
    from hbdlab.core.folders import output_folder
    from hbdlab.core.forks import processes_for_a_command
    from hbdlab.emulator.events import Event, Steps
    from hbdlab.experiments.run.runner import Run, RunOptions
    from hbdlab.experiments.scenario import load_scenario

    links = [link.strip() for given in pcap or () for link in given.split(",")]
    processes = processes_for_a_command()
    options = RunOptions(engine, datapath, controller, framework, controller_command, links, sizes, processes=processes)
    run = Run(load_scenario(scenario, settings or ()), options, launched)
    progress = RunProgress(run.scenario.job.steps_asked, len(run.engine.spec.faults))

    def watch(event: Event) -> None:
        if isinstance(event, Steps):
            terminal.stops_when_unread = True
        if not as_json:
            progress.show(event)

    terminal.stops_when_unread = False  # after | head -1 there must be a step to keep
    with output_folder(out, Path(scenario).stem, overwrite=overwrite) as folder:
        if not as_json:
            print_heading(run)
        try:
            run.execute(folder, watch, lambda result: _show(result, run, as_json=as_json))
        except KeyboardInterrupt:
            console(stderr=True).print(f"Interrupted. {_what_is_kept(run, folder)}", style="yellow")
            raise typer.Exit(INTERRUPTED) from None
        finally:
            if run.saved and not as_json:
                print_folder(folder)
    if terminal.reader_has_gone:
        raise typer.Exit(PIPE_CLOSED)
    if strict and run.result and not run.result.valid:
        raise ExperimentError("the run is not valid, and --strict was given")


def _what_is_kept(run: Run, folder: Path) -> str:
    if not run.result:
        return "No step had begun."
    rest = "" if run.saved else f"; hbdlab report {shlex.quote(str(folder))} draws the plots and the report"
    return f"The results so far are in {folder}{rest}"


def _show(result: RunResult, run: Run, *, as_json: bool) -> None:
    from hbdlab.commands.run_output import print_result, print_warnings

    terminal.stops_when_unread = False  # all that is left is to fill the folder
    try:
        if as_json:
            print_json(result.document())
        else:
            print_result(result, run.scenario)
    finally:  # whoever reads only the first lines must still learn that they are not valid
        print_warnings(result)
