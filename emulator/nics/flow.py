"""The ``nics`` section on the flow engine: the rollout becomes timed drains and reboots.

Nothing in a rollout depends on the job, so it can be worked out beforehand. There are no interfaces, and so no MTU.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from hbdlab.emulator.events import Emit, Event, Injected, Noted, RingsChanged, SectionFigures, Steps, Warned
from hbdlab.emulator.nics.simulation import Simulation
from hbdlab.emulator.nics.spec import NicsSpec
from hbdlab.emulator.nics.tally import Tally, troubles
from hbdlab.emulator.spec import RunSpec
from hbdlab.topologies.health import Health


@contextmanager
def rolling(spec: RunSpec, nics: NicsSpec, emit: Emit) -> Iterator[tuple[RunSpec, Emit]]:
    """Gives the spec to run in place of this one, and the ``emit`` to run it with."""
    simulation, tally = Simulation.of_run(spec, nics), Tally(spec, nics)
    lines = simulation.lines[::-1]
    now, groups, job_ended = 0.0, 0, None

    def tell(until: float) -> None:
        while lines and lines[-1][0] <= until:
            at_s, line = lines.pop()
            emit(Noted(at_s, "nics", line))

    def watch(event: Event) -> None:
        nonlocal now, groups, job_ended
        now = max(now, event.t)
        if isinstance(event, Injected):
            tell(event.t)
        elif isinstance(event, RingsChanged):
            groups += len(event.formed) - len(event.broken)
            tally.groups_changed(event.t, groups)
        elif isinstance(event, Steps) and event.step + event.count > spec.job.steps:
            job_ended = event.t
        emit(event)

    health = Health()
    for fault in simulation.faults:
        tally.health_changed(fault.at_s, health := health.after(fault))
    for began, step in simulation.steps:
        tally.step_begun(began, step)
    try:
        yield replace(spec, faults=tuple(simulation.faults), nics=None), watch
    finally:
        now = max(now, simulation.now)
        tell(now)
        emit(SectionFigures(now, "nics", tally.figures(now, simulation.reconciler, job_ended)))
        for trouble in troubles(simulation.reconciler, spec, nics):
            emit(Warned(now, trouble))
