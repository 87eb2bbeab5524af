"""The loaders on the flow engine, against times derived by hand."""

from itertools import pairwise

import pytest

import hbdlab
from hbdlab.core.errors import ExperimentError, InputError

LOADERS = ["download", "per-file", "concurrent", "shards", "striped"]
SCENARIO = {
    # TP takes no time to speak of, so a step that has its data takes 1 s.
    "cluster": {"nodes": 8, "dcn_rate": "8MB/s"},
    "job": {"tp": 4, "groups": 1, "placement": "packed", "steps": 4, "compute": "1s", "tp_bytes": 16},
    # With its tar header a sample is 1,024,000 bytes, which a server sends in 1 s.
    "data": {"samples": 8, "sample_bytes": 1023488, "shard_samples": 8, "batch": 2, "rate": "1024kB/s", "latency": 3},
}


def run(*settings, watch=None):
    return hbdlab.run(SCENARIO, engine="flow", settings=settings, watch=watch)


@pytest.mark.parametrize(
    ("settings", "waited_s"),
    [
        (["data.loader=download"], 3 + 8),
        (["data.loader=per-file"], 8 * (3 + 1) - 3),  # three steps overlap with loading
        (["data.loader=concurrent", "data.concurrency=2"], 4 * (3 + 2) - 3),
        (["data.loader=concurrent", "data.slots=1"], 8 * 3 + 1 - 3),
        (["data.loader=shards"], 3 + 8 - 3),
        (["data.loader=striped", "data.servers=2"], 3 + 4 - 3),
        (["data.loader=striped", "data.servers=4"], 3 + 0.5),  # from the first batch on, the data is ahead
        (["data.loader=striped", "data.servers=4", "cluster.dcn_rate=512kB/s"], 3 + 16 - 3),
    ],
)
def test_the_gpus_wait_as_long_as_latency_and_rate_demand(settings, waited_s):
    result = run(*settings, "data.gpu_hour_cost=9")
    data, run_s = result["data"], waited_s + 4
    assert result["duration_s"] == pytest.approx(run_s, rel=2e-3)
    assert data["samples_per_s"] == pytest.approx(8 / run_s, rel=2e-3)
    assert data["wait_share"] == pytest.approx(waited_s / run_s, rel=5e-3)
    assert data["wait_cost"] == pytest.approx(4 * waited_s / 3600 * 9, rel=5e-3)
    assert data["wait_cost_per_hour"] == pytest.approx(4 * 9 * waited_s / run_s, rel=5e-3)
    assert data["epochs"] == [{"epoch": 1, "samples": 8, "complete": True}]


def test_readers_of_small_files_fall_out_of_step_and_stop_sharing_the_server():
    """With its head an answer is 1,000 bytes, or 0.1 s. Only the first four of the 400 meet at the server."""
    data = "data={loader: per-file, sample_bytes: 928, batch: 100, rate: 10kB/s, latency: 1s}"
    assert run(data, "job.groups=4", "job.steps=1")["data"]["first_batch_s"] == pytest.approx(100 * 1.1 + 0.3, abs=0.1)


def test_the_slowdown_divides_a_server_s_rate_and_not_its_latency():
    assert run("slowdown=10")["duration_s"] == pytest.approx(3 + 80 + 1, rel=1e-3)


def test_a_reader_s_port_is_shared_with_dp_whose_bytes_stay_its_own():
    """Each of two readers streams from a server of its own, as fast as its port allows, all through the run."""
    data = "data={samples: 2000, shard_samples: 1000, sample_bytes: 1MB, batch: 1, servers: 2, latency: 0}"
    job = "job.groups=2", "job.dp=2", "job.dp_bytes=8MB"
    result = run(*job, data)
    assert (result["data"]["dp_alone_s"], result["data"]["dp_loading_s"]) == pytest.approx((1, 2))
    assert result["data"]["dp_slowdown"] == pytest.approx(2)
    assert result["dp"]["bytes"] == result["dp"]["cross_tor_bytes"] == 4 * 8 * 8_000_000


@pytest.mark.parametrize("loader", LOADERS)
@pytest.mark.parametrize("fault", ["n0", "tor1"])
def test_an_epoch_is_completed_when_a_reader_dies_in_the_middle(loader, fault):
    data = f"data={{loader: {loader}, samples: 24, shard_samples: 5, batch: 2, tors: [2, 3]}}"
    result = run("job.groups=2", "job.steps=9", data, f"faults=[{{at: 2.5s, fail: {fault}}}]")
    assert result["groups"] != result["initial_groups"]
    assert result["data"]["samples"] == 9 * 2 * 2 - 2  # one batch died with its reader
    assert result["data"]["epochs"][0] == {"epoch": 1, "samples": 24, "complete": True}
    assert result["data"]["samples_dealt_again"] > 2


@pytest.mark.parametrize("loader", LOADERS)
def test_a_corrupt_shard_stops_the_job_by_name(loader):
    with pytest.raises(ExperimentError, match=r"shard-000001\.tar.* is corrupt.* s0") as failure:
        run(f"data.loader={loader}", "data.shard_samples=4", "data.corrupt=1")
    assert "00000006.bin" in str(failure.value)
    assert failure.value.result["data"]["epochs_done"] == 0


def test_a_corrupt_shard_that_the_job_never_reached_is_noted():
    result = run("job.steps=1", "data.samples=100", "data.shard_samples=100", "data.corrupt=0")
    assert "shard-000000.tar" in result["data"]["notes"][0]


@pytest.mark.parametrize("fault", ["data.faults=[{at: 4s, fail: s1}]", "faults=[{at: 4s, fail: tor1}]"])
def test_a_dead_server_stops_the_job_by_name(fault):
    with pytest.raises(ExperimentError, match="server s1 under tor1 is dead") as failure:
        run("data.loader=striped", fault)
    assert failure.value.result["data"]["servers"][1]["failed_requests"] > 0


def test_a_request_goes_on_where_it_stopped_when_its_server_is_back():
    events = []
    result = run("data.faults=[{at: 5.5s, fail: s0}, {at: 7.45s, repair: s0}]", watch=events.append)
    assert result["duration_s"] == pytest.approx(7.5 + 3 + (8 - 2.5) + 1, rel=1e-3)
    notes = [event["message"] for event in events if event["event"] == "note"]
    assert [note[:30] for note in notes[1::2]] == ["storage server s0 does not ans", "storage server s0 answers agai"]


def test_data_takes_the_other_uplink_once_routes_converge():
    losses = [
        run("data.tors=[1]", "timing.convergence=2s", f"faults=[{{at: 4s, fail: {switch}}}]")["duration_s"] - 12
        for switch in ("agg0", "agg1")
    ]
    assert sorted(losses) == pytest.approx([0, 2], abs=0.01)


def test_a_run_too_long_to_play_out_is_refused():
    with pytest.raises(InputError, match="transfers, above the flow engine's limit"):
        run("job.steps=10000000")


@pytest.mark.parametrize(
    ("key", "values", "gain"), [("loader", LOADERS, 1.15), ("servers", [1, 2, 3, 4], 1.15)], ids=["loaders", "servers"]
)
def test_the_example_gains_at_each_step(key, values, gain):
    results = [hbdlab.run("data-loading", engine="flow", settings=[f"data.{key}={value}"]) for value in values]
    assert all(after > gain * before for before, after in pairwise(r["data"]["samples_per_s"] for r in results))
