"""The moments that the slider stops at. Each holds only what changed, so that a long or large run stays small."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from heapq import heappop, heappush
from typing import Any

from hbdlab.emulator.events import Injected, Noted, Recovered, RingsChanged, Started, Warned
from hbdlab.experiments.report.figures import short
from hbdlab.experiments.report.marks import Marks, marks_of_faults
from hbdlab.experiments.report.saved import SavedRun

_PHASE_TEXTS = {
    "detected": "the controller is told",
    "rewired": "the last circuit is set",
    "restored": "every new circuit carries traffic",
    "resumed": "the job runs again",
}
_ENDINGS = {"interrupted": "the run is interrupted", "failed": "the run fails"}
_SAME_INSTANT_S = 1e-6


@dataclass
class Moment:
    t: float
    kind: str
    text: str
    fault: int | None = None
    """Its place among the run's faults, for a fault and the phases of its recovery."""
    marks: Marks = field(default_factory=dict)
    groups: dict[int, list[int] | None] = field(default_factory=dict)
    """By number, the groups that change: their nodes, or None for one that is gone."""

    def document(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if value not in (None, {})}


@dataclass
class FaultIncident:
    fault: Injected
    recovery: Recovered | None = None
    """None if the fault hit no group."""

    def phases_ms(self) -> dict[str, float | None]:
        """How long after the fault each phase of its recovery came; None if it never did."""
        if not self.recovery:
            return {}
        return {
            "detected": self.recovery.detect_ms,
            "rewired": self.recovery.rewire_ms,
            "restored": self.recovery.outage_ms,
            "resumed": self.recovery.resume_ms,
        }

    def lasts_until(self, t: float) -> bool:
        """A recovery lasts until the job resumes, or else until the last phase that it reached."""
        phases = self.phases_ms()
        length_ms = phases["resumed"]
        if length_ms is None:
            length_ms = max(ms or 0 for ms in phases.values())
        return t <= self.fault.t + length_ms / 1e3 + _SAME_INSTANT_S


def incidents(run: SavedRun) -> list[FaultIncident]:
    """The run's faults in order of time. A recovery belongs to the fault of its name that is nearest in time."""
    found = [FaultIncident(fault) for fault in run.events(Injected)]
    unclaimed: dict[str, deque[FaultIncident]] = defaultdict(deque)
    for incident in found:
        unclaimed[incident.fault.fault].append(incident)
    for recovery in run.events(Recovered):
        alike = unclaimed[recovery.fault]
        while len(alike) > 1 and abs(alike[1].fault.t - recovery.t) < abs(alike[0].fault.t - recovery.t):
            alike.popleft()
        if alike:
            alike.popleft().recovery = recovery
    return found


def moments(run: SavedRun, faults: list[FaultIncident]) -> list[Moment]:
    stops = [Moment(0.0, "start", "the first step begins" if run.events(Started) else "the job never began")]
    marks = marks_of_faults(run.cluster, (incident.fault for incident in faults))
    for index, incident in enumerate(faults):
        fault = incident.fault
        stops.append(Moment(fault.t, "fault", short(fault.fault), index, next(marks)))
        for phase, ms in incident.phases_ms().items():
            if ms is not None:
                stops.append(Moment(fault.t + ms / 1e3, phase, _PHASE_TEXTS[phase], index))
    stops += [Moment(note.t, "note", f"{note.section}: {note.message}") for note in run.events(Noted)]
    stops += [Moment(warning.t, "warning", warning.message) for warning in run.events(Warned) if warning.t > 0]
    stops.sort(key=lambda moment: moment.t)
    stops = _with_groups(run, stops, faults)
    ending = _ENDINGS.get(run.result.status, "the run is over")
    end = Moment(max(run.log.end_s, stops[-1].t), "end", f"{ending} with {run.result.steps_done:,} steps done")
    return [*stops, end]


def _with_groups(run: SavedRun, stops: list[Moment], faults: list[FaultIncident]) -> list[Moment]:
    """Show each change of rings at the rewiring that made it, or else at a moment of its own.

    The log says when the job saw a ring go and come. A broken ring's circuits stay lit until the controller acts, and
    a new ring is there from its last circuit on, a little before the job has traced it.
    """
    fault_times = [incident.fault.t for incident in faults]
    rewirings = {stop.fault: stop for stop in stops if stop.kind == "rewired"}

    def rewiring_behind(t: float, struck: int) -> Moment | None:
        """The first rewiring for the latest of the ``struck`` faults, unless the next fault came before it."""
        if not struck:
            return None
        latest = range(bisect_left(fault_times, fault_times[struck - 1]), struck)
        causes = [rewirings[index] for index in latest if index in rewirings and faults[index].lasts_until(t)]
        cause = min(causes, key=lambda stop: stop.t, default=None)
        overtaken = cause is not None and struck < len(faults) and cause.t >= fault_times[struck]
        return None if overtaken else cause

    numbers = _GroupNumbers()
    added = []
    shown_at = next(stop for stop in stops if stop.kind == "start")
    for change in run.events(RingsChanged):
        struck = bisect_right(fault_times, change.t + _SAME_INSTANT_S)
        if struck or change.t > 0:  # the others are the rings that the job starts with
            cause = rewiring_behind(change.t, struck)
            if cause is not None and cause.t >= shown_at.t:
                shown_at = cause
            else:
                shown_at = Moment(max(change.t, shown_at.t), "groups", _describe(change))
                added.append(shown_at)
        broken = [list(map(run.cluster.hbd.node, names)) for names in change.broken]
        formed = [list(map(run.cluster.hbd.node, names)) for names in change.formed]
        shown_at.groups |= numbers.apply(broken, formed)
    return sorted(stops + added, key=lambda moment: moment.t)


def _describe(change: RingsChanged) -> str:
    parts = []
    for rings, verb in ((change.broken, "open"), (change.formed, "close")):
        if len(rings) == 1:
            first, last = rings[0][0], rings[0][-1]
            which = f"of {first}" if first == last else f"from {first} to {last}"
            parts.append(f"the ring {which} {verb}s")
        elif rings:
            parts.append(f"{len(rings):,} rings {verb}")
    return ", and ".join(parts)


class _GroupNumbers:
    """Circuits carry no names. A new ring takes the number, and so the colour, of the lost one most like it."""

    def __init__(self) -> None:
        self._running: dict[frozenset[int], int] = {}
        self._last_in: dict[int, int] = {}
        """By node, the number of the last ring that it was in."""
        self._waiting: set[int] = set()
        """The numbers of lost rings."""
        self._lowest_waiting: list[int] = []
        """The same as a heap, which may still hold numbers that were taken since."""

    def apply(self, broken: Iterable[list[int]], formed: Iterable[list[int]]) -> dict[int, list[int] | None]:
        changes: dict[int, list[int] | None] = {}
        for nodes in broken:
            if (number := self._running.pop(frozenset(nodes), None)) is not None:
                self._waiting.add(number)
                heappush(self._lowest_waiting, number)
                changes[number] = None
        # Those with the strongest claim choose first.
        for nodes in sorted(formed, key=lambda nodes: (-max(self._claims(nodes).values(), default=0), min(nodes))):
            number = self._take(nodes)
            self._running[frozenset(nodes)] = number
            self._last_in |= dict.fromkeys(nodes, number)
            changes[number] = nodes
        return changes

    def _claims(self, nodes: list[int]) -> Counter[int]:
        return Counter(self._last_in[node] for node in nodes if self._last_in.get(node) in self._waiting)

    def _take(self, nodes: list[int]) -> int:
        if not self._waiting:
            return len(self._running)
        claims = self._claims(nodes)
        number = max(claims, key=claims.__getitem__, default=-1)
        while number not in self._waiting:
            number = heappop(self._lowest_waiting)
        self._waiting.remove(number)
        return number
