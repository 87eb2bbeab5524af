"""Useful and lost throughput, and the work that stands.

In ``failover`` two groups of 12 GPUs all-reduce 2 MiB at 100 Mbit/s, and then 128 KiB in pairs at 6.25 Mbit/s.
"""

import json
from itertools import pairwise

import pytest

from hbdlab.experiments.report.progress import work_done
from hbdlab.experiments.report.saved import read_run
from hbdlab.experiments.report.useful import work_rates

TP_BYTES, DP_BYTES = 24 * 2 * 11 / 12 * 2**21, 24 * 2**17
TP_S, DP_S = 2 * 11 / 12 * 8 * 2**21 / 100e6, 8 * 2**17 / 6.25e6
STEP_S = TP_S + DP_S
ROLLING_BACK = ("job.checkpoint_interval=1s", "job.restart_time=1s")
"""Step 3 is the first to end after 1 s. The fault at 2 s undoes step 4, and cuts step 5 short."""


def sent(run, column):
    rates = work_rates(run, 500)
    ends = pairwise([0, *(rate.end_s for rate in rates)])
    return sum((end - began) * getattr(rate, column) / 8 for (began, end), rate in zip(ends, rates, strict=True))


def test_a_healthy_run_is_all_useful(saved):
    (rates,) = {tuple(map(round, rate[1:])) for rate in work_rates(read_run(saved("faults=[]")), 500)}
    assert rates == pytest.approx((8 * TP_BYTES / STEP_S, 0, 8 * DP_BYTES / STEP_S, 0, 0), abs=1)


@pytest.mark.parametrize("example", ["failover", "dead-tor", "rolling-nics"])
def test_useful_throughput_falls_at_a_fault_and_never_rises(saved, example):
    run = read_run(saved("job.compute=0s", scenario=example))  # so that every fault strikes some traffic
    healthy, *later = rates = work_rates(run, 500)
    assert all(rate.tp_bps <= healthy.tp_bps * (1 + 1e-9) for rate in later)
    for recovery in run.result.recoveries:
        struck = next(rate for rate in rates if rate.end_s > recovery.at_s)
        assert struck.tp_bps < 0.9 * healthy.tp_bps
        assert struck.tp_lost_bps > 0


@pytest.mark.parametrize(
    "settings",
    [
        (),
        ROLLING_BACK,
        ("cluster.nodes=9", "job.groups=3"),  # a DP set is short, and then a group is missing
        ("job.collective=all-to-all",),
        ("job.collective=all-to-all", "cluster.fabric=nvl-36"),
        ("cluster.fabric=fat-tree", "job.collective=all-gather"),
        ("faults=[{at: 1s, fail: [n0, n1, n2, n3, n4, n5]}]",),  # the job dies
        ("job.compute=5s", "job.steps=2000", "random_faults={count: 2, over: 9000s}", "cluster.nodes=12"),
    ],
)
def test_useful_and_lost_bytes_add_up_to_what_the_engine_counted(saved, settings):
    run = read_run(saved(*settings))
    assert sent(run, "tp_bps") + sent(run, "tp_lost_bps") == pytest.approx(run.result.tp.bytes, rel=1e-5)
    assert sent(run, "dp_bps") + sent(run, "dp_lost_bps") == pytest.approx(run.result.dp.bytes, rel=1e-5)


def test_a_step_that_was_rolled_back_is_lost_work(saved):
    run = read_run(saved(*ROLLING_BACK))
    assert sent(run, "tp_bps") == pytest.approx(10 * TP_BYTES)
    assert sent(run, "tp_lost_bps") == pytest.approx(TP_BYTES * (1 + (2 - 4 * STEP_S) / TP_S), rel=1e-5)
    assert [rate.tp_bps for rate in work_rates(run, 500) if 3.1 * STEP_S < rate.end_s < 3.01] == [0, 0, 0]


def test_the_work_falls_at_a_rollback_and_stands_still_in_the_restart(saved):
    corners = [(round(t, 1), round(done, 6)) for t, done in work_done(read_run(saved(*ROLLING_BACK)), 500)]
    assert corners[corners.index((2, 4)) :][:3] == [(2, 4), (2, 3), (3, 3)]
    assert corners[-1] == (round(3 + 7 * STEP_S, 1), 10)


def test_headers_are_not_lost_work(saved):
    folder = saved(result={"engine": "packet"})
    events = [json.loads(line) for line in (folder / "events.jsonl").read_text().splitlines()]
    for event in events:
        if event["event"] == "traffic":
            event["hbd_bytes"] = round(event["hbd_bytes"] * 1.04)
    (folder / "events.jsonl").write_text("\n".join(map(json.dumps, events)))
    one_groups_start = TP_BYTES / 2 * (2 - 4 * STEP_S) / TP_S
    assert sent(read_run(folder), "tp_lost_bps") == pytest.approx(one_groups_start, rel=1e-4)
