import csv
import json

import pytest
from scipy import stats

from hbdlab.core.errors import InputError
from hbdlab.experiments.run.runner import run
from hbdlab.experiments.sweep import sweep
from hbdlab.experiments.sweep.table import shown_rows


def read_csv(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def test_the_csv_has_a_row_for_each_point_with_its_closed_form(scenario, tmp_path):
    sweep(scenario, {"job.tp": [4, 8], "job.tp_bytes": ["1MB", "2MB"]}, out=tmp_path, plot=["png", "svg"])
    rows = read_csv(tmp_path / "sweep.csv")
    assert [(row["job.tp"], row["job.tp_bytes"]) for row in rows] == [
        (tp, size) for tp in "48" for size in ("1000000", "2000000")
    ]
    assert [float(row["step_s"]) for row in rows] == pytest.approx([0.75, 1.5, 0.875, 1.75])
    assert (tmp_path / "sweep.png").read_bytes().startswith(b"\x89PNG")
    assert "job.tp_bytes=2MB" in (tmp_path / "sweep.svg").read_text()


def test_repeats_take_successive_seeds_and_give_students_interval(scenario):
    settings = ["job.dp=2", "job.placement=random", "cluster.nodes_per_tor=1", "cluster.dcn_rate=100kB/s"]
    (row,) = sweep(scenario | {"seed": 10}, repeats=6, settings=settings)["rows"]
    times = [run(scenario | {"seed": seed}, engine="flow", settings=settings)["duration_s"] for seed in range(10, 16)]
    assert len(set(times)) > 1
    interval = stats.ttest_1samp(times, 0).confidence_interval(0.95)
    assert (row["runs"], row["duration_s_low"], row["duration_s_high"]) == pytest.approx((6, *interval))


def test_a_bad_value_a_stalled_job_and_a_dead_worker_each_fail_their_own_point(scenario, placements, tmp_path):
    jobs = [
        {"tp": 10},
        {"tp": 32},  # it cannot do without n1
        {"tp": 8, "placement": f"{placements}:fatal"},
        {"tp": 8, "tp_bytes": "1MB", "groups": 1, "steps": 1},
    ]
    found = sweep(scenario | {"faults": [{"at": 1, "fail": "n1"}]}, {"job": jobs}, jobs=1, out=tmp_path / "out")
    for failed, words in zip(found["failed"], ["not a multiple", "no TP group", "ended with status 7"], strict=True):
        assert words in failed["error"]
    rows = read_csv(tmp_path / "out/sweep.csv")
    assert [(row["runs"], row["failed"], row["step_s"]) for row in rows] == [("0", "1", "")] * 3 + [("1", "0", "0.875")]


def test_a_sweep_of_which_no_point_can_start_is_bad_input_and_leaves_nothing(scenario, tmp_path):
    with pytest.raises(InputError, match="limit of 2,097,152"):
        sweep(scenario, {"cluster.nodes": [600_000, 700_000]}, out=tmp_path / "out")
    assert not list(tmp_path.glob("out/sweep.*"))


def test_flow_points_run_side_by_side(scenario, placements):
    found = sweep(scenario, {"job.steps": [1, 2]}, settings=[f"job.placement={placements}:in_company"], jobs=2)
    assert (found["failed"], [row["steps_done"] for row in found["rows"]]) == ([], [1, 2])


def test_an_interrupted_sweep_keeps_its_rows_and_resumes_with_the_rest(scenario, placements, tmp_path):
    def interrupt(ended, failed, total):
        if ended == 2:
            raise KeyboardInterrupt

    options = {"settings": [f"job.placement={placements}:noted"], "jobs": 1, "out": tmp_path / "out", "plot": []}
    with pytest.raises(KeyboardInterrupt):
        sweep(scenario, {"job.steps": [1, 2, 3]}, progress=interrupt, **options)
    assert [row["runs"] for row in read_csv(tmp_path / "out/sweep.csv")] == ["1", "1", "0"]
    assert not json.loads((tmp_path / "out/sweep.json").read_text())["complete"]
    with (tmp_path / "out/runs.jsonl").open("a") as journal:
        journal.write('{"run": "cut short by a ki')
    (tmp_path / "calls").unlink()

    found = sweep(scenario, {"job.steps": [1, 2, 3, 4]}, **options)
    assert (found["resumed"], [row["steps_done"] for row in found["rows"]]) == (2, [1, 2, 3, 4])
    assert len((tmp_path / "calls").read_text().split()) == 2
    assert len([json.loads(line) for line in (tmp_path / "out/runs.jsonl").read_text().splitlines()]) == 4

    placements.write_text(placements.read_text() + "# edited\n")
    before = (tmp_path / "out/sweep.csv").read_bytes()
    with pytest.raises(InputError, match="not part of this sweep"):
        sweep(scenario, {"job.steps": [1, 2, 3, 4]}, **options)
    assert (tmp_path / "out/sweep.csv").read_bytes() == before
    assert sweep(scenario, {"job.steps": [1]}, overwrite=True, **options)["resumed"] == 0


def test_a_folder_with_other_files_is_not_written_to(scenario, tmp_path):
    (tmp_path / "sweep.csv").write_text("mine")
    with pytest.raises(InputError, match="already holds files"):
        sweep(scenario, {"cluster.k": [1, 2]}, out=tmp_path)
    assert (tmp_path / "sweep.csv").read_text() == "mine"


@pytest.mark.parametrize("option", [{"jobs": 2}, {"scheduler": "never dialled"}])
def test_packet_points_refuse_to_run_side_by_side(scenario, option):
    with pytest.raises(InputError, match="one at a time"):
        sweep(scenario, {"cluster.k": [1, 2]}, engine="packet", **option)


@pytest.mark.packets
@pytest.mark.any_pace
def test_a_sweep_can_put_the_two_engines_side_by_side():
    scenario = {"cluster": {"nodes": 3}, "slowdown": 640_000, "job": {"tp": 4, "groups": 1, "tp_bytes": "64KiB"}}
    found = sweep(scenario, {"engine": ["flow", "packet"], "job.steps": [2]})
    assert found["failed"] == []
    assert [(row["engine"], row["steps_done"]) for row in found["rows"]] == [("flow", 2), ("packet", 2)]
    assert [row["tp.wrong"] for row in shown_rows(found)] == [None, 0]


def test_what_was_assumed_to_read_a_trace_is_among_the_warnings(scenario, tmp_path):
    (tmp_path / "log.csv").write_text("node_id,event_time,event_type\nn7,1,fault_end\n")
    traced = scenario | {"trace": {"file": str(tmp_path / "log.csv"), "compress": 86_400}}
    sweep(traced, {"seed": [1]}, out=tmp_path / "out")
    assert "down from day 0" in " ".join(json.loads((tmp_path / "out/sweep.json").read_text())["warnings"])


@pytest.mark.parametrize("show", [[], ["step_s"]])
@pytest.mark.parametrize("worker_dies", [False, True])
def test_a_sweep_of_failures_is_drawn_and_keeps_its_rows_when_interrupted(
    scenario, placements, tmp_path, worker_dies, show
):
    def interrupt(ended, failed, total):
        if failed:
            raise KeyboardInterrupt

    failing = [f"job.placement={placements}:fatal"] if worker_dies else ["job.tp=32", "job.groups=1"]
    options = {"settings": [*failing, "faults=[{at: 1, fail: n1}]"], "out": tmp_path / "out", "plot": "svg", "jobs": 1}
    if show:
        sweep(scenario, {"seed": [1]}, show=show, **options)
    else:
        with pytest.raises(KeyboardInterrupt):
            sweep(scenario, {"seed": [1, 2]}, progress=interrupt, **options)
    assert read_csv(tmp_path / "out/sweep.csv")[0]["failed"] == "1"
    assert ("failed, no figure" if worker_dies or show else "a run failed") in (tmp_path / "out/sweep.svg").read_text()


def test_the_rows_on_disk_are_those_so_far_and_never_those_that_were_overwritten(scenario, tmp_path, monkeypatch):
    monkeypatch.setattr("hbdlab.experiments.saving._EVERY_S", 0)
    (tmp_path / "sweep.csv").write_text("runs\nold")
    on_disk = []

    def look(ended, failed, total):
        on_disk.append([row["runs"] for path in tmp_path.glob("sweep.csv") for row in read_csv(path)])

    sweep(scenario, {"seed": [1, 2]}, out=tmp_path, overwrite=True, jobs=1, plot=[], progress=look)
    assert on_disk == [[], [], ["1", "0"]]


def test_python_functions_are_labelled_with_their_names(scenario):
    def pairs(cluster, demand, damage):
        return [(0, 1), (2, 3)]

    functions = [pairs, lambda *_: [(0, 1)], lambda *_: [(4, 5), (6, 7)]]
    rows = sweep(scenario, {"job.placement": functions}, jobs=1)["rows"]
    assert [row["job.placement"] for row in rows] == ["pairs", "function 1", "function 2"]
    assert [row["failed"] for row in rows] == [0, 0, 0]
