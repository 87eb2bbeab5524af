"""One step's way through its graph of operations, while groups come and go."""

import math
from collections.abc import Collection
from statistics import median

from hbdlab.emulator.events import Steps
from hbdlab.emulator.job.engine import Engine, Running, Timing
from hbdlab.emulator.workloads.graph import Collective, Compute, Operation, Workload
from hbdlab.topologies.nodes import Group


class _Computing:
    """Compute takes the same time on every GPU, so it is only a wait on the engine's clock."""

    def __init__(self, compute: Compute, engine: Engine) -> None:
        self._seconds, self._engine = compute.seconds, engine
        self._begun = False
        self.ends = math.inf
        """Infinite before it begins, and once it has been seen to end."""

    def advance(self) -> bool:
        if not self._begun:
            self._begun = True
            self.ends = self._engine.now + self._seconds
        if self._engine.now >= self.ends:
            self.ends = math.inf
        return self.ends == math.inf


class _InEachGroup:
    """A TP collective. The groups that begin it together are one batch, which an engine may simulate as one."""

    def __init__(self, collective: Collective, engine: Engine, groups: Collection[Group]) -> None:
        self._collective, self._engine = collective, engine
        self._owing = set(groups)
        self.runs: list[Running] = []

    def advance(self) -> bool:
        if self._owing:
            self.runs.append(self._engine.start(self._collective, self._owing))
            self._owing = set()
        return all(run.done for run in self.runs)

    def groups_changed(self, broken: Collection[Group], formed: Collection[Group]) -> None:
        self._owing.difference_update(broken)
        self._owing.update(formed)
        for run in self.runs:
            run.abort(broken)


class _AcrossGroups:
    """A DP collective."""

    def __init__(self, collective: Collective, engine: Engine, groups: Collection[Group]) -> None:
        self._collective, self._engine, self._groups = collective, engine, groups
        self.runs: list[Running] = []

    def advance(self) -> bool:
        if not self.runs:
            self.runs.append(self._engine.start(self._collective, self._groups))
        return self.runs[0].done

    def groups_changed(self, broken: Collection[Group], formed: Collection[Group]) -> None:
        if self.runs:
            self.runs.pop().abort([*broken, *self._groups])


class StepProgress:
    """``groups`` is the job's own collection, which changes under the step."""

    def __init__(self, workload: Workload, groups: Collection[Group], engine: Engine) -> None:
        self._groups, self._engine = groups, engine
        self._prerequisites = workload.prerequisites()
        self._computing = {each: _Computing(each, engine) for each in workload.operations if isinstance(each, Compute)}
        self._tp = {each: _InEachGroup(each, engine, groups) for each in workload.collectives("tp")}
        self._dp = {each: _AcrossGroups(each, engine, groups) for each in workload.collectives("dp")}
        self.communicating = False
        """Whether the step has come to its first collective."""
        self._interrupted = False

    @property
    def compute_ends(self) -> float:
        """When the next compute that is under way will end; infinite if none is."""
        return min((each.ends for each in self._computing.values()), default=math.inf)

    def advance(self, *, held: bool) -> bool:
        """Start all that can start, and say whether the step is over. While ``held``, no TP collective ends."""
        ended: set[str] = set()
        for operation, prerequisites in self._prerequisites.items():
            if prerequisites <= ended and self._advance(operation, held):
                ended.add(operation.name)
        return len(ended) == len(self._prerequisites)

    def _advance(self, operation: Operation, held: bool) -> bool:
        if isinstance(operation, Compute):
            return self._computing[operation].advance()
        self.communicating = True
        if operation.role == "dp":
            return self._dp[operation].advance()
        self._interrupted |= held
        return self._tp[operation].advance() and not held

    def groups_changed(self, broken: Collection[Group], formed: Collection[Group]) -> None:
        self._interrupted |= self.communicating
        for across in self._dp.values():
            across.groups_changed(broken, formed)
        for in_each in self._tp.values():
            in_each.groups_changed(broken, formed)

    def event(self, number: int, began: float) -> Steps:
        """Once the step is over. Of several collectives in one role, the times add up."""
        tp = [_timings(each.runs) for each in self._tp.values()]
        dp = [_timings(each.runs) for each in self._dp.values()]
        runs = [run for each in self._tp.values() for run in each.runs]
        runs += [run for each in self._dp.values() for run in each.runs]
        return Steps(
            t=self._engine.now,
            began=began,
            step=number,
            count=1,
            groups=len(self._groups),
            tp_s=sum(map(_median_s, tp)),
            dp_s=sum(map(_median_s, dp), 0.0),
            tp_wrong=sum(timing.wrong for timings in tp for timing in timings),
            dp_wrong=sum(timing.wrong for timings in dp for timing in timings),
            interrupted=self._interrupted or any(run.retried for run in runs),
            tp_wire_s=_wire_s(tp),
            tp_worst=max(
                (each.seconds / each.wire_s for timings in tp for each in timings if each.wire_s), default=None
            ),
            dp_wire_s=_wire_s(dp),
        )


def _timings(runs: list[Running]) -> list[Timing]:
    return [timing for run in runs for timing in run.timings()]


def _median_s(timings: list[Timing]) -> float:
    """The time in the median group."""
    if len(timings) == 1:
        return timings[0].seconds
    every_group: list[float] = []
    for timing in timings:
        every_group += [timing.seconds] * timing.alike
    return median(every_group)


def _wire_s(collectives: list[list[Timing]]) -> float | None:
    """None unless the engine could tell for some group of every collective."""
    known = [[timing.wire_s for timing in timings if timing.wire_s is not None] for timings in collectives]
    return sum(map(median, known)) if known and all(known) else None
