"""The rows of goodput. 18 nodes run four TP-16 groups for ten days, and n1 is down from day 2.5 to day 7.5."""

import json

import pytest

import hbdlab

DAY = 86_400
JOB = {"tp": 16, "groups": 4, "placement": "packed", "steps": 240, "compute": "1h"}
RESTARTS = {"checkpoint_interval": "1d", "restart_time": "6h"}
SCENARIO = {
    "cluster": {"nodes": 18},
    "job": JOB | RESTARTS,
    "faults": [{"at": "2.5d", "fail": "n1"}, {"at": "7.5d", "repair": "n1"}],
}


def goodput(*settings, scenario=SCENARIO):
    try:
        return hbdlab.run(scenario, engine="flow", settings=settings)["goodput"]
    except hbdlab.ExperimentError as error:
        return error.result["goodput"]


def rows(found):
    return {row["architecture"]: row for row in found["rows"]}


def test_the_ring_takes_a_spare_where_a_fixed_ring_waits_for_the_repair():
    found = rows(goodput("job.patience=forever"))
    # Half a day is lost, and the restart takes a quarter.
    assert [found[name]["goodput"] for name in ("this run", "nvl-36")] == pytest.approx([10 / 10.75] * 2)
    assert (found["sip-ring"]["goodput"], found["sip-ring"]["no_group"]) == pytest.approx((10 / 15.75, 5 / 4 / 15.75))
    assert found["this run"]["goodput"] <= found["big-switch"]["goodput"]
    assert {row["restarts"] for row in found.values()} == {1}


def test_each_row_is_what_a_run_of_that_fabric_gives():
    found = rows(goodput("cluster.k=1"))
    assert found["this run"] == found["khop-1"] | {"architecture": "this run"}
    for name in ("khop-3", "dgx", "tpuv4", "dojo"):
        own = goodput("cluster.k=3" if name == "khop-3" else f"cluster.fabric={name}")
        assert found[name] == own["rows"][0] | {"architecture": name}


def test_the_command_which_uses_every_core_gives_the_same_rows_and_notes(cli):
    shown = cli("run", "baselines", "--engine", "flow", "--json", plots=False).stdout
    assert json.loads(shown)["goodput"] == goodput(scenario="baselines")


def test_a_job_that_does_not_roll_back_has_no_rows():
    assert goodput(scenario=SCENARIO | {"job": JOB})["rows"] == []


def test_the_notes_say_where_a_row_is_not_the_same_experiment():
    faults = "faults=[{at: 1h, cut: [n0, n2]}, {at: 1h, restart: controller}]"
    found = goodput("cluster={nodes: 6, gpus_per_node: 8}", "job.groups=3", "job.patience=forever", faults)
    notes = "\n".join(found["notes"])
    assert "nvl-36: a domain holds only whole nodes, so here it has 32 GPUs" in notes
    assert "tpuv4: it cannot run this job" in notes
    assert "dgx: TP crosses the DCN" in notes
    assert "big-switch, dgx, nvl-36, nvl-72, nvl-576, tpuv4, sip-ring, tpuv3, dojo: the faults of a fibre" in notes
    assert (rows(found)["tpuv4"]["goodput"], rows(found)["tpuv4"]["no_group"]) == (0, 1)


def test_a_job_that_dies_is_charged_for_the_steps_that_it_never_did():
    job = {"tp": 16, "steps": 1000, "compute": "1s", "checkpoint_interval": "1s", "restart_time": "1s"}
    found = goodput(scenario={"cluster": {"nodes": 4}, "job": job, "faults": [{"at": "10.5s", "fail": "n1"}]})
    assert [found["share"], rows(found)["big-switch"]["goodput"]] == pytest.approx([0.01, 0.01], rel=0.001)
    assert found["span_s"] >= 1000


@pytest.mark.parametrize("compress", [1, 100])
def test_a_compressed_trace_shortens_checkpoints_and_restarts_with_it(tmp_path, compress):
    lines = [
        "node_id,event_time,event_type",
        "a,2.5,fault_start",
        "a,7.5,fault_end",
        "a,20,fault_start",
        "a,20,fault_end",
    ]
    (tmp_path / "trace.csv").write_text("\n".join(lines))
    scenario = {
        "cluster": {"nodes": 1},
        "job": {"tp": 4, "steps": 240, "compute": 3600 / compress} | RESTARTS,
        "trace": {"file": str(tmp_path / "trace.csv"), "compress": compress, "server_gpus": 4},
    }
    found = goodput(scenario=scenario)
    assert (found["share"], found["span_s"]) == pytest.approx((10 / 15.75, 15.75 * DAY / compress), rel=1e-5)
    assert "The job ended 78.8% of the way through the trace; raise job.steps to cover more." in found["notes"]


def test_the_terminal_leads_with_the_goodput_and_the_rivals(cli):
    shown = cli("run", "baselines", "--engine", "flow").stdout
    assert shown.index("Goodput 70.") < shown.index("sip-ring") < shown.index("Rings before")
    [speed] = [line.split()[1] for line in shown.splitlines() if line.startswith("sip-ring")]
    assert float(speed) == pytest.approx(8.689 / 18.42, abs=0.002)
