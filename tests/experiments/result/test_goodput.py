"""Goodput, against shares derived by hand."""

import numpy as np
import pytest

from hbdlab.emulator.flow.simulation import run_flow
from hbdlab.experiments.result.builder import ResultBuilder
from hbdlab.experiments.result.goodput import GroupHistory, account
from hbdlab.experiments.scenario import load_scenario, to_spec

SHARES = "goodput", "no_group", "lost_work", "restarting"


def shares(row):
    return tuple(getattr(row, key) for key in SHARES)


def steady(breaks):
    return GroupHistory(np.array([0.0, 100.0]), np.array([2]), breaks)


def test_a_break_loses_the_work_since_the_last_checkpoint_and_the_restart():
    assert shares(account("", steady([37]), 2, 10, 5)) == pytest.approx((0.88, 0, 0.07, 0.05))


def test_a_break_during_a_restart_begins_it_again_and_loses_no_more_work():
    row = account("", steady([37, 40]), 2, 10, 5)
    assert (shares(row), row.restarts) == (pytest.approx((0.85, 0, 0.07, 0.08)), 1)


def test_a_restart_that_outlasts_the_run_counts_only_until_its_end():
    assert shares(account("", steady([98]), 2, 10, 50)) == pytest.approx((0.9, 0, 0.08, 0.02))


def test_a_missing_group_costs_its_share_of_the_time():
    history = GroupHistory(np.array([0.0, 50, 100]), np.array([2, 1]), [50])
    assert shares(account("", history, 2, 20, 10)) == pytest.approx((0.6, 0.25, 0.1, 0.05))


@pytest.fixture
def figures(tmp_path):
    """18 nodes run four TP-16 groups for ten days. n1 is down from day 2.5 to day 7.5, and n17 blinks on day 9."""
    outages = ("n1", 2.5, 7.5), ("n17", 9, 9), ("n17", 10, 10)
    rows = [f"{node},{start},fault_start\n{node},{end},fault_end\n" for node, start, end in outages]
    (tmp_path / "trace.csv").write_text("".join(["node_id,event_time,event_type\n", *rows]))

    def run(*settings, until_day=10):
        job = {"tp": 16, "groups": 4, "placement": "packed", "checkpoint_interval": "1d", "restart_time": "6h"}
        document = {"cluster": {"nodes": 18}, "job": job, "trace": {"file": str(tmp_path / "trace.csv")}}
        scenario = load_scenario(document, settings)
        builder = ResultBuilder(scenario, "flow", slowdown=1)

        def until_the_day(event):
            if event.t <= until_day * 86_400 + 1:
                builder.add(event)

        run_flow(to_spec(scenario, 1), until_the_day, tmp_path)
        return builder.result().goodput

    return run


@pytest.mark.parametrize("compress", [1, 100])
def test_a_trace_becomes_goodput_beside_the_rivals_however_it_is_compressed(figures, compress):
    found = figures(f"trace.compress={compress}", "cluster.nodes=20", "job.groups=5", "job.patience=0")
    rows = {row.architecture: row for row in found.rows}
    assert found.span_s == pytest.approx(10 * 86_400)
    # Day 2.5 loses half a day of five groups and a quarter of four. On day 9, 6.25 days after the restart, five
    # groups lose a quarter of a day and stand still for another. One group is missing for five days.
    expected = pytest.approx((1 - 0.1 - 0.075 - 0.045, 0.1, 0.075, 0.045), abs=1e-4)
    assert (shares(rows["khop-2"]), shares(rows["sip-ring"])) == (expected, expected)
    assert rows["this run"].no_group == pytest.approx(0.1, abs=1e-4)
    assert rows["dgx"].goodput == 0


def test_the_ring_takes_a_spare_where_a_fixed_ring_waits_for_the_repair(figures):
    rows = {row.architecture: row for row in figures().rows}
    # The spare is n17, so its blink on day 9 is a second break.
    assert shares(rows["this run"]) == pytest.approx((0.875, 0, 0.075, 0.05), abs=1e-4)
    assert rows["sip-ring"].no_group == pytest.approx(0.5 / 4)
    assert rows["tpuv4"].no_group == pytest.approx(0.5)


def test_a_run_that_was_cut_short_is_judged_only_as_far_as_it_came(figures):
    found = figures(until_day=7.5)
    assert found.span_s == pytest.approx(7.5 * 86_400)
    assert (found.share, found.rows[-1].no_group) == pytest.approx((1 - 0.75 / 7.5, 5 / 4 / 7.5))


def test_a_scenario_with_no_checkpoints_and_no_restart_time_has_no_goodput(figures):
    assert figures("job.checkpoint_interval=null", "job.restart_time=null") is None
