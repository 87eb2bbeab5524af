"""How the job got on: the work that stood at each time, and its waits for data."""

from collections.abc import Iterator
from heapq import merge
from itertools import chain, pairwise
from operator import attrgetter
from typing import NamedTuple

from hbdlab.emulator.events import Accounted, Steps, WaitedForData
from hbdlab.experiments.report.saved import SavedRun
from hbdlab.experiments.report.thinning import spaced, thinned
from hbdlab.experiments.report.useful import stretches
from hbdlab.experiments.result.log import in_time_order


class RunningTotal(NamedTuple):
    t: float
    total: float


def work_done(run: SavedRun, points: int) -> list[RunningTotal]:
    """The corners of a line, in steps of the whole job. It falls at a rollback."""
    corners = _accounted_work if run.log.has_accounts else _counted_work
    return [RunningTotal(0.0, 0.0), *thinned(lambda: corners(run), points)]


def _accounted_work(run: SavedRun) -> Iterator[RunningTotal]:
    steps = in_time_order(run.stream(Steps))
    accounts = in_time_order(run.stream(Accounted))
    last = RunningTotal(0.0, 0.0)
    events: Iterator[Steps | Accounted] = merge(steps, accounts, key=attrgetter("t"))
    for event in events:
        if isinstance(event, Steps):
            if event.began > last.t:  # the job stood still until then
                yield RunningTotal(event.began, last.total)
        elif event.healthy_step_s > 0:
            done = event.kept_s / event.healthy_step_s
            if done < last.total:
                yield RunningTotal(event.t, last.total)
            last = RunningTotal(event.t, done)
            yield last


def _counted_work(run: SavedRun) -> Iterator[RunningTotal]:
    """Release 0.1.0 logged no account. There a step counts for the share of the wanted groups that did it."""
    group_steps = 0
    for stretch in stretches(run):
        group_steps += stretch.group_steps
        yield RunningTotal(stretch.t, group_steps / max(1, run.result.groups_asked))


def data_waits(run: SavedRun, points: int) -> list[tuple[float, float]]:
    """For each interval from 0 on, its end and the share of it that the job waited for data. Empty if it never did."""
    if not run.log.longest_data_wait:
        return []
    kept = spaced(_time_waited(run), run.log.end_s / points)
    intervals = pairwise(chain([RunningTotal(0.0, 0.0)], kept))
    return [(now.t, (now.total - last.total) / (now.t - last.t)) for last, now in intervals if now.t > last.t]


def _time_waited(run: SavedRun) -> Iterator[RunningTotal]:
    waited_s = 0.0
    for wait in in_time_order(run.stream(WaitedForData)):
        yield RunningTotal(wait.began, waited_s)
        waited_s += wait.t - wait.began
        yield RunningTotal(wait.t, waited_s)
    yield RunningTotal(run.log.end_s, waited_s)
