import pytest

import hbdlab
from hbdlab.emulator.events import Steps
from hbdlab.experiments.result.summary import doubts, median_of


def step(tp_s, dp_s=0.0, count=1, **wire):
    return Steps(count * (tp_s + dp_s), 0, 1, count, 1, tp_s, dp_s, **wire).record()


def test_the_median_counts_each_step_that_an_event_stands_for():
    assert median_of([step(1, count=5), step(2), step(9)], "tp_s") == 1
    assert median_of([step(1, count=2), step(2), step(9)], "tp_s") == 1.5
    assert median_of([step(1, 2, count=5)], "step_s") == 3
    assert median_of([step(1)], "dp_s") is None


@pytest.mark.parametrize(
    ("steps", "cause"),
    [
        ([step(1.3, tp_wire_s=1)], "TP took 1.30 times"),
        ([step(1, tp_wire_s=1)] * 4 + [step(3, tp_wire_s=1)], "TP took 1.40 times"),
        ([step(1, tp_wire_s=1, tp_worst=2)], "the slowest TP group took 2.00 times"),
        ([step(0.5, tp_wire_s=1)], "first burst"),
        ([step(1, 1, tp_wire_s=1, dp_wire_s=0.5)], "for 25% of a step DP ran"),
        ([step(1, 1, tp_wire_s=1, dp_wire_s=2)], "50% too short"),
    ],
)
def test_steps_that_the_links_did_not_pace_are_doubted(steps, cause):
    [doubt] = doubts(steps)
    assert cause in doubt


def test_headers_and_a_short_dp_phase_raise_no_doubt():
    assert doubts([step(1.02, 0.02, tp_wire_s=1, dp_wire_s=0.01), step(5)]) == []


@pytest.mark.parametrize(("dead", "at"), [(0, 0), (2, 0), (4, 0), (4, "9s")])
def test_dp_fills_its_links_and_no_more_however_many_groups_are_left(dead, at):
    faults = [{"at": at, "fail": f"n{node}"} for node in range(dead)]
    job = {"tp": 8, "dp": 4, "steps": 20, "dp_bytes": "1MB"}
    scenario = {"cluster": {"nodes": 8, "nodes_per_tor": 8}, "slowdown": 50_000, "job": job, "faults": faults}
    result = hbdlab.run(scenario, engine="flow")
    assert len(result["groups"]) == 4 - dead // 2
    assert result["dp"]["busbw_bps"] == pytest.approx(8e6)
