"""``hbdlab live`` as a program, driven through its socket.

In ``failover`` the groups are n0 to n2 and n4 to n6, and n3 and n7 are spare.
"""

import json
import shlex
import signal
import socket
import time

import pytest

import hbdlab
from hbdlab.core.errors import ExperimentError

FLOWS = ("failover", "--engine", "flow", "--speed", 10)


def same_recoveries(result):
    return [pytest.approx(recovery, abs=1e-6) for recovery in result["recoveries"]]


def test_the_replay_gives_the_same_recoveries_and_goodput(lecture, cli):
    with lecture(*FLOWS, own_faults=True) as live:
        live.until_groups([0, 2, 3], [4, 5, 6])  # the scenario's own fault
        clicked = [live.click(part) for part in ("n1", "n4-n5", "tor0-agg1")]
        live.until_a_step_ends()
        clicked += [live.click("controller"), live.click("n2")]
        live.wait(2)
        assert live.state["cluster"]["broken"] == [0]
        assert live.state["cluster"]["marks"]["controller"] == "stopped"
        clicked.append(live.click("controller"))
        live.until(lambda state: len(state["cluster"]["groups"]) == 2 and not state["cluster"]["broken"])
        live.until_a_step_ends()
        result = live.result()

    assert clicked == ["repair n1", "cut n4-n5", "cut tor0-agg1", "stop controller", "fail n2", "start controller"]
    assert (result["status"], result["live"]["clicks"]) == ("done", 6)
    assert result["steps_done"] == result["scenario"]["job"]["steps"] > 10
    assert [each["fault"] for each in result["recoveries"]] == ["fail n1", "cut n4-n5", "fail n2"]
    assert result["recoveries"][2]["outage_ms"] > 2000
    assert '"modelledMessages":false' in (live.folder / "report.html").read_text()

    _, *command = shlex.split(live.printed.partition("To replay it: ")[2])
    replayed = json.loads(cli(*command, "--json", plots=False).stdout)
    assert replayed["recoveries"] == same_recoveries(result)
    assert replayed["goodput"]["share"] == pytest.approx(result["goodput"]["share"])
    assert [replayed[key] for key in ("groups", "scenario")] == [result[key] for key in ("groups", "scenario")]


def test_the_job_outlasts_a_time_with_no_group_and_may_end_in_one(lecture):
    with lecture(*FLOWS, "--set", "cluster.fabric=sip-ring", "--set", "cluster.nodes=6") as live:
        live.click("n0"), live.click("n3")
        live.wait(3)
        progress = live.state["progress"]
        assert (progress["standsStill"], progress["samples"][-1][3]) == (True, 0)
        live.click("n3")
        live.wait(3)
        assert live.state["progress"]["samples"][-1][3] == pytest.approx(0.5, abs=0.01)  # one group of two
        live.socket.send('{"part": "n4", "tool": "break"}')
        live.socket.send('"end"')
        result = live.result(ended_by=None)
    assert result["status"] == "interrupted"
    with pytest.raises(ExperimentError, match="no TP group exists") as failure:
        hbdlab.run(live.folder / "replay.yaml", engine="flow")
    outages = [[each["outage_ms"] for each in run["recoveries"]] for run in (result, failure.value.result)]
    assert outages[0] == outages[1]
    assert [outage is None for outage in outages[0]] == [True, False, True]
    # It ended when it was told to, and did not simulate a stall of three steps and a second of the clock first.
    events = list(map(json.loads, (live.folder / "events.jsonl").read_text().splitlines()))
    last_fault_s = [event["t"] for event in events if event["event"] == "fault"][-1]
    assert result["goodput"]["span_s"] - last_fault_s < 10


@pytest.mark.slow
def test_a_hang_stalls_the_job_until_the_detector_drains_the_node(lecture):
    with lecture("hung-node", "--engine", "flow", "--speed", 10) as live:
        before = live.state["cluster"]["groups"]
        assert live.click("n1", "hang") == "hang n1"
        assert live.state["cluster"]["groups"] == before
        live.until(lambda state: state["story"]["faults"][-1]["name"] == "drain n1")
        assert "nothing from n1 for 1.6 s (hung)" in live.state["story"]["faults"][-1]["outcome"]
        live.until_a_step_ends()
        assert live.click("n1", "hang") == "repair n1"
        live.until(lambda state: state["story"]["faults"][-1]["name"] == "undrain n1")
        live.until_a_step_ends()
        result = live.result(signal.SIGTERM)
    replayed = hbdlab.run(live.folder / "replay.yaml", engine="flow")
    assert len(result["recoveries"]) == 1
    assert replayed["recoveries"] == same_recoveries(result)


def test_simulated_time_never_runs_ahead_of_the_clock_and_quick_steps_do_not_swell_the_log(lecture):
    began = time.monotonic()
    with lecture("failover", "--engine", "flow", "--set", "slowdown=1", "--set", "cluster.fabric=big-switch") as live:
        live.wait(1)
        assert live.state["progress"]["now"] < time.monotonic() - began
        result = live.result()
    assert result["steps_done"] > 100_000
    assert len((live.folder / "events.jsonl").read_text().splitlines()) < 20 + 4 * result["duration_s"]


def test_a_controller_that_crashes_ends_the_lecture_with_its_results_and_its_replay(lecture, tmp_path):
    app = tmp_path / "fragile.py"
    app.write_text(
        "from hbdlab import Controller\n"
        "class Fragile(Controller):\n"
        "    def decide(self, damage):\n"
        "        assert 1 not in damage.nodes, 'no plan for this'\n"
        "        return [(0, 1, 2), (4, 5, 6)]\n"
    )
    with lecture(*FLOWS, "--controller", app) as live:
        live.click("n1")
        assert "no plan for this" in live.until(lambda state: state["status"]["name"] == "ended")["status"]["words"]
        live.printed += live.process.communicate(timeout=60)[0]
    assert live.process.returncode == 1
    assert json.loads((live.folder / "result.json").read_text())["status"] == "failed"
    assert "fail: n1" in (live.folder / "replay.yaml").read_text()
    assert f"--controller {app}" in live.printed


@pytest.mark.packets
def test_on_packets_clicks_reach_the_lab_and_it_waits_through_a_time_with_no_group(lecture):
    small = ("cluster.nodes=5", "job={tp: 16, tp_bytes: 64KiB}", "slowdown=256000")
    with lecture("failover", *(word for setting in small for word in ("--set", setting))) as live:
        live.until_groups([0, 1, 2, 3])
        live.click("n1")
        live.until_groups([0, 2, 3, 4])
        live.until(lambda state: "flow-mod" in state["story"]["counts"])  # the switches log them a little later
        assert live.state["story"]["counts"]["flow-mod"]
        live.click("n3")
        live.until(lambda state: state["progress"]["standsStill"])
        live.wait(1.5)
        assert live.state["story"]["faults"][-1]["outcome"] == "it broke 1 group"
        assert live.click("n3") == "repair n3"
        live.until_a_step_ends()
        result = live.result()
    assert (result["status"], result["tp"]["wrong"]) == ("done", 0)
    replayed = hbdlab.run(live.folder / "replay.yaml", engine="flow")
    for run in (result, replayed):
        assert [(each["fault"], each["ended_by"]) for each in run["recoveries"]] == [
            ("fail n1", "rewiring"),
            ("fail n3", "repair"),
        ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--speed", 2], "packets run in real time"),
        (["--engine", "flow", "--speed", "nan"], "--speed: nan is out of range"),
    ],
)
def test_a_speed_that_cannot_be_is_refused(cli, arguments, message):
    assert message in cli("live", "failover", *arguments, status=2).stderr


def test_several_jobs_are_refused_by_name(cli):
    assert "jobs: hbdlab live works with one job" in cli("live", "day-of-jobs", "--no-browser", status=2).stderr


def test_a_port_that_is_taken_is_refused_and_leaves_no_folder(cli, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"cannot listen on {port}" in cli("live", *FLOWS, "--port", port, status=2).stderr
    assert not list(tmp_path.iterdir())
