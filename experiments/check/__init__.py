"""Check any controller against switches in memory: search for a bug, shrink it, and explain it.

The controller runs unchanged, as a process, and speaks real OpenFlow. A *step* is a burst of faults (``script``), and a
*stage* is a list of steps that begins and ends with whole hardware. The ``search`` builds its stages from every kind of
fault (``strikes``), on ``rings`` that vary every key of a cluster. A ``trial`` plays each step, waits for the circuits
to come to rest, and judges them by the ``invariants``. These read only the switches, and ``packing`` counts the groups
that fit in its own way, so a bug in the built-in controller cannot hide itself. What is right but rough is a
``disturbance``, which costs only some of the ``score``. With several jobs, the steps also hold their arrivals, ends
and resizes (``job_search``), and ``tenancy`` judges who has which groups.

The first failure of each invariant is cut down to a few faults (``shrink``), and told as text, a drawing and a scenario
that replays it (``findings``, ``verdict``). Start with ``examination``, which drives all this. ``worker`` gives it a
sandboxed process, and ``grading`` does so for a folder of ``submissions``.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hbdlab.core.errors import InputError
from hbdlab.core.processors import usual_jobs
from hbdlab.experiments.check.options import Options

if TYPE_CHECKING:
    from hbdlab.experiments.scenario import Scenario

__all__ = ["check"]


def check(
    app: str | Path | None = None,
    *,
    scenario: "str | Path | Mapping[str, Any] | Scenario | None" = None,
    settings: Iterable[str] = (),
    level: str = Options.level,
    seed: int = Options.seed,
    events: int = Options.events,
    exhaustive: bool = False,
    strict: bool = False,
    keep_going: bool = False,
    allow_probes: bool = False,
    shrink: bool = True,
    quiet_ms: float = Options.quiet_s * 1e3,
    deadline: float = Options.deadline_s,
    framework: str = "os-ken",
    controller_command: str | Sequence[str] | None = None,
    sandbox: bool = True,
    jobs: int | None = None,
    out: str | Path | None = None,
    overwrite: bool = False,
    progress: Callable[[int, int], None] = lambda done, planned: None,
) -> dict[str, Any]:
    """What ``hbdlab check --json`` prints, for an app's file, a folder of them, or by default the built-in app.

    The arguments are the command's options, and ``deadline`` is in seconds. A controller that is wrong, or does not
    even start, gives ``passed: False`` and raises nothing. Files are written only if ``out`` names a folder.
    After Ctrl-C they hold what was checked so far, and so does the ``result`` of the KeyboardInterrupt.
    """
    from hbdlab.core.folders import output_folder
    from hbdlab.experiments.check.entries import list_entries
    from hbdlab.experiments.check.grading import grade
    from hbdlab.experiments.check.plans import make_plans
    from hbdlab.experiments.check.result import CheckInterrupted
    from hbdlab.experiments.check.verdict import save
    from hbdlab.experiments.check.worker import CheckTask, examine_apart
    from hbdlab.experiments.run.engines import controller_spec
    from hbdlab.experiments.scenario import load_scenario

    settings = list(settings)
    if settings and scenario is None:
        raise InputError(f"--set {settings[0]} has no scenario to change; add one, such as --scenario failover")
    if jobs is not None and jobs < 1:
        raise InputError(f"--jobs: {jobs} would check nothing; use 1 or more")
    many = app not in (None, "builtin") and Path(app or "").is_dir()
    options = Options(
        level, seed, events, exhaustive, strict, keep_going or many, quiet_ms / 1e3, deadline, allow_probes, shrink
    )
    if controller_command is not None and not controller_command:
        raise InputError("--controller-command is empty; give a program and its arguments")
    if many and controller_command:
        raise InputError(f"{app} is a folder of apps, so --controller-command has no use; leave one out")
    controller = controller_spec(None if many else app, framework, controller_command)
    plans = make_plans(None if scenario is None else load_scenario(scenario, settings), options)
    task = CheckTask(controller, plans, replace(options, several_jobs=plans[0].jobs is not None), sandbox)
    submissions = list_entries(Path(app or ""), None if out is None else Path(out)) if many else []
    with nullcontext() if out is None else output_folder(Path(out), "check", overwrite=overwrite) as folder:
        if many:
            return grade(submissions, task, folder, jobs or usual_jobs(), progress)
        try:
            result = examine_apart(task, progress, partial(save, folder=folder) if folder else None)
        except CheckInterrupted as interruption:
            if folder:
                save(interruption.result, folder)
            raise
        if folder:
            save(result, folder)
    return result
