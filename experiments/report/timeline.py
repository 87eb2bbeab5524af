"""The moments that the slider stops at. Each holds only what changed, so that a long or large run stays small."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from heapq import heappop, heappush
from typing import Any

from hbdlab.emulator.events import Record
from hbdlab.experiments.report.figures import short
from hbdlab.experiments.report.marks import Marks, marks_of_faults
from hbdlab.experiments.report.saved import SavedRun

PHASES = {
    "detect_ms": ("detected", "the controller is told"),
    "rewire_ms": ("rewired", "the last circuit is set"),
    "outage_ms": ("restored", "every new circuit carries traffic"),
    "resume_ms": ("resumed", "the job runs again"),
}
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


def incidents(run: SavedRun) -> list[Record]:
    """The run's ``fault`` events, each with its ``recovery`` event, or None if it hit no group."""
    faults: list[Record] = [injection | {"recovery": None} for injection in run.events("fault")]
    by_name: dict[str, deque[Record]] = defaultdict(deque)
    for fault in faults:
        by_name[fault["fault"]].append(fault)
    for recovery in run.events("recovery"):
        alike = by_name[recovery["fault"]]
        while len(alike) > 1 and abs(alike[1]["t"] - recovery["t"]) < abs(alike[0]["t"] - recovery["t"]):
            alike.popleft()
        if alike:
            alike.popleft()["recovery"] = recovery
    return faults


def moments(run: SavedRun, faults: list[Record]) -> list[Moment]:
    stops = [Moment(0.0, "start", "the first step begins" if run.events("started") else "the job never began")]
    for index, (fault, marks) in enumerate(zip(faults, marks_of_faults(run.cluster, faults), strict=True)):
        stops.append(Moment(fault["t"], "fault", short(fault["fault"]), index, marks))
        for key, (kind, text) in PHASES.items():
            if (ms := (fault["recovery"] or {}).get(key)) is not None:
                stops.append(Moment(fault["t"] + ms / 1e3, kind, text, index))
    stops += [Moment(note["t"], "note", f"{note['section']}: {note['message']}") for note in run.events("note")]
    stops += [
        Moment(warning["t"], "warning", warning["message"]) for warning in run.events("warning") if warning["t"] > 0
    ]
    stops.sort(key=lambda moment: moment.t)
    stops = _with_groups(run, stops, faults)
    ending = {"interrupted": "the run is interrupted", "failed": "the run fails"}.get(run.result.get("status", ""))
    text = f"{ending or 'the run is over'} with {run.result.get('steps_done', 0):,} steps done"
    return [*stops, Moment(max(run.end_s, stops[-1].t), "end", text)]


def _with_groups(run: SavedRun, stops: list[Moment], faults: list[Record]) -> list[Moment]:
    """Show each change of rings at the rewiring that made it, or else at a moment of its own.

    The log says when the job saw a ring go and come. A broken ring's circuits stay lit until the controller acts, and
    a new ring is there from its last circuit on, a little before the job has traced it.
    """
    fault_times = [fault["t"] for fault in faults]
    rewirings = {stop.fault: stop for stop in stops if stop.kind == "rewired"}
    numbers, own = _GroupNumbers(), []
    shown_at = next(stop for stop in stops if stop.kind == "start")
    for change in run.events("rings"):
        t, after = change["t"], bisect_right(fault_times, change["t"] + _SAME_INSTANT_S)
        if after or t > 0:
            together = range(bisect_left(fault_times, fault_times[after - 1]), after) if after else ()
            causes = [rewirings[index] for index in together if index in rewirings and _during(faults[index], t)]
            cause = min(causes, key=lambda stop: stop.t, default=None)
            overtaken = cause is not None and after < len(faults) and cause.t >= fault_times[after]
            if cause is not None and not overtaken and cause.t >= shown_at.t:
                shown_at = cause
            else:
                shown_at = Moment(max(t, shown_at.t), "groups", _describe(change))
                own.append(shown_at)
        lines = ([list(map(run.cluster.ring.node, names)) for names in change[key]] for key in ("broken", "formed"))
        shown_at.groups |= numbers.apply(*lines)
    return sorted(stops + own, key=lambda moment: moment.t)


def _during(fault: Record, t: float) -> bool:
    recovery = fault["recovery"]
    if recovery["resume_ms"] is None:
        return bool(t <= fault["t"] + max(recovery[key] or 0 for key in PHASES) / 1e3 + _SAME_INSTANT_S)
    return bool(t <= fault["t"] + recovery["resume_ms"] / 1e3 + _SAME_INSTANT_S)


def _describe(change: Record) -> str:
    parts = []
    for key, one, many in (("broken", "opens", "open"), ("formed", "closes", "close")):
        if len(change[key]) == 1:
            first, last = change[key][0][0], change[key][0][-1]
            parts.append(f"the ring {f'of {first}' if first == last else f'from {first} to {last}'} {one}")
        elif change[key]:
            parts.append(f"{len(change[key]):,} rings {many}")
    return ", and ".join(parts)


class _GroupNumbers:
    """Circuits carry no names. A new ring takes the number, and so the colour, of the lost one most like it."""

    def __init__(self) -> None:
        self._running: dict[frozenset[int], int] = {}
        self._last_in: dict[int, int] = {}
        self._waiting: set[int] = set()
        self._lowest_waiting: list[int] = []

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
