"""The result's ``model``. The model and its plan are those of the fixture ``with_a_model``."""

import json
from contextlib import suppress

import pytest

import hbdlab
from hbdlab.emulator.event_lines import event_of, line_of
from hbdlab.emulator.events import RolledBack, Steps
from hbdlab.experiments.result.builder import ResultBuilder
from hbdlab.experiments.result.rebuilt import rebuild_result
from hbdlab.experiments.result.stored import load_result
from hbdlab.experiments.result.training import TrainingProgress
from hbdlab.experiments.run.runner import Run, RunOptions

TOKENS = 16 * 2048
LAYER_WEIGHTS = 4 * 4096**2 + 2 * 4096 * 16_384
FLOPS_PER_TOKEN = 6 * (4 * LAYER_WEIGHTS + 1024 * 4096) + 12 * 4 * 4096 * 2048


def run(scenario, *settings, **options):
    return hbdlab.run(scenario, engine="flow", settings=settings, **options)


def events_of(scenario):
    events = []
    Run(hbdlab.load_scenario(scenario), RunOptions("flow")).execute(None, events.append)
    return events


def test_a_healthy_run_has_the_tokens_and_mfu_of_its_steps(with_a_model):
    result = run(with_a_model)
    model = result["model"]
    assert model["parameters"] == pytest.approx(4 * LAYER_WEIGHTS + 2 * 1024 * 4096, rel=1e-3)
    assert model["tokens"] == 20 * TOKENS
    assert model["tokens_per_s"] == pytest.approx(20 * TOKENS / result["duration_s"])
    assert model["mfu"] == pytest.approx(model["tokens_per_s"] * FLOPS_PER_TOKEN / (16 * 989e12), rel=1e-3)
    assert (model["healthy_tokens_per_s"], model["healthy_mfu"]) == pytest.approx((model["tokens_per_s"], model["mfu"]))
    assert 2 * model["parameters"] / 8 < model["memory_gib"] * 2**30 < 80 * 2**30  # at least its weights
    assert sum(model["time_shares"].values()) == pytest.approx(1)
    assert model["fault_cost_s"] is None


def test_a_steps_bytes_are_given_by_kind(with_a_model):
    result = run(with_a_model)
    sent = result["model"]["bytes"]
    assert sent["pp"] == 2 * TOKENS * 4096 * 2  # every token's 2-byte activations go on, and their gradients come back
    assert (sent["cp"], sent["ep"], result["model"]["cross_tor_bytes"]["tp"]) == (0, 0, 0)
    assert (20 * sent["tp"], 20 * sent["dp"]) == pytest.approx((result["tp"]["bytes"], result["dp"]["bytes"]))


def test_a_job_without_a_model_has_no_such_key():
    assert "model" not in run("failover")


def test_the_slowdown_divides_the_tokens_and_leaves_the_mfu(with_a_model):
    fast, slow = (run(with_a_model, f"slowdown={times}")["model"] for times in (1, 1000))
    assert slow["tokens_per_s"] == pytest.approx(fast["tokens_per_s"] / 1000)
    assert slow["mfu"] == pytest.approx(fast["mfu"])


@pytest.mark.parametrize("harm", ["faults=[{at: 0.1s, slow: n0, to: 50%}]", "cluster.hbd_rate=400Gbps"])
def test_a_slow_node_or_network_lowers_the_mfu(with_a_model, harm):
    assert run(with_a_model, harm)["model"]["mfu"] < 0.8 * run(with_a_model)["model"]["mfu"]


def test_only_the_replicas_that_did_a_step_count(with_a_model):
    step_s = run(with_a_model)["step_s"]
    result = run(with_a_model, f"faults=[{{at: {5.5 * step_s}, fail: n0}}, {{at: 1h, fail: n1}}]")
    model = result["model"]
    assert model["tokens"] == 5 * TOKENS + 15 * TOKENS // 2
    assert model["mfu"] / model["healthy_mfu"] == pytest.approx(12.5 * step_s / result["duration_s"])
    assert (len(result["recoveries"]), model["faults"]) == (2, 1)  # the second came after the job
    assert model["fault_cost_tokens"] == pytest.approx(result["recoveries"][0]["lost_s"] * TOKENS / step_s)
    assert result["dp"]["busbw_bps"] == pytest.approx(run(with_a_model)["dp"]["busbw_bps"])  # a lone replica has no DP


def test_a_rollback_takes_back_the_tokens_that_its_steps_had(with_a_model):
    progress = TrainingProgress()
    progress.add(events_of(with_a_model)[1])
    for count, groups in (3, 4), (2, 2), (1, 4):
        progress.add(Steps(0, 0, 0, count, groups, 0, 0))
    assert progress.tokens == 5 * TOKENS
    progress.add(RolledBack(0, steps_kept=4, steps_lost=2, lost_s=0))
    assert progress.tokens == 3.5 * TOKENS


@pytest.mark.parametrize("settings", [["cluster.fabric=khop"], ["job.tp=2", "job.cp=2"]])
def test_tp_and_dp_are_the_models_own_collectives(with_a_model, settings):
    """Nothing contends, so each comes near its link's rate, and cannot pass it."""
    result = run(with_a_model, *settings, sizes="1GiB")
    ranks = {role: each["ranks"] for role, each in result["model"]["collectives"].items()}
    in_one_domain = result["scenario"]["cluster"]["fabric"] == "big-switch"
    assert ranks == ({"tp": 2, "dp": 4} if in_one_domain else {"tp": 4, "dp": 2})
    assert result["dp"]["ideal_bps"] == (6.4e12 if in_one_domain else 400e9)
    assert 0.5 < result["dp"]["busbw_bps"] / result["dp"]["ideal_bps"] <= 1
    assert 0.5 < result["tp"]["busbw_bps"] / 6.4e12 <= 1
    assert result["sizes"][0]["busbw_bps"] == pytest.approx(result["tp"]["busbw_bps"])


def test_a_plan_without_tp_times_none(with_a_model):
    settings = "job.tp=1", "job.dp=8"
    assert run(with_a_model, *settings)["tp"]["time_s"] is None
    with pytest.raises(hbdlab.InputError, match="TP 1 has no TP collective"):
        run(with_a_model, *settings, sizes="1MiB")


def test_a_run_that_was_stopped_in_its_first_step_has_no_pace(with_a_model):
    builder = ResultBuilder(hbdlab.load_scenario(with_a_model), "flow", 1)
    for event in events_of(with_a_model)[:4]:
        builder.add(event)
    model = builder.result("interrupted").model
    assert (model.name, model.tokens, model.tokens_per_s, model.mfu, model.bytes) == ("toy", 0, None, None, None)


@pytest.mark.parametrize(
    "settings",
    [
        ["job.restart_time=1s", "cluster.nodes=6", "faults=[{at: 0.2s, fail: n0}]", "job.steps=9"],
        ["faults=[{at: 1ms, fail: [n0, n1, n2]}]"],
    ],
)
def test_the_log_alone_gives_the_same_figures(with_a_model, settings, tmp_path, monkeypatch):
    monkeypatch.setattr("hbdlab.experiments.run.folder._draw", lambda *_: {})
    with suppress(hbdlab.ExperimentError):
        run(with_a_model, *settings, out=tmp_path / "out")
    stored = load_result(tmp_path / "out/result.json")
    assert rebuild_result(tmp_path / "out/events.jsonl").model == stored.model
    if stored.status == "failed":
        assert (stored.model.tokens_per_s, stored.model.mfu, stored.model.bytes) == (0, 0, None)
    else:
        assert stored.model.tokens == 9 * TOKENS
        assert all(row.goodput > 0 for row in stored.goodput.rows if row.architecture in ("khop-2", "nvl-72", "dgx"))


@pytest.mark.parametrize(
    ("name", "damage"), [("model", {"gpus": 0}), ("trace", {"seconds": 0}), ("trace", {"stages": []})]
)
def test_an_event_that_cannot_be_true_is_a_damaged_line(with_a_model, name, damage):
    event = next(each for each in events_of(with_a_model) if each.event == name)
    assert event_of(line_of(event)) == event
    with pytest.raises(ValueError, match="validation error"):
        event_of(json.dumps(event.record() | damage))
