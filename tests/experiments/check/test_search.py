from itertools import combinations
from random import Random

import pytest

from hbdlab.experiments.check.findings import replay_scenario
from hbdlab.experiments.check.options import Options
from hbdlab.experiments.check.plans import make_plans
from hbdlab.experiments.check.script import ActiveFaults, burst, steps_of
from hbdlab.experiments.check.search import full_stages
from hbdlab.experiments.check.shrink import shrink
from hbdlab.experiments.scenario import load_scenario
from hbdlab.topologies.faults import Fault
from hbdlab.topologies.hbd.khop import KHopRing
from hbdlab.topologies.health import Health


def steps(plans):
    return [step for plan in plans for stage in plan.stages for step in stage.steps]


def healths(steps):
    health = Health()
    for step in steps:
        for event in step:
            health = health.after(event.fault)
        yield health


def test_the_default_search_has_a_thousand_events_of_every_kind_and_follows_its_seed():
    played = steps(make_plans(None, Options()))
    events = [event for step in played for event in step]
    kinds = {"fail", "repair", "cut", "mend", "lag", "duplicate", "disconnect", "reconnect", "restart"}
    assert len(events) >= 1000
    assert {event.fault.kind for event in events} == kinds
    assert any(event.mid_rewire for event in events)
    assert played == steps(make_plans(None, Options())) != steps(make_plans(None, Options(seed=1)))


def test_the_basic_level_never_has_more_than_one_dead_node():
    states = list(healths(steps(make_plans(None, Options(level="basic")))))
    assert all(state == Health(dead=state.dead) and len(state.dead) <= 1 for state in states)
    assert sum(len(state.dead) for state in states) == 8 + 9 + 13 + 16


@pytest.mark.parametrize(("nodes", "k"), [(1, 2), (2, 1), (4, 2), (7, 3), (9, 4), (100, 3)])
def test_every_stage_ends_with_whole_hardware_and_can_be_saved_as_a_scenario(nodes, k):
    scenario = load_scenario({"cluster": {"nodes": nodes, "k": k}, "job": {"tp": 4}})
    for stage in make_plans(scenario, Options(events=200))[0].stages:
        assert ActiveFaults().after_steps(stage.steps) == ActiveFaults()
        saved = load_scenario(replay_scenario(scenario, stage.steps)).all_faults()
        assert list(map(str, saved)) == [str(event.fault) for step in stage.steps for event in step]


def test_the_exhaustive_search_rests_at_every_set_of_three_that_can_be_told_apart():
    ring = KHopRing.standard(6)
    stages = full_stages(ring, Random(0), 0, exhaustive=True)
    reached = {(health.dead, health.cut) for stage in stages for health in healths(stage.steps)}
    for count in (1, 2, 3):
        for parts in combinations([*range(6), *ring.fibres()], count):
            dead = frozenset(part for part in parts if isinstance(part, int))
            assert (dead, frozenset(ends for ends in set(parts) - dead if dead.isdisjoint(ends))) in reached


def test_a_scenarios_faults_make_one_step_when_they_come_together():
    faults = [Fault(1, "fail", (1, 2)), Fault(1.004, "repair", (1,)), Fault(2, "repair", (2,))]
    assert [list(map(str, step)) for step in steps_of(faults, 0.02)] == [
        ["fail n1", "fail n2", "4 ms later, repair n1"],
        ["repair n2"],
    ]


def fails_once(condition):
    def attempt(steps):
        states = list(healths(steps))
        return next((steps[:count] for count in range(len(steps) + 1) if condition(states[:count])), None)

    return attempt


@pytest.mark.parametrize(
    ("condition", "fewest"),
    [
        (lambda states: states and {2, 3} <= states[-1].dead, 2),
        # A bug with a long memory: n0 was dead once, is not now, and n5 is cut off from its controller.
        (lambda states: any(0 in s.dead for s in states) and 0 not in states[-1].dead and states[-1].disconnected, 3),
    ],
)
def test_shrinking_leaves_only_the_events_that_the_failure_needs(condition, fewest):
    attempt = fails_once(condition)
    failing = attempt(steps(make_plans(None, Options())[:1]))
    shrunk, finished = shrink(failing, attempt, lambda: False)
    assert len(failing) > 40
    assert (finished, [len(step) for step in shrunk], attempt(shrunk)) == (True, [1] * fewest, shrunk)


def test_shrinking_that_runs_out_of_time_says_so():
    failing = [burst(Fault(0, "fail", (node,))) for node in range(3)]
    assert shrink(failing, lambda steps: steps, lambda: True) == (failing, False)
