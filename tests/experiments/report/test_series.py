import json
from itertools import pairwise

import pytest

from hbdlab.experiments.report import series
from hbdlab.experiments.report.saved import read_run

RING_BPS = 24 * 100e6
"""Two groups of 12 GPUs at 100 Mbit/s each."""
TP_S, DP_S = 2 * 11 / 12 * 8 * 2**21 / 100e6, 8 * 2**17 / 6.25e6


def test_throughput_is_the_rings_rate_for_the_share_of_a_step_that_tp_takes(saved):
    rates = series.throughput(read_run(saved("faults=[]")))
    assert [tp for _, tp, _, _ in rates] == pytest.approx([RING_BPS * TP_S / (TP_S + DP_S)] * len(rates), rel=1e-3)


def test_thinning_keeps_every_byte_and_makes_no_spike_of_part_of_a_step(saved):
    run = read_run(
        saved("job.compute=5s", "job.steps=2000", "random_faults={count: 2, over: 9000s}", "cluster.nodes=12")
    )
    rates = series.throughput(run)
    sent = sum((now[0] - last[0]) * now[1] / 8 for last, now in pairwise([[0], *rates]))
    assert sent == pytest.approx(run.result.tp.bytes, rel=1e-3)
    assert max(tp for _, tp, _, _ in rates) < 1.5 * RING_BPS * TP_S / (5 + TP_S + DP_S)


def test_a_stall_shows_as_no_traffic_and_no_groups(saved):
    nodes = "[n0, n1, n2, n3, n4, n5]"
    run = read_run(saved(f"faults=[{{at: 1s, fail: {nodes}}}, {{at: 11s, repair: {nodes}}}]"))
    assert next(tp for end, tp, _, _ in series.throughput(run) if end > 6) == 0
    assert [(round(end), groups) for end, groups in series.group_counts(run)] == [(1, 2), (11, 0), (15, 2)]


def test_link_loads_are_means_between_faults_though_packet_runs_log_only_changes(saved):
    folder = saved(result={"engine": "packet"})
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
    loads = series.link_loads(read_run(folder))
    before, after = (loads["intervals"][place] for place in loads["after"])
    assert (before["began"], before["end"], any(before["loads"])) == (0, 2, False)
    assert (after["began"], after["end"], after["loads"][:3]) == (2, 6, [1000, 100, 0])
    assert loads["peak"] == pytest.approx(0.5)  # 50 Mbit in 4 s, on one of two uplinks for 8 GPUs of 6.25 Mbit/s


def test_samples_that_were_logged_out_of_order_give_the_same_series(saved):
    folder = saved()
    run = read_run(folder)
    in_order = series.throughput(run), series.link_loads(run), series.group_counts(run)
    lines = (folder / "events.jsonl").read_text().splitlines()
    latest_first = sorted(lines, key=lambda line: -json.loads(line)["t"])
    (folder / "events.jsonl").write_text("\n".join(latest_first))
    run = read_run(folder)
    assert (series.throughput(run), series.link_loads(run), series.group_counts(run)) == in_order
