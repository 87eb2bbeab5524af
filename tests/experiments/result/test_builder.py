import random
import statistics
from dataclasses import replace

import pytest

import hbdlab
from hbdlab.emulator.events import Injected, Recovered, SectionFigures, Steps, Traffic, Warned
from hbdlab.experiments.result.builder import ResultBuilder
from hbdlab.experiments.result.log import LogReader
from hbdlab.experiments.result.medians import MOST_DISTINCT
from hbdlab.experiments.result.stored import load_result


def step(tp_s, dp_s=0.0, count=1, **wire):
    return Steps(count * (tp_s + dp_s), 0, 1, count, 2, tp_s, dp_s, **wire)


def result_of(events, engine="packet"):
    builder = ResultBuilder(hbdlab.load_scenario("failover"), engine, slowdown=64_000)
    for event in events:
        builder.add(event)
    return builder.result()


def test_the_median_counts_each_step_that_an_event_stands_for():
    assert result_of([step(1, count=5), step(2), step(9)]).tp.time_s == 1
    assert result_of([step(1, count=2), step(2), step(9)]).tp.time_s == 1.5
    assert result_of([step(1, 2, count=5)]).step_s == 3
    assert result_of([step(1)]).dp.time_s is None


@pytest.mark.parametrize(
    ("engine", "steps", "error"),
    [("flow", 2 * MOST_DISTINCT, 0), ("packet", MOST_DISTINCT, 0), ("packet", 2 * MOST_DISTINCT, 0.0005)],
)
def test_only_a_very_long_packet_run_has_its_median_rounded(engine, steps, error):
    chance = random.Random(0)
    times = [chance.lognormvariate(0, 1) for _ in range(steps)]
    found = result_of(map(step, times), engine).tp.time_s
    assert found == pytest.approx(statistics.median(times), rel=error, abs=0)


@pytest.mark.parametrize("reported_after", [1, 2000])
def test_tp_before_and_after_the_faults_is_right_however_late_a_recovery_is_logged(reported_after):
    """Step n ends at n seconds and its TP takes n ms. The faults at 300 and 3,500 s hit no group."""
    logged = [(n, Steps(n, n - 1, n, 1, 2, n / 1e3, 0)) for n in range(1, 4001)]
    logged += [(t + 5, Injected(t, "fail n1", "fail", ["n1"], 0)) for t in (300, 600, 900.5, 1200, 3500)]
    logged += [(t + 5 + reported_after, Recovered(t, "fail n1", 1, 2, 2, 2, 1)) for t in (600, 900.5, 1200)]
    result = result_of(event for _, event in sorted(logged, key=lambda entry: entry[0]))
    assert result.tp_before.time_s == pytest.approx(0.3)  # steps 1 to 599
    assert result.tp_after.time_s == pytest.approx(2.6005)  # steps 1,201 to 4,000


def test_the_last_figures_are_the_last_in_time_and_not_in_the_log():
    result = result_of(
        [
            *(Traffic(2, 20, 0, 0), Traffic(1, 10, 0, 0)),
            *(SectionFigures(2, "data", {"samples": 2}), SectionFigures(1, "data", {"samples": 1})),
            *(Warned(2, "second"), Warned(1, "first")),
            *(Recovered(2, "fail n2", 1, 2, 2, 2, 1), Recovered(1, "fail n1", 1, 2, 2, 2, 1)),
            *(step(2), step(1)),
        ]
    )
    assert (result.tp.bytes, result.sections, result.duration_s) == (20, {"data": {"samples": 2}}, 2)
    assert result.warnings == ["first", "second"]
    assert [recovery.fault for recovery in result.recoveries] == ["fail n1", "fail n2"]


def test_every_prefix_of_a_log_is_a_result_and_the_whole_log_is_the_stored_one(tmp_path):
    stored = hbdlab.run("failover", engine="flow", settings=["job.restart_time=1s"], out=tmp_path)
    builder = ResultBuilder(hbdlab.load_scenario(stored["scenario"]), "flow", stored["scenario"]["slowdown"])
    steps_done = [builder.result().steps_done]
    for event in LogReader(tmp_path / "events.jsonl"):
        builder.add(event)
        steps_done.append(builder.result().steps_done)
    assert steps_done == sorted(steps_done)
    assert (steps_done[0], steps_done[-1]) == (0, 10)
    rebuilt = builder.result(startup_s=stored["startup_s"])
    assert rebuilt.document() == stored
    assert load_result(tmp_path / "result.json") == replace(rebuilt, tp_before=None, tp_after=None)


def test_only_the_packet_engine_can_say_that_no_element_was_wrong():
    assert result_of([step(1)]).tp.wrong == 0
    assert result_of([step(1, tp_wrong=2), step(1, tp_wrong=3)]).tp.wrong == 5
    unchecked = result_of([step(1)], "flow")
    assert (unchecked.tp.wrong, unchecked.dp.wrong) == (None, None)
    assert unchecked.document()["tp"]["wrong"] == 0  # format 1 has a number there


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
    result = result_of(steps)
    [doubt] = result.warnings
    assert not result.valid
    assert cause in doubt


def test_headers_and_a_short_dp_phase_raise_no_doubt():
    assert result_of([step(1.02, 0.02, tp_wire_s=1, dp_wire_s=0.01), step(5)]).warnings == []


@pytest.mark.parametrize(("dead", "at"), [(0, 0), (2, 0), (4, 0), (4, "9s")])
def test_dp_fills_its_links_and_no_more_however_many_groups_are_left(dead, at):
    faults = [{"at": at, "fail": f"n{node}"} for node in range(dead)]
    job = {"tp": 8, "dp": 4, "steps": 20, "dp_bytes": "1MB"}
    scenario = {"cluster": {"nodes": 8, "nodes_per_tor": 8}, "slowdown": 50_000, "job": job, "faults": faults}
    result = hbdlab.run(scenario, engine="flow")
    assert len(result["groups"]) == 4 - dead // 2
    assert result["dp"]["busbw_bps"] == pytest.approx(8e6)
