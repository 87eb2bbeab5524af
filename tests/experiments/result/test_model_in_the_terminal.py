"""What the terminal and the live view say of a job with a model."""

from contextlib import suppress

import pytest

import hbdlab
from hbdlab.commands.run_output import print_heading, print_result
from hbdlab.experiments.live.extension import LiveTick
from hbdlab.experiments.live.view import LiveView
from hbdlab.experiments.run.runner import Run, RunOptions


def printed(scenario, capsys, *settings, sizes=None):
    run = Run(hbdlab.load_scenario(scenario, settings), RunOptions("flow", sizes=sizes))
    with suppress(hbdlab.ExperimentError):
        run.execute(None)
    print_heading(run)
    print_result(run.result, run.scenario)
    return " ".join(capsys.readouterr().out.split()), run.result


def test_the_model_comes_first(with_a_model, capsys):
    text, result = printed(with_a_model, capsys, "job.tp=2", "job.dp=4", sizes="1MiB")
    pace = f"{result.model.tokens_per_s:,.0f} tokens/s at an MFU of {result.model.mfu:.2%}"
    assert f"toy (814 million parameters) on 16 h100 GPUs: TP-2, PP-2, DP-4 {pace}" in text.partition("Goodput")[0]
    assert " 512MiB " in text.partition(" PP ")[2].partition(" DP ")[0]
    assert "among a node's 4 GPUs by size" in text


def test_a_plan_without_tp_has_no_row_for_it(with_a_model, capsys):
    text, _ = printed(with_a_model, capsys, "job.tp=1", "job.dp=1", "job.pp=1", "job.cp=4")
    assert "TP all" not in text


def test_a_job_that_failed_in_its_first_step_says_what_it_was(with_a_model, capsys):
    text, _ = printed(with_a_model, capsys, "faults=[{at: 1ms, fail: [n0, n1, n2]}]", "slowdown=10")
    assert "0 tokens/s at an MFU of 0.00%; in a healthy step" in text
    assert "slowed 10 times" in text
    assert "Step 1" not in text


def test_the_live_view_has_the_results_pace_and_useful_bytes(with_a_model):
    run = Run(hbdlab.load_scenario(with_a_model), RunOptions("flow"))
    view = LiveView(run.engine.spec, "flow", 1, has_messages=False)
    view.begin(run.engine.spec, 1, 1.0)
    result = run.execute(None, view.add)
    view.add(LiveTick(result.duration_s))
    progress = view.frame()["progress"]
    assert progress["model"] == pytest.approx({"tokensPerS": result.model.tokens_per_s, "mfu": result.model.mfu})
    assert progress["samples"][-1][2] == pytest.approx(8 * result.tp.bytes / result.duration_s)
