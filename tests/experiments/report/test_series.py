import json

import pytest

from hbdlab.experiments.report import series
from hbdlab.experiments.report.link_loads import link_loads
from hbdlab.experiments.report.saved import read_run
from hbdlab.experiments.report.useful import work_rates


def test_a_stall_shows_as_no_groups(saved):
    nodes = "[n0, n1, n2, n3, n4, n5]"
    run = read_run(saved(f"faults=[{{at: 1s, fail: {nodes}}}, {{at: 11s, repair: {nodes}}}]"))
    assert [(round(end), groups) for end, groups in series.group_counts(run)] == [(1, 2), (11, 0), (15, 2)]


def test_link_loads_are_means_between_faults_though_packet_runs_log_only_changes(saved):
    folder = saved(result={"engine": "packet", "duration_s": 6})
    lines = [
        '{"event": "fault", "t": 2, "fault": "fail n1", "kind": "fail", "targets": ["n1"], "value": 0}',
        *(
            f'{{"event": "traffic", "t": {t}, "hbd_bytes": 0, "dp_bytes": 0, "cross_tor_bytes": 0}}'
            for t in range(1, 7)
        ),
        '{"event": "links", "t": 1, "bytes": {}}',
        '{"event": "links", "t": 4, "bytes": {"tor0-agg0": [6250000, 625000]}}',
    ]
    (folder / "events.jsonl").write_text("\n".join(lines))
    loads = link_loads(read_run(folder))
    before, after = (loads["intervals"][place] for place in loads["after"])
    assert (before["began"], before["end"], any(before["loads"])) == (0, 2, False)
    assert (after["began"], after["end"], after["loads"][:3]) == (2, 6, [1000, 100, 0])
    assert loads["peak"] == pytest.approx(0.5)  # 50 Mbit in 4 s, on one of two uplinks for 8 GPUs of 6.25 Mbit/s


def test_samples_that_were_logged_out_of_order_give_the_same_series(saved):
    folder = saved()
    run = read_run(folder)
    in_order = work_rates(run, 500), link_loads(run), series.group_counts(run)
    lines = (folder / "events.jsonl").read_text().splitlines()
    latest_first = sorted(lines, key=lambda line: -json.loads(line)["t"])
    (folder / "events.jsonl").write_text("\n".join(latest_first))
    run = read_run(folder)
    assert (work_rates(run, 500), link_loads(run), series.group_counts(run)) == in_order


def test_a_fault_long_after_the_job_changes_none_of_its_charts(saved):
    alone = read_run(saved("faults=[]", name="alone"))
    late = read_run(saved("faults=[{at: 1h, fail: [n0, n1, n2, n3]}, {at: 1d, repair: n0}]"))
    assert late.log.end_s >= 86400
    for figures in (series.job_end_s, series.group_counts, series.shortage, lambda run: work_rates(run, 500)):
        assert figures(late) == figures(alone)


def test_a_packet_runs_wait_for_a_late_fault_does_not_thin_its_link_loads(saved):
    folder = saved(result={"engine": "packet", "duration_s": 4})
    lines = [
        '{"event": "links", "t": 4.1, "bytes": {"tor0-agg0": [6250000, 0]}}',
        '{"event": "fault", "t": 60, "fault": "fail n1", "kind": "fail", "targets": ["n1"], "value": 0}',
        '{"event": "traffic", "t": 60, "hbd_bytes": 0, "dp_bytes": 0, "cross_tor_bytes": 0}',
    ]
    (folder / "events.jsonl").write_text("\n".join(lines))
    assert link_loads(read_run(folder))["peak"] == pytest.approx(0.5)  # 50 Mbit in the job's 4 s


def test_a_group_is_missing_from_the_moment_that_its_node_hangs(saved):
    # n3 is a spare.
    faults = "faults=[{at: 1s, hang: [n1, n2, n3]}, {at: 2s, repair: n1}, {at: 3s, repair: n2}]"
    assert series.shortage(read_run(saved(faults))) == (2.0, 1, 1.0)
