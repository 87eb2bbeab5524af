"""What a fault costs on packets, beside the flow engine. A step is 0.3 s of compute, 0.7 s of TP and 0.4 s of DP."""

import json
import os
import signal
import threading

import pytest

import hbdlab

pytestmark = pytest.mark.packets

SCENARIO = {
    "cluster": {"nodes": 5, "uplinks": 1, "hbd_rate": "1MB/s", "dcn_rate": "500kB/s"},
    "slowdown": 1,
    "job": {"tp": 8, "groups": 2, "dp": 2, "placement": "packed", "steps": 3, "compute": 0.3},
}
SIZES = "job.tp_bytes=400kB", "job.dp_bytes=200kB"
SHARES = "share", "no_group", "waiting", "lost_work", "restarting", "slowed"


def on_both(faults, *settings):
    scenario = SCENARIO | {"faults": faults}
    return [hbdlab.run(scenario, engine=engine, settings=[*SIZES, *settings]) for engine in ("packet", "flow")]


def shares(result):
    return [result["goodput"][key] for key in SHARES]


def test_a_rollback_a_restart_and_a_fetch_take_real_time_and_real_bytes():
    restarts = "job.checkpoint_interval=10s", "job.restart_time=1s", "job.state_bytes=500kB"
    packets, flows = on_both([{"at": 2.1, "fail": "n3"}], *restarts)
    assert flows["duration_s"] == pytest.approx(2.1 + 1 + 1 + 3 * 1.4, abs=0.01)
    assert packets["duration_s"] == pytest.approx(flows["duration_s"], rel=0.1)
    assert shares(packets) == pytest.approx(shares(flows), abs=0.06)
    assert (packets["steps_done"], packets["tp"]["wrong"], packets["dp"]["wrong"]) == (3, 0, 0)
    # Four steps of DP on 16 GPUs, and the state of four.
    assert packets["dp"]["bytes"] == pytest.approx(4 * 16 * 200_000 + 4 * 500_000, rel=0.07)
    assert packets["recoveries"][0]["lost_s"] == pytest.approx(4.1, rel=0.1)


def test_both_engines_give_the_same_verdicts_on_faults_that_overlap():
    faults = [{"at": 0.4, "fail": "n3"}, {"at": 1.0, "fail": "n0"}, {"at": 2.0, "repair": "n3"}]
    packets, flows = on_both(faults, "job.patience=forever", "job.steps=2")
    for result in packets, flows:
        assert [each["ended_by"] for each in result["recoveries"]] == ["rewiring", "repair"]
        assert result["recoveries"][1]["outage_ms"] == pytest.approx(1100, abs=300)
    assert shares(packets) == pytest.approx(shares(flows), abs=0.08)


def test_a_synchronous_job_with_no_repair_to_come_fails_and_keeps_its_account():
    scenario = SCENARIO | {"faults": [{"at": 0.5, "fail": "n3"}]}
    with pytest.raises(hbdlab.ExperimentError, match="it needs all 2 TP groups, it has 1") as failure:
        hbdlab.run(scenario, settings=[*SIZES, "cluster.nodes=4", "job.patience=forever", "job.steps=100"])
    goodput, [recovery] = failure.value.result["goodput"], failure.value.result["recoveries"]
    assert (goodput["share"], recovery["outage_ms"], recovery["ended_by"]) == (0, None, None)
    assert goodput["span_s"] == pytest.approx(100 * 1.4, rel=0.05)


def test_ctrl_c_keeps_the_time_that_the_job_stood_still_and_the_recovery_that_was_open(tmp_path):
    def interrupt_a_second_into_the_outage(event):
        if event["event"] == "fault":
            threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()

    scenario = SCENARIO | {"faults": [{"at": 0.5, "fail": "n3"}, {"at": 30, "repair": "n3"}]}
    settings = [*SIZES, "cluster.nodes=4", "job.patience=forever"]
    with pytest.raises(KeyboardInterrupt):
        hbdlab.run(scenario, settings=settings, out=tmp_path / "out", watch=interrupt_a_second_into_the_outage)
    result = json.loads((tmp_path / "out" / "result.json").read_text())
    goodput, [recovery] = result["goodput"], result["recoveries"]
    assert (result["status"], recovery["outage_ms"]) == ("interrupted", None)
    stood_still_s = goodput["span_s"] - 0.5
    assert stood_still_s >= 1
    assert goodput["no_group"] * goodput["span_s"] == pytest.approx(stood_still_s / 2, rel=0.1)  # one group of two
