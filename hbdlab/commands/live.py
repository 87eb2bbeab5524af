"""``hbdlab live``."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import FrameType
from typing import TYPE_CHECKING, Annotated

import typer

from hbdlab.commands.common import (
    ControllerCommandOption,
    ControllerOption,
    DatapathOption,
    FrameworkOption,
    OutOption,
    OverwriteOption,
    ScenarioArgument,
    SetOption,
    console,
)
from hbdlab.core.errors import HbdlabError
from hbdlab.core.interrupts import STOP_SIGNALS

if TYPE_CHECKING:
    from hbdlab.experiments.live.server import LiveServer

_ECHO_S = 0.5
"""A closing terminal and timeout(1) each send their signal twice, within this time."""


def command(
    scenario: ScenarioArgument,
    engine: Annotated[
        str, typer.Option(help="packet: real packets in Mininet. flow: simulated, at the clock's pace.")
    ] = "packet",
    datapath: DatapathOption = None,
    controller: ControllerOption = None,
    framework: FrameworkOption = "os-ken",
    controller_command: ControllerCommandOption = None,
    settings: SetOption = None,
    out: OutOption = None,
    overwrite: OverwriteOption = False,
    speed: Annotated[float, typer.Option(help="Flow engine: the job's seconds in each second of the clock.")] = 1,
    port: Annotated[int, typer.Option(min=0, max=65535, help="The page's port on 127.0.0.1; 0 takes a free one.")] = 0,
    browser: Annotated[bool, typer.Option(help="Open the page in a browser.")] = True,
) -> None:
    """Show a running job in a browser, and break and mend its parts by a click."""
    launched = time.monotonic() - time.process_time()  # so far this process has only been starting
    import webbrowser

    from hbdlab.commands.run_output import print_folder, print_heading, print_result, print_warnings
    from hbdlab.core.folders import output_folder
    from hbdlab.experiments.live.live_run import LiveRun
    from hbdlab.experiments.live.replay import replay_command
    from hbdlab.experiments.live.server import LiveServer
    from hbdlab.experiments.run.runner import RunOptions
    from hbdlab.experiments.scenario import load_scenario

    options = RunOptions(engine, datapath, controller, framework, controller_command)
    run = LiveRun(load_scenario(scenario, settings or ()), options, speed, launched)
    name = Path(scenario).stem
    with LiveServer(run, name, port) as server, output_folder(out, name, overwrite=overwrite) as folder:
        print_heading(run)
        console().print(f"\nThe live view is at {server.url}\nEnd it there, or with Ctrl-C here.")
        if browser:  # some browsers return only when they are closed
            threading.Thread(target=webbrowser.open, args=[server.url], daemon=True).start()
        failure = ""
        try:
            with _signals_end(server):
                run.execute(folder)
        except KeyboardInterrupt:
            if not run.saved:
                raise
        except HbdlabError as error:
            failure = f"It failed: {error}\n"
            raise
        finally:
            run.view.set_status("ended", failure + (f"The results are in {folder}" if run.result else ""))
            if run.result:
                print_result(run.result, run.scenario)
                if run.saved:
                    print_folder(folder)
                print_warnings(run.result)
            if run.has_a_replay:
                console().print(f"To replay it: {replay_command(folder, options)}")


@contextmanager
def _signals_end(server: "LiveServer") -> Iterator[None]:
    """A signal is the usual way to end a lecture, so the job finishes its step. A second one interrupts it."""
    ended_at = -math.inf

    def end(interrupt: Callable[[int, FrameType | None], object], number: int, frame: FrameType | None) -> None:
        nonlocal ended_at
        if server.run.takes_clicks:
            ended_at = time.monotonic()
            server.end_the_run()
        elif time.monotonic() - ended_at > _ECHO_S:
            interrupt(number, frame)

    handlers = {number: handler for number in STOP_SIGNALS if callable(handler := signal.getsignal(number))}
    for number, handler in handlers.items():
        signal.signal(number, partial(end, handler))
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
