"""The event log alone gives the result."""

import json
from contextlib import suppress

import pytest

import hbdlab
from hbdlab.experiments.result.rebuilt import rebuild_result
from hbdlab.experiments.run import rivals

ROLLS_BACK = ["job.checkpoint_interval=1s", "job.restart_time=1s"]


@pytest.fixture(autouse=True)
def no_plots(monkeypatch):
    monkeypatch.setattr("hbdlab.experiments.run.folder._draw", lambda *_: {})


def both_results(folder):
    written = json.loads((folder / "result.json").read_text())
    return written | {"startup_s": None}, json.loads(json.dumps(rebuild_result(folder / "events.jsonl").document()))


@pytest.mark.parametrize(
    ("scenario", "options"),
    [
        ("failover", {"sizes": "1KiB:4KiB"}),
        ("failover", {"settings": ROLLS_BACK}),
        ("failover", {"settings": ["faults=[{at: 1s, fail: [n0, n1, n2, n3, n4, n5]}]"]}),
        ("failover", {"settings": ["cluster.fabric=fat-tree", "cluster.dcn=rail"]}),
        ("rolling-nics", {}),
        ("data-loading", {}),
        ("dead-tor", {}),
    ],
)
def test_the_rebuilt_result_is_the_one_that_the_run_wrote(tmp_path, scenario, options):
    with suppress(hbdlab.ExperimentError):
        hbdlab.run(scenario, engine="flow", out=tmp_path, **options)
    written, rebuilt = both_results(tmp_path)
    assert rebuilt == written


def test_rebuilding_needs_no_plugin_and_passes_over_half_a_line(tmp_path):
    plugin = tmp_path / "mine.py"
    plugin.write_text("def first(cluster, demand, damage):\n    return [[0, 1, 2], [4, 5, 6]]\n")
    hbdlab.run("failover", engine="flow", settings=[f"job.placement={plugin}:first"], out=tmp_path / "out")
    plugin.unlink()
    log = tmp_path / "out/events.jsonl"
    log.write_bytes(log.read_bytes()[:-10])
    written, rebuilt = both_results(tmp_path / "out")
    assert rebuilt | {"status": "done", "warnings": []} == written
    assert rebuilt["status"] == "interrupted"
    assert "leave out 1 damaged line" in rebuilt["warnings"][-1]


def test_the_rivals_that_ran_before_an_interruption_are_kept(tmp_path, monkeypatch):
    names, row = [], rivals._RivalRuns.row

    def two_and_no_more(self, name):
        if len(names) == 2:
            raise KeyboardInterrupt
        names.append(name)
        return row(self, name)

    monkeypatch.setattr(rivals._RivalRuns, "row", two_and_no_more)
    with pytest.raises(KeyboardInterrupt):
        hbdlab.run("failover", engine="flow", settings=ROLLS_BACK, out=tmp_path)
    written, rebuilt = both_results(tmp_path)
    assert rebuilt == written
    assert set(names) <= {each["architecture"] for each in written["goodput"]["rows"]}


def test_an_error_in_the_callers_watch_loses_no_result(tmp_path):
    def watch(event):
        if event["event"] == "fault":
            raise LookupError("mine")

    with pytest.raises(LookupError):
        hbdlab.run("failover", engine="flow", out=tmp_path, watch=watch)
    written, _ = both_results(tmp_path)
    assert (written["status"], written["error"], written["steps_done"] > 0) == ("failed", "mine", True)


def test_the_zeros_that_a_power_cut_leaves_are_one_damaged_line(tmp_path):
    hbdlab.run("failover", engine="flow", out=tmp_path)
    with (tmp_path / "events.jsonl").open("ab") as log:
        log.write(bytes(4096))
    written, rebuilt = both_results(tmp_path)
    assert rebuilt | {"warnings": []} == written
    assert "leave out 1 damaged line" in rebuilt["warnings"][-1]


def test_a_search_of_the_log_for_an_events_name_finds_only_that_event(tmp_path):
    hbdlab.run("failover", engine="flow", out=tmp_path)
    lines = (tmp_path / "events.jsonl").read_text().splitlines()
    assert {json.loads(line)["event"] for line in lines if '"steps"' in line} == {"steps"}


def test_a_damaged_scenario_in_the_log_is_named(tmp_path):
    hbdlab.run("failover", engine="flow", out=tmp_path)
    log = tmp_path / "events.jsonl"
    log.write_text(log.read_text().replace('"scenario":"{', '"scenario":"'))
    with pytest.raises(hbdlab.InputError, match="damaged in the line that says what was run"):
        rebuild_result(log)
