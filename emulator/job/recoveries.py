"""What came of each fault that broke a group: when the job had its groups back, by what means, and at what cost.

The verdict follows from the job's groups alone, so it is the same on every engine and fabric. A fabric only adds the
moments at which its control plane heard and acted.

A recovery is open until the job has as many groups as before its fault. A later fault finds fewer groups than that, so
its recovery ends first: the open ones are a stack, and each answers for the groups that it took. A hung group counts
as gone from the moment of its hang, however much later the control plane hears of it.
"""

import math
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import combinations
from typing import NamedTuple

from hbdlab.emulator.events import Emit, Recovered
from hbdlab.topologies.damage import Damage
from hbdlab.topologies.faults import Fault
from hbdlab.topologies.nodes import Fibre, Group


class _Switching(NamedTuple):
    """One answer of the control plane."""

    first_flow_mod: float
    last_circuit: float


@dataclass(eq=False)
class _Recovery:
    fault: Fault
    at: float
    number: int
    """How many faults had struck, with this one. Unlike their times, it orders the faults of one instant."""
    groups_before: int
    touched: set[Group] = field(default_factory=set)
    detected: float | None = None
    switching: _Switching | None = None
    groups_back: float | None = None
    ended_by: str | None = None
    resumed: float | None = None
    lost_s: float = 0.0
    missing: int = 0
    """The groups that the job lacks because of it."""
    missing_since: float = 0.0


class Recoveries:
    def __init__(self, wanted_groups: int, emit: Emit) -> None:
        self._wanted, self._emit = wanted_groups, emit
        self._groups = 0
        self._faults = 0
        self._last_fault_at = 0.0
        self._striking: _Recovery | None = None
        self._open: list[_Recovery] = []
        self._ended: list[_Recovery] = []
        """Their cost is known when the next step ends."""
        self._silent: list[_Recovery] = []
        """Hangs that no switch can see yet. What the control plane does meanwhile is not about them."""
        self._undetected: list[_Recovery] = []
        self._being_answered: list[_Recovery] = []
        self._disturbing: list[_Recovery] = []
        """Those that have changed the job's groups since its last finished step."""
        self._switching: _Switching | None = None
        """Since the last fault."""
        self._formed_since_the_fault: set[Group] = set()
        self._without_work: set[Group] = set()
        self._came_back: dict[int | Fibre, int] = {}
        """For each node and fibre, the number of the last fault before its repair."""
        self._latest_repair_in_use = 0
        self._job_ends: float | None = None
        """None where no job runs, as in the shell."""

    @property
    def under_way(self) -> bool:
        return bool(self._open)

    # What the fabric reports.

    @contextmanager
    def striking(self, fault: Fault, at: float) -> Iterator[None]:
        self._faults += 1
        self._last_fault_at = at
        if self._switching:
            self._being_answered, self._switching = [], None
        self._formed_since_the_fault.clear()
        self._striking = _Recovery(fault, at, self._faults, self._groups)
        yield
        self._striking = None

    def hardware_came_back(self, before: Damage, after: Damage) -> None:
        parts: list[int | Fibre] = [*(before.nodes - after.nodes), *(before.fibres - after.fibres)]
        self._came_back.update(dict.fromkeys(parts, self._faults))

    def ports_went_down(self, nodes: frozenset[int]) -> None:
        """A hang shows once its node is drained or dead."""
        for recovery in [each for each in self._silent if not nodes.isdisjoint(each.fault.nodes)]:
            self._silent.remove(recovery)
            self._await_an_answer(recovery)

    def told(self, at: float, of_faults_until: float | None = None) -> None:
        """Whoever regroups has heard of the faults so far, or of those until some earlier time."""
        for recovery in self._undetected:
            if recovery.at <= (at if of_faults_until is None else of_faults_until):
                recovery.detected = at
        self._undetected = [recovery for recovery in self._undetected if recovery.detected is None]

    def switched(self, received: float, at: float) -> None:
        """An order to switch was ``received``, and its circuits were set ``at`` this time."""
        so_far = self._switching
        if not so_far or so_far.first_flow_mod < self._last_fault_at:  # that one answered an earlier fault
            so_far = _Switching(received, at)
        self._switching = _Switching(min(received, so_far.first_flow_mod), max(at, so_far.last_circuit))
        for recovery in self._being_answered:
            if at >= recovery.at:
                recovery.switching = self._switching

    def resumed(self, groups: Collection[Group], at: float) -> None:
        """The job has put these groups to work."""
        if not self._without_work:
            return
        self._without_work.difference_update(groups)
        for recovery in self._ended:
            if not self._without_work and recovery.resumed is None:
                recovery.resumed = at

    def groups_changed(self, at: float, broken: Collection[Group], formed: Collection[Group], count: int) -> None:
        self._groups = count
        if broken and self._striking:
            self._begin(self._striking, broken)
        elif broken:
            self._note_moves(at, broken)
        self._without_work.difference_update(broken)
        self._without_work.update(formed)
        if not self._open:
            return
        self._note_formed(formed)
        if self._open[-1] not in self._disturbing:
            self._disturbing.append(self._open[-1])
        while self._open and count >= self._open[-1].groups_before:
            self._end(self._open.pop(), at)
        if self._open:
            self._set_missing(self._open[-1], self._open[-1].groups_before - count, at)

    # What the queue of several jobs reports.

    def demand_changed(self) -> None:
        """Groups that go from now on do so for that reason, and reopen no outage that has ended."""
        self._faults += 1

    def resized(self, at: float, wanted_groups: int, growth: Fraction) -> None:
        """Its groups are now ``growth`` times as large. An open outage lasts until the job has its GPUs back."""
        self.step_ended()
        for recovery in self._open:
            self._set_missing(recovery, 0, at)
            if growth != 1:
                recovery.groups_before = min(math.ceil(recovery.groups_before / growth), wanted_groups)
        self._report([recovery for recovery in self._open if recovery.groups_before > wanted_groups])
        self._open = [recovery for recovery in self._open if recovery.groups_before <= wanted_groups]
        self._wanted, groups_after = wanted_groups, self._groups
        for recovery in reversed(self._open):
            self._set_missing(recovery, recovery.groups_before - groups_after, at)
            groups_after = recovery.groups_before

    # What the job runner reports.

    def charge(self, lost_s: float) -> None:
        """The job lost this time to the faults since its last finished step. They share it equally."""
        for recovery in self._disturbing:
            recovery.lost_s += lost_s / len(self._disturbing)

    def charge_the_open(self, lost_s: float) -> None:
        """The job lost this time because some groups are still missing. Their faults share it equally."""
        for recovery in self._open if lost_s else ():
            recovery.lost_s += lost_s / len(self._open)

    def step_ended(self) -> None:
        self._disturbing.clear()
        self._report(self._ended)

    def job_runs_until(self, at: float) -> None:
        """From then on a missing group costs nothing."""
        self._job_ends = at

    def flush(self, now: float) -> None:
        """Report all the rest. For those that are open, the groups never came back."""
        for recovery in self._open:
            self._set_missing(recovery, 0, now)
        self._report(self._ended)
        self._report(self._open)

    def _begin(self, recovery: _Recovery, broken: Collection[Group]) -> None:
        if not recovery.touched:
            self._open.append(recovery)
            if recovery.fault.kind == "hang":
                self._silent.append(recovery)
            else:
                self._await_an_answer(recovery)
        recovery.touched.update(broken)

    def _await_an_answer(self, recovery: _Recovery) -> None:
        self._undetected.append(recovery)
        self._being_answered.append(recovery)

    def _note_moves(self, at: float, moved: Collection[Group]) -> None:
        """The control plane has taken down groups that no fault hit."""
        # If it undoes its own first answer, the groups were not back for good.
        while self._ended and self._ended[-1].number == self._faults and self._groups < self._ended[-1].groups_before:
            reopened = self._ended.pop()
            reopened.groups_back = reopened.ended_by = reopened.resumed = None
            self._open.append(reopened)
        for recovery in {*self._being_answered, *self._open[-1:]}:
            recovery.touched.update(set(moved) - self._formed_since_the_fault)

    def _note_formed(self, formed: Collection[Group]) -> None:
        self._formed_since_the_fault.update(formed)
        for group in formed if self._came_back else ():
            parts: list[int | Fibre] = [*group, *combinations(sorted(group), 2)]
            repairs = [self._came_back.get(part, 0) for part in parts]
            self._latest_repair_in_use = max(self._latest_repair_in_use, *repairs)

    def _end(self, recovery: _Recovery, at: float) -> None:
        self._set_missing(recovery, 0, at)
        if recovery in self._silent:
            self._silent.remove(recovery)
        recovery.groups_back = at
        recovery.ended_by = "repair" if self._latest_repair_in_use >= recovery.number else "rewiring"
        recovery.switching = self._switching or recovery.switching
        self._ended.append(recovery)

    def _set_missing(self, recovery: _Recovery, groups: int, at: float) -> None:
        at = min(at, self._job_ends or 0.0)
        recovery.lost_s += recovery.missing * (at - recovery.missing_since) / self._wanted
        recovery.missing, recovery.missing_since = groups, at

    def _report(self, recoveries: list[_Recovery]) -> None:
        while recoveries:
            recovery = recoveries.pop(0)
            first_flow_mod, last_circuit = recovery.switching or (None, None)
            self._emit(
                Recovered(
                    recovery.at,
                    str(recovery.fault),
                    detect_ms=_ms(recovery.at, recovery.detected),
                    rewire_ms=_ms(recovery.at, last_circuit),
                    outage_ms=_ms(recovery.at, recovery.groups_back),
                    resume_ms=_ms(recovery.at, recovery.resumed),
                    groups_touched=len(recovery.touched),
                    switching_ms=_ms(first_flow_mod, last_circuit),
                    ended_by=recovery.ended_by,
                    lost_s=None if self._job_ends is None else recovery.lost_s,
                )
            )


def _ms(start: float | None, end: float | None) -> float | None:
    return None if start is None or end is None else round((end - start) * 1e3, 6)
