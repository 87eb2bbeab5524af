"""One step's way through its graph of operations, while groups come and go."""

import math
from bisect import bisect_right
from collections.abc import Collection, Iterable
from itertools import accumulate
from operator import attrgetter
from statistics import median

from hbdlab.emulator.events import Steps
from hbdlab.emulator.job.account import Activity
from hbdlab.emulator.job.engine import Engine, Running, Timing
from hbdlab.emulator.job.groups import JobGroups
from hbdlab.emulator.job.state import StateFetch
from hbdlab.emulator.workloads.graph import Collective, Compute, Operation, Workload
from hbdlab.topologies.nodes import Group


class _Computing:
    """Compute ends with that of the slowest GPU, so it is only a wait on the engine's clock."""

    def __init__(self, compute: Compute, engine: Engine) -> None:
        self._left_s, self._engine = compute.seconds, engine
        self._done = False
        self._speed = 1.0
        self.seconds = compute.seconds
        """What it takes in all at its present speed, without its pauses."""
        self.ends = math.inf
        """Infinite unless it is under way."""

    def advance(self, speed: float) -> bool:
        if speed != self._speed and not self._done:
            self.pause()
            left_s = self._left_s * self._speed / speed
            self.seconds += left_s - self._left_s
            self._left_s, self._speed = left_s, speed
        if not self._done and self.ends == math.inf:
            self.ends = self._engine.now + self._left_s
        if self._engine.now >= self.ends:
            self._done, self.ends = True, math.inf
        return self._done

    def pause(self) -> None:
        if self.ends < math.inf:
            self._left_s, self.ends = max(0.0, self.ends - self._engine.now), math.inf


class _InEachGroup:
    """A TP collective. The groups that begin it together are one batch, which an engine may simulate as one."""

    def __init__(self, collective: Collective, engine: Engine, groups: JobGroups) -> None:
        self._collective, self._engine = collective, engine
        self._owing = groups.frozen()
        self.runs: dict[Running, frozenset[Group]] = {}
        self._unfinished: list[Running] = []
        """In a storm of faults a step has thousands of runs, and nearly all are done."""

    def advance(self) -> bool:
        if self._owing:
            run = self._engine.start(self._collective, self._owing)
            self.runs[run], self._owing = self._owing, frozenset()
            self._unfinished.append(run)
        self._unfinished = [run for run in self._unfinished if not run.done]
        return not self._unfinished

    def groups_at_work(self) -> int:
        """A group that is merely quicker than the rest of its batch is not counted as waiting."""
        return sum(len(self.runs[run]) for run in self._unfinished if not run.done)

    def groups_changed(self, broken: Collection[Group], formed: Collection[Group]) -> None:
        if not self._owing.isdisjoint(broken):
            self._owing = self._owing.difference(broken)
        if formed:
            self._owing = self._owing.union(formed)
        for run, batch in self.runs.items() if broken else ():
            if not batch.isdisjoint(broken):
                run.abort(broken)
                self.runs[run] = batch.difference(broken)

    def abort(self) -> None:
        for run, batch in self.runs.items():
            run.abort(batch)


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

    def __init__(self, workload: Workload, groups: JobGroups, engine: Engine, state: StateFetch) -> None:
        self._groups, self._engine, self._state = groups, engine, state
        self.began = engine.now
        self._prerequisites = workload.prerequisites()
        self._computing = {each: _Computing(each, engine) for each in workload.operations if isinstance(each, Compute)}
        self._tp = {each: _InEachGroup(each, engine, groups) for each in workload.collectives("tp")}
        self._dp = {each: _AcrossGroups(each, engine, groups) for each in workload.collectives("dp")}
        self.communicating = False
        """Whether the step has come to its first collective."""
        self._interrupted = False
        self._groups_at_work = len(groups)

    @property
    def compute_ends(self) -> float:
        """When the next compute that is under way will end; infinite if none is."""
        return min((each.ends for each in self._computing.values()), default=math.inf)

    def activity(self) -> Activity:
        groups = self._groups.responsive
        fetching = 0 if self._groups.hung else self._state.groups_fetching
        return Activity(groups, min(self._groups_at_work, groups - fetching), fetching, waits_for_a_group=True)

    def advance(self, *, held: bool) -> bool:
        """Start all that can start, and say whether the step is over. While ``held``, no TP collective ends."""
        ended: set[str] = set()
        if self._groups.can_compute and self._state.advance():
            for operation, prerequisites in self._prerequisites.items():
                if prerequisites <= ended and self._advance(operation, held):
                    ended.add(operation.name)
        else:  # nothing starts while a group hangs, or is fetching its state
            self._interrupted = True
            for computing in self._computing.values():
                computing.pause()
        self._groups_at_work = self._count_groups_at_work()
        return len(ended) == len(self._prerequisites)

    def _count_groups_at_work(self) -> int:
        if self.compute_ends < math.inf or any(not run.done for each in self._dp.values() for run in each.runs):
            return len(self._groups)
        return max((each.groups_at_work() for each in self._tp.values()), default=0)

    def _advance(self, operation: Operation, held: bool) -> bool:
        if isinstance(operation, Compute):
            return self._computing[operation].advance(self._groups.compute_speed)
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

    def abort(self) -> None:
        for across in self._dp.values():
            across.groups_changed((), ())
        for in_each in self._tp.values():
            in_each.abort()

    def _longest_chain_s(self) -> float:
        """What the step would have taken with only the operations that it kept."""
        ends: dict[str, float] = {}
        for operation, prerequisites in self._prerequisites.items():
            if isinstance(operation, Compute):
                seconds = self._computing[operation].seconds
            else:
                runs = (self._tp if operation.role == "tp" else self._dp)[operation].runs
                seconds = max(timing.seconds for timing in _timings(runs))
            ends[operation.name] = max((ends[name] for name in prerequisites), default=0.0) + seconds
        return max(ends.values())

    def event(self, number: int, began: float) -> Steps:
        """Once the step is over. Of several collectives in one role, the times add up."""
        tp = [_timings(each.runs) for each in self._tp.values()]
        dp = [_timings(each.runs) for each in self._dp.values()]
        runs = [run for each in self._tp.values() for run in each.runs]
        runs += [run for each in self._dp.values() for run in each.runs]
        interrupted = self._interrupted or any(run.retried for run in runs)
        now = self._engine.now
        return Steps(
            t=now,
            began=began,
            step=number,
            count=1,
            groups=len(self._groups),
            tp_s=sum(map(_median_s, tp)),
            dp_s=sum(map(_median_s, dp), 0.0),
            tp_wrong=sum(timing.wrong for timings in tp for timing in timings),
            dp_wrong=self._state.wrong + sum(timing.wrong for timings in dp for timing in timings),
            interrupted=interrupted,
            tp_wire_s=_wire_s(tp),
            tp_worst=max(
                (each.seconds / each.wire_s for timings in tp for each in timings if each.wire_s), default=None
            ),
            dp_wire_s=_wire_s(dp),
            redone_s=max(0.0, now - self.began - self._longest_chain_s()) if interrupted else 0.0,
        )


def _timings(runs: Iterable[Running]) -> list[Timing]:
    return [timing for run in runs for timing in run.timings()]


def _median_s(timings: list[Timing]) -> float:
    """The time in the median group."""
    if len(timings) == 1:
        return timings[0].seconds
    timings = sorted(timings, key=attrgetter("seconds"))
    up_to = list(accumulate(timing.alike for timing in timings))
    middle = {(up_to[-1] - 1) // 2, up_to[-1] // 2}
    return median(timings[bisect_right(up_to, rank)].seconds for rank in middle)


def _wire_s(collectives: list[list[Timing]]) -> float | None:
    """None unless the engine could tell for some group of every collective."""
    known = [[timing.wire_s for timing in timings if timing.wire_s is not None] for timings in collectives]
    return sum(map(median, known)) if known and all(known) else None
