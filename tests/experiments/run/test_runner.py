"""The launcher, fed by a stand-in for the packet engine that logs as much as it does, and far quicker."""

import json
import random
import tracemalloc

import pytest

import hbdlab
from hbdlab.emulator.events import Injected, LinkLoads, OpenFlowMessage, Recovered, Started, Steps, Traffic
from hbdlab.experiments.report import series
from hbdlab.experiments.result import medians
from hbdlab.experiments.run import runner
from hbdlab.experiments.scenario import to_spec


class ScriptedEngine:
    slowdown = 64_000

    def __init__(self, scenario, events):
        self.spec = to_spec(scenario, self.slowdown)
        self._events = events

    def run(self, emit, logs):
        for event in self._events:
            emit(event)

    def warnings(self, sizes):
        return []


@pytest.fixture
def run_with(monkeypatch):
    def run(events, **options):
        monkeypatch.setattr(runner, "prepare", lambda engine, scenario, *_: ScriptedEngine(scenario, events))
        return hbdlab.run("failover", **options)

    return run


def long_log(steps):
    """No two steps take the same time."""
    chance = random.Random(0)
    yield Started(0.0)
    for n in range(1, steps + 1):
        yield Steps(n, n - chance.uniform(0.9, 0.91), n, 1, 2, chance.uniform(0.5, 0.51), chance.uniform(0.2, 0.21))
        yield Traffic(n, 1000 * n, 100 * n, 10 * n)
        yield LinkLoads(n, {"tor0-agg0": [10 * n, 10 * n]})
        yield OpenFlowMessage(n, "n0", "flow-mod", "add")
        if n == 100:
            yield Injected(n, "fail n1", "fail", ["n1"], 0)
            yield Recovered(n, "fail n1", 1, 2, 2, 2, 1)


@pytest.mark.parametrize("with_files", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_ten_times_the_events_take_no_more_memory(run_with, monkeypatch, tmp_path, with_files):
    # Lower bounds let a short log reach them all.
    monkeypatch.setattr(medians, "MOST_DISTINCT", 200)
    monkeypatch.setattr(series, "PLOT_POINTS", 200)
    monkeypatch.setattr(series, "CHART_POINTS", 200)
    monkeypatch.setattr("hbdlab.experiments.report.link_loads.MAX_LOADS", 5000)

    def peak_bytes(steps):
        tracemalloc.start()
        try:
            result = run_with(long_log(steps), out=tmp_path if with_files else None, overwrite=True)
            assert result["steps_done"] == steps
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    run_with(long_log(200), out=tmp_path if with_files else None)  # imports and caches
    short = peak_bytes(600)
    added_events = 4 * (6000 - 600)
    # Keeping even one float of each event would take 32 bytes.
    assert peak_bytes(6000) - short < 16 * added_events


def test_a_wrong_element_fails_the_run_and_keeps_its_result(run_with):
    with pytest.raises(hbdlab.ExperimentError, match="3 elements came out wrong") as raised:
        run_with([Started(0.0), Steps(1, 0, 1, 1, 2, 0.5, 0.2, tp_wrong=1, dp_wrong=2)])
    assert (raised.value.result["status"], raised.value.result["dp"]["wrong"]) == ("failed", 2)


def test_watch_is_given_the_lines_of_the_log(run_with, tmp_path):
    watched = []
    run_with(long_log(3), out=tmp_path, watch=watched.append)
    assert watched == [json.loads(line) for line in (tmp_path / "events.jsonl").read_text().splitlines()]


@pytest.mark.parametrize(("steps", "kept"), [(3, True), (None, False)])
def test_an_interrupted_run_keeps_its_result_unless_nothing_had_happened(run_with, tmp_path, steps, kept):
    def interrupted():
        yield OpenFlowMessage(-1, "n0", "connected", "")
        yield from long_log(steps) if steps else ()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_with(interrupted(), out=tmp_path)
    if kept:
        result = json.loads((tmp_path / "result.json").read_text())
        assert (result["status"], result["steps_done"]) == ("interrupted", steps)
    else:
        assert list(tmp_path.iterdir()) == []
