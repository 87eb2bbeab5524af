"""The job runner on an engine that is only a script: TP takes 2 s in a group, and DP takes 1 s."""

import asyncio
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hbdlab.core.errors import ExperimentError
from hbdlab.emulator.events import Steps
from hbdlab.emulator.job.engine import StepError, Timing
from hbdlab.emulator.job.groups import JobGroups
from hbdlab.emulator.job.runner import JobRunner, StepHooks
from hbdlab.emulator.job.spec import Job
from hbdlab.emulator.workloads.graph import Collective, Compute, Workload
from hbdlab.emulator.workloads.tp_dp import tp_dp_step
from hbdlab.topologies.cluster import Demand

A, B, C = (0,), (1,), (2,)
SECONDS = {"tp": 2, "dp": 1}


class Scripted:
    retried = False

    def __init__(self, engine, collective, groups):
        self.engine, self.name, self.groups = engine, collective.name, set(groups)
        self.began, self.ends = engine.now, engine.now + SECONDS[collective.role]

    @property
    def done(self):
        return not self.groups or self.engine.now >= self.ends

    def abort(self, groups):
        if self.groups & set(groups) and not self.done:
            self.engine.log.append((self.engine.now, "abort", self.name, sorted(self.groups & set(groups))))
        self.groups -= set(groups)

    def timings(self):
        return [Timing(self.ends - self.began, wrong=self.engine.wrong) for _ in self.groups]


class Script:
    """An engine whose groups change at given times: {time: (broken, formed)}."""

    def __init__(self, groups, changes, skips):
        self.now, self.log, self.runs, self.wrong = 0.0, [], [], 0
        self.groups, self.changes, self.skips = groups, sorted(changes.items()), skips

    def start(self, collective, groups):
        self.log.append((self.now, "start", collective.name, sorted(groups)))
        self.runs.append(Scripted(self, collective, groups))
        return self.runs[-1]

    async def wait(self, until=math.inf):
        until = min([until, *(run.ends for run in self.runs if not run.done)])
        if self.changes and self.changes[0][0] < until:
            self.now, change = self.changes.pop(0)
            self.groups.change(self.now, *change)
        elif until < math.inf:
            self.now = until
        else:
            return False
        return True

    def mark(self):
        self.marked = self.now

    def undisturbed_s(self):
        return math.inf if self.skips else 0

    def repeat(self, copies, seconds):
        self.now += seconds


def run(changes=None, *, workload=None, steps=1, patience_s=0.0, compute_s=0.0, hooks=(), skips=False, wrong=0):
    job = Job(Demand(4, 2, 2), workload or tp_dp_step(compute_s, "all-reduce", 4, 4), steps, patience_s)
    groups, events = JobGroups(job, None, lambda event: None), []
    groups.change(0, [], [A, B])
    engine = Script(groups, changes or {}, skips)
    engine.wrong = wrong
    asyncio.run(JobRunner(job, groups, engine, events.append, hooks).run())
    return [event for event in events if isinstance(event, Steps)], engine.log


def test_a_step_is_compute_then_tp_in_every_group_then_dp():
    events, log = run(steps=2, compute_s=0.5)
    assert log[:2] == [(0.5, "start", "tp", [A, B]), (2.5, "start", "dp", [A, B])]
    assert [(each.step, each.began, each.t, each.tp_s, each.dp_s, each.interrupted) for each in events] == [
        (1, 0, 3.5, 2, 1, False),
        (2, 3.5, 7, 2, 1, False),
    ]


def test_a_group_that_replaces_another_runs_tp_again_and_the_healthy_one_does_not():
    [step], log = run({1: ([A], []), 1.5: ([], [C])}, patience_s=5)
    assert log[1:] == [(1, "abort", "tp", [A]), (1.5, "start", "tp", [C]), (3.5, "start", "dp", [B, C])]
    assert (step.t, step.groups, step.interrupted) == (4.5, 2, True)


def test_any_change_during_dp_starts_dp_again_once_every_group_has_done_tp():
    [step], log = run({2.5: ([], [C])})
    assert log[2:] == [(2.5, "abort", "dp", [A, B]), (2.5, "start", "tp", [C]), (4.5, "start", "dp", [A, B, C])]
    assert (step.t, step.dp_s) == (5.5, 1)


def test_a_change_during_compute_costs_nothing():
    [step], log = run({0.2: ([A], []), 0.4: ([], [C])}, compute_s=1, patience_s=5)
    assert log[0] == (1, "start", "tp", [B, C])
    assert (step.t, step.interrupted) == (4, False)


@pytest.mark.parametrize(("patience_s", "dp_begins"), [(0, 2), (0.5, 2), (3, 4)])
def test_a_step_waits_for_a_broken_group_as_long_as_its_patience_and_only_once(patience_s, dp_begins):
    (first, second), log = run({1: ([A], [])}, patience_s=patience_s, steps=2)
    assert (dp_begins, "start", "dp", [B]) in log
    assert (first.groups, second.t - second.began, second.interrupted) == (1, 3, False)


def test_a_second_break_starts_the_wait_afresh_for_both_groups():
    [step], _ = run({1: ([A], []), 2: ([B], []), 2.5: ([], [C])}, patience_s=4)
    assert (step.t, step.groups) == (2 + 4 + 1, 1)


def test_with_no_group_the_job_waits_for_a_repair_however_short_its_patience():
    [step], _ = run({1: ([A, B], []), 100: ([], [A])})
    assert step.t == 103


def test_with_no_group_and_no_repair_to_come_the_job_fails():
    with pytest.raises(ExperimentError, match="stopped after 1 of 3 steps: no TP group exists"):
        run({4: ([A, B], [])}, steps=3)


def test_operations_that_do_not_wait_for_one_another_run_at_once_but_those_of_one_role_in_turn():
    workload = Workload(
        (
            Collective("first", "tp", "all-gather", 4),
            Collective("second", "tp", "reduce-scatter", 4),
            Collective("gradients", "dp", "all-reduce", 4),
            Compute("update", 0.25, after=("second", "gradients")),
        )
    )
    [step], log = run(workload=workload)
    assert [(at, name) for at, _, name, _ in log] == [(0, "first"), (0, "gradients"), (2, "second")]
    assert (step.t, step.tp_s, step.dp_s) == (4.25, 4, 1)


def test_wrong_elements_of_every_group_are_counted():
    [step], _ = run(wrong=3)
    assert (step.tp_wrong, step.dp_wrong) == (6, 6)


def test_only_an_undisturbed_step_stands_for_the_next_ones():
    events, _ = run({1: ([A], [C])}, steps=100, skips=True)
    assert [(each.step, each.count, each.t) for each in events] == [(1, 1, 4), (2, 99, 4 + 99 * 3)]


class Feeder(StepHooks):
    needs_every_step = True

    def __init__(self, batches):
        self.batches = batches

    async def before_step(self, engine):
        if not self.batches:
            raise StepError("has no data")
        await engine.wait(engine.now + 10)

    def after_step(self, steps):
        self.batches -= steps.count


def test_a_hook_holds_each_step_back_and_none_is_skipped():
    events, _ = run(steps=2, hooks=[Feeder(2)], skips=True)
    assert [(each.began, each.t) for each in events] == [(0, 13), (13, 26)]


def test_a_hooks_error_names_the_step():
    with pytest.raises(ExperimentError, match=r"^step 3 has no data$"):
        run(steps=5, hooks=[Feeder(2)])


@given(st.dictionaries(st.integers(1, 80).map(lambda n: n / 4), st.sampled_from([A, B, C])), st.integers(0, 3))
def test_however_groups_come_and_go_dp_runs_only_on_groups_that_have_done_tp_since_they_formed(flips, patience_s):
    changes, groups, formed_at = {}, {A, B}, [(0, A), (0, B)]
    for at, group in sorted((flips | {50: (9,)}).items()):
        changes[at] = ([group], []) if group in groups else ([], [group])
        formed_at += [] if group in groups else [(at, group)]
        groups ^= {group}
    events, log = run(changes, steps=5, patience_s=patience_s)
    for step in events:
        starts = [
            (at, name, members) for at, what, name, members in log if what == "start" and step.began <= at < step.t
        ]
        dp_at, name, members = starts[-1]
        assert (name, len(members), dp_at + 1) == ("dp", step.groups, step.t)
        for group in members:
            formed = max(at for at, each in formed_at if each == group and at < dp_at)
            assert any(name == "tp" and group in on and formed <= at <= dp_at - 2 for at, name, on in starts)
