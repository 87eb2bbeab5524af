"""A model's run in the page, in the plots and in Perfetto's format."""

import json
from collections import defaultdict
from dataclasses import replace

import pytest

from hbdlab.emulator.events import Span, StepTraced
from hbdlab.experiments.report import plots, write_report
from hbdlab.experiments.report.perfetto import trace_events
from hbdlab.experiments.report.saved import read_run
from hbdlab.experiments.report.step_bars import step_chart
from hbdlab.experiments.report.step_plot import step_figure
from hbdlab.experiments.report.told import ToldRun


@pytest.fixture
def no_plots(monkeypatch):
    monkeypatch.setattr(plots, "pictures", lambda _: {})


def step_of(spans, seconds, stages=1):
    return StepTraced(
        seconds, 1, seconds, stages, {}, {}, [["n0"]] * stages, [{"compute": seconds / 4}] * stages, spans, []
    )


def stacks(events):
    """For each slice, the names from its track's top down to it. Fails if two overlap without nesting."""
    tracks = defaultdict(list)
    for event in events:
        if event["ph"] == "X":
            tracks[event["pid"], event["tid"]].append(event)
    for slices in tracks.values():
        held = []
        for event in sorted(slices, key=lambda each: each["ts"]):
            held = [parent for parent in held if parent["ts"] + parent["dur"] > event["ts"]]
            assert event["dur"] > 0
            assert all(event["ts"] + event["dur"] <= parent["ts"] + parent["dur"] for parent in held)
            held.append(event)
            yield tuple(each["name"] for each in held)


@pytest.mark.parametrize("settings", [[], ["job.interleave=2", "cluster.dcn_rate=20Gbps"], ["job.pp=1", "job.cp=2"]])
def test_the_report_exports_a_step_whose_slices_nest(saved, with_a_model, settings, no_plots):
    folder = saved(*settings, scenario=with_a_model)
    write_report(folder)
    events = json.loads((folder / "step.perfetto.json").read_text())["traceEvents"]
    found = list(stacks(events))
    assert any(stack[:2] == ("F0 of chunk 0", "layer 0") and stack[-1].startswith("TP ") for stack in found)
    assert {len(stack) for stack in found} == {1, 2, 3}
    result = read_run(folder).result
    stages, chunks = result.job["pp"], result.job["pp"] * result.job["interleave"]
    assert sum(event["name"] == "process_name" for event in events) == stages
    assert sum(event.get("cat") == "forward" for event in events) == 8 * chunks
    assert max(event["ts"] + event["dur"] for event in events if "ts" in event) == pytest.approx(
        1e6 * result.step_s, abs=1
    )


def test_a_layer_that_rounding_made_too_long_stays_in_its_pass():
    step = step_of([Span(0, "forward", "F0", 0, 1e-3), Span(0, "forward", "F1", 1e-3, 2e-3)], 2e-3)
    step = replace(step, parts=[Span(0, "layer", "layer 0", 0, 1.0002e-3), Span(0, "tp", "TP", 5e-4, 5e-4)])
    assert list(stacks(trace_events(step))) == [("F0",), ("F0", "layer 0"), ("F1",)]


def test_a_pass_is_one_bar_unless_it_stood_still():
    layers = [Span(0, "forward", "F0 of chunk 0", began, began + 1) for began in (0, 1, 3)]
    chart = step_chart(step_of([*layers, Span(0, "send", "F0 of chunk 0", 4, 4.000001, "onward")], 10))
    bars = [(bar.kind, bar.left, bar.right, bar.label) for bar in chart.bars]
    assert bars == [("idle", 0, 1, ""), ("forward", 0, 0.2, "0"), ("forward", 0.3, 0.4, "0"), ("send", 0.4, 0.401, "")]
    assert chart.bubble_shares == [0.75]


def test_fifty_thousand_passes_become_a_few_bars_as_high_as_they_were_busy():
    kinds = ("forward", "backward")
    spans = [Span(0, kinds[t % 2], f"F{t}", t, t + (1 if t < 25_000 else 0.5)) for t in range(50_000)]
    _, busy, *between, half_idle = step_chart(step_of(spans, 50_000)).bars
    assert len(between) <= 1
    assert (busy.kind, half_idle.height / busy.height) == ("passes", 0.5)
    assert (busy.left, busy.right, half_idle.right) == pytest.approx((0, 0.5, 1), abs=0.01)


def test_useful_throughput_is_what_the_kept_steps_sent(saved, with_a_model):
    run = ToldRun(read_run(saved("job.tp=2", "job.dp=4", scenario=with_a_model)))
    result, (rates,) = run.saved.result, run.rates
    sent_bps = [8 * phase.bytes / result.duration_s for phase in (result.tp, result.dp)]
    assert [rates.tp_bps, rates.dp_bps] == pytest.approx(sent_bps)


def test_experts_that_lost_their_partners_have_no_useful_dp_that_was_not_sent(saved, with_a_model):
    settings = "job.model.experts=4", "job.pp=1", "job.dp=4", "job.ep=2", "faults=[{at: 0.5s, fail: n0}]"
    run = ToldRun(read_run(saved(*settings, scenario=with_a_model)))
    assert run.saved.result.model.traced_step.groups == 4
    assert run.saved.result.model.tokens < 20 * 16 * 2048
    began = [0, *(rates.end_s for rates in run.rates)]
    drawn = sum((each.dp_bps + each.dp_lost_bps) * (each.end_s - t) for t, each in zip(began, run.rates, strict=False))
    assert drawn / 8 == pytest.approx(run.saved.result.dp.bytes, rel=0.01)


def test_the_plot_names_each_stage_and_keeps_a_name_as_text(saved, with_a_model):
    run = ToldRun(read_run(saved(scenario=with_a_model)))
    model = replace(run.saved.result.model, name=r"$\nonsense$")
    for chart, stages in (run.step_chart, ["0", "1"]), (step_chart(step_of([], 1, 100)), ["0", "4"]):
        figure = step_figure(chart, model, 4)
        figure.draw_without_rendering()
        assert [label.get_text() for label in figure.axes[0].get_yticklabels()][:2] == stages


def test_the_page_leads_with_the_model_and_draws_its_step(saved, with_a_model, page, no_plots):
    with_a_model["job"]["model"]["name"] = "<b>toy</b>"
    folder = saved(scenario=with_a_model)
    model = read_run(folder).result.model
    page.open(folder)
    assert "<b>toy</b> (814 million parameters) on 16 h100 GPUs: TP-4, PP-2, DP-2" in page.text(".setting")
    assert page.each(".tiles dd")[0] == f"{model.tokens_per_s:,.0f}"
    assert sorted(page.each(".step text.on-backward")) == sorted("01234567" * 2)
    assert page.each(".step path.step-forward", "getComputedStyle(e).stroke") == ["rgb(86, 180, 233)"]
    assert [row[2] for row in page.rows("A step's time and bytes") if "PP" in row[0]] == ["537 MB"]
    assert page.overlapping_texts() == []


def test_a_run_that_failed_in_its_first_step_compares_with_one_that_did_not(saved, with_a_model, page, no_plots):
    failed = saved("faults=[{at: 1ms, fail: [n0, n1, n2]}]", scenario=with_a_model, name="failed")
    page.open(failed)
    assert page.each(".step") == []
    assert not (failed / "step.perfetto.json").exists()
    page.open(saved(scenario=with_a_model), failed)
    assert [row[2] for row in page.rows("Results") if row[0] in ("Tokens a second", "MFU")] == ["0", "0%"]
    assert len(page.each(".step svg")) == 1
