"""The moments that the slider stops at. Each holds only what changed, so that a long or large run stays small."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from hbdlab.core.units import counted
from hbdlab.emulator.events import Event, Noted, RingsChanged, RolledBack, Started, Steps, Warned
from hbdlab.experiments.report.figures import quantity, short
from hbdlab.experiments.report.incidents import SAME_INSTANT_S, FaultIncident, switching_phase
from hbdlab.experiments.report.marks import Marker, Marks
from hbdlab.experiments.report.numbering import GroupNumbers
from hbdlab.experiments.report.saved import SavedRun

_ENDINGS = {"interrupted": "the run is interrupted", "failed": "the run fails"}
_SERVER_FAULT = re.compile(r"(fail|repair) (s\d+)")


@dataclass
class Moment:
    t: float
    kind: str
    text: str
    fault: int | None = None
    """Its place among the run's faults and repairs, for one of those and for the phases of a recovery."""
    marks: Marks = field(default_factory=dict)
    groups: dict[int, list[int] | None] = field(default_factory=dict)
    """By number, the groups that change: their nodes, or None for one that is gone."""
    lost_s: float | None = None
    """What a redone step, a rollback or a wait cost."""
    jobs: list[int] | None = None
    """Of several jobs, the places in the scenario of those that it is about."""

    def document(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if value not in (None, {}) and key != "lost_s"}


def moments(run: SavedRun, faults: Sequence[FaultIncident]) -> list[Moment]:
    stops = _with_groups(run, sorted(stops_of(run, faults), key=lambda moment: moment.t), faults)
    end = Moment(max(run.log.end_s, stops[-1].t), "end", f"{ending_of(run)} with {run.result.steps_done:,} steps done")
    return [*stops, end]


def ending_of(run: SavedRun) -> str:
    return _ENDINGS.get(run.result.status, "the run is over")


def stops_of(run: SavedRun, faults: Sequence[FaultIncident]) -> list[Moment]:
    """The start, and then in no order all others but the end and the changes of groups."""
    marker = Marker(run.cluster, run.fabric)
    first = "the program is launched" if run.result.is_a_program else "the first step begins"
    beginning = first if run.events(Started) else "the job never began"
    stops = [Moment(0.0, "start", beginning, marks=marker.at_the_start())]
    for index, incident in enumerate(faults):
        fault = incident.fault
        kind = "repair" if incident.is_repair else "fault"
        stops.append(Moment(fault.t, kind, short(fault.fault), index, marker.after(fault)))
        for phase, ms in incident.phases_ms().items():
            if ms is not None:
                stops.append(Moment(fault.t + ms / 1e3, phase, _phase_text(phase, incident), index))
    stops += _losses(run)
    stops += map(_note, run.events(Noted))
    stops += [Moment(each.t, "warning", _whose(each) + each.message) for each in run.events(Warned) if each.t > 0]
    return stops


def _whose(event: Event) -> str:
    return f"{event.job}: " if event.job else ""


def _phase_text(phase: str, incident: FaultIncident) -> str:
    job = (incident.recovery and incident.recovery.job) or "the job"
    return {
        "detected": "the controller is told" if incident.fabric.has_controller else "the fault is noticed",
        "rewired": "the last circuit is set",
        "regrouped": "the groups are chosen again",
        "restored": f"{job} has its groups back{incident.by_what_means()}",
        "resumed": f"{job} runs again",
    }[phase]


def _losses(run: SavedRun) -> Iterator[Moment]:
    for steps in run.log.interrupted_steps:
        if (lost_s := _redone_s(run, steps)) > SAME_INSTANT_S:
            text = f"{_whose(steps)}step {steps.step:,} was redone: {quantity(lost_s, 's')} lost"
            yield Moment(steps.t, "redone", text, lost_s=lost_s)
    for rollback in run.events(RolledBack):
        undone = f"{counted(rollback.steps_lost, 'step')} and " if rollback.steps_lost else ""
        went = f"{rollback.job or 'the job'} went back to step {rollback.steps_kept + 1:,}"
        text = f"{went}: {undone}{quantity(rollback.lost_s, 's')} lost"
        yield Moment(rollback.t, "rollback", text, lost_s=rollback.lost_s)
    if wait := run.log.longest_data_wait:
        lost_s = wait.t - wait.began
        yield Moment(wait.t, "waited", f"the longest wait for data ends: {quantity(lost_s, 's')} lost", lost_s=lost_s)


def _redone_s(run: SavedRun, steps: Steps) -> float:
    """Release 0.1.0 did not log it. There it is what the step took beyond the median one."""
    return steps.redone_s if run.log.has_accounts else steps.step_s - (run.result.step_s or steps.step_s)


def _note(note: Noted) -> Moment:
    """A storage server's faults are logged as notes."""
    if note.section == "data" and (match := _SERVER_FAULT.fullmatch(note.message)):
        fails = match[1] == "fail"
        return Moment(note.t, "fault" if fails else "repair", note.message, marks={match[2]: "dead" if fails else None})
    text = note.message if note.section == "program" else f"{note.section}: {note.message}"
    return Moment(note.t, "note", _whose(note) + text)


def _with_groups(run: SavedRun, stops: list[Moment], faults: Sequence[FaultIncident]) -> list[Moment]:
    """Show each change of groups at the phase of a recovery that made it, or else at a moment of its own.

    The log says when the job saw a group go and come. A broken ring's circuits stay lit until the controller acts, and
    a new ring is there from its last circuit on, a little before the job has traced it.
    """
    fault_times = [incident.fault.t for incident in faults]
    phase = switching_phase(run.fabric)
    switchings = {stop.fault: stop for stop in stops if stop.kind == phase and stop.fault is not None}
    # For each instant at which faults struck, their numbers, in the order of their switchings.
    switched_by_instant: dict[float, deque[int]] = defaultdict(deque)
    for number in switchings:
        switched_by_instant[fault_times[number]].append(number)
    returns = [stop for stop in stops if stop.kind == "restored"]

    def switching_behind(t: float, struck: int) -> Moment | None:
        """The first switching for the latest of the ``struck`` faults, unless the next fault came before it."""
        if not struck:
            return None
        latest = switched_by_instant[fault_times[struck - 1]]
        while latest and not faults[latest[0]].lasts_until(t):  # t only grows, so it is over for later changes too
            latest.popleft()
        cause = switchings[latest[0]] if latest else None
        overtaken = cause is not None and struck < len(faults) and cause.t >= fault_times[struck]
        return None if overtaken else cause

    def first_at(t: float, among: list[Moment]) -> Moment | None:
        place = bisect_left(among, t - SAME_INSTANT_S, key=lambda stop: stop.t)
        return among[place] if place < len(among) and among[place].t <= t + SAME_INSTANT_S else None

    numbers = GroupNumbers()
    node_called = cache(run.cluster.hbd.node)
    added = []
    late_switchings = list(switchings.values())
    shown_at = next(stop for stop in stops if stop.kind == "start")
    for change in run.events(RingsChanged):
        struck = bisect_right(fault_times, change.t + SAME_INSTANT_S)
        if struck or change.t > 0:  # the others are the groups that the job starts with
            # After a repair, the phases that come are those of an earlier fault.
            cause = switching_behind(change.t, struck) or first_at(change.t, late_switchings)
            cause = cause or first_at(change.t, returns)
            if cause is not None and cause.t >= shown_at.t:
                shown_at = cause
            else:
                shown_at = Moment(max(change.t, shown_at.t), "groups", describe_change(change))
                added.append(shown_at)
        broken = [list(map(node_called, names)) for names in change.broken]
        formed = [list(map(node_called, names)) for names in change.formed]
        shown_at.groups |= numbers.apply(broken, formed)
    return sorted(stops + added, key=lambda moment: moment.t)


def describe_change(change: RingsChanged) -> str:
    parts = []
    for groups, verb in ((change.broken, "break"), (change.formed, "form")):
        if len(groups) == 1:
            first, last = groups[0][0], groups[0][-1]
            which = f"of {first}" if first == last else f"from {first} to {last}"
            parts.append(f"the group {which} {verb}s")
        elif groups:
            parts.append(f"{len(groups):,} groups {verb}")
    return ", and ".join(parts)
