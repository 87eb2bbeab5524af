"""Steps with nothing broken, against times and bytes derived by hand."""

import pytest

from hbdlab.core.errors import InputError


@pytest.mark.parametrize("ranks", [4, 8, 32])
def test_one_ring_takes_the_closed_form(flow, ranks):
    (steps,) = flow(f"job.tp={ranks}", "job.groups=1", "cluster.hop_latency=3ms")["steps"]
    assert steps.tp_s == pytest.approx(2 * (ranks - 1) * (0.003 + 1e6 / (ranks * 2e6)), rel=1e-12)


@pytest.mark.parametrize(
    ("collective", "seconds"),
    # All-to-all: a port relays blocks of 125 kB that go 1, 2 and 3 hops, and half of the one that goes 4.
    [("all-gather", 7 / 16), ("reduce-scatter", 7 / 16), ("all-to-all", (1 + 2 + 3 + 4 / 2) * 0.125)],
)
def test_each_collective_takes_the_time_of_its_bytes(flow, collective, seconds):
    assert flow(f"job.collective={collective}")["steps"][0].tp_s == pytest.approx(seconds)


def test_a_step_is_compute_then_tp_then_dp(flow):
    log = flow("job.dp=2", "job.compute=125ms", "cluster.uplinks=1")
    (steps,) = log["steps"]
    assert (steps.count, steps.groups, steps.interrupted) == (3, 2, False)
    assert (steps.tp_s, steps.dp_s, steps.t) == pytest.approx((0.875, 0.5, 4.5))
    traffic = log["traffic"][-1]
    assert (traffic.hbd_bytes, traffic.dp_bytes) == (3 * 16 * 1_750_000, 3 * 16 * 500_000)
    # n0 to n3 sit under four different ToRs, so every DP byte leaves its own.
    assert traffic.cross_tor_bytes == traffic.dp_bytes
    assert log["links"][-1].bytes == {f"tor{tor}-agg0": [3 * 4 * 500_000] * 2 for tor in range(4)}


def test_dp_under_one_tor_leaves_the_uplinks_idle(flow):
    log = flow("job.dp=2", "job.groups=4", "cluster.oversubscription=100")
    assert log["steps"][0].dp_s == pytest.approx(0.5)
    assert (log["traffic"][-1].cross_tor_bytes, log["links"][-1].bytes) == (0, {})


def test_oversubscription_slows_dp_across_tors(flow):
    # A ToR's one uplink has 8 / 6 MB/s for four GPUs.
    assert flow("job.dp=2", "cluster.uplinks=1", "cluster.oversubscription=6")["steps"][0].dp_s == pytest.approx(1.5)


def test_a_dp_ring_pays_the_latency_of_every_link_that_it_crosses(flow):
    settings = "job.dp=4", "job.groups=4", "cluster.nodes_per_tor=1", "cluster.uplinks=1", "cluster.hop_latency=1ms"
    assert flow(*settings)["steps"][0].dp_s == pytest.approx(2 * 3 * (4 * 0.001 + 0.125))


def test_ecmp_collisions_follow_the_seed(flow):
    # Four flows leave each ToR by two uplinks of 2 MB/s, so the most crowded one has two, three or four of them.
    times = [flow("job.dp=2", "cluster.nodes_per_tor=1", f"seed={seed}")["steps"][0].dp_s for seed in [0, *range(12)]]
    assert times[0] == times[1]
    assert {0.75, 1.0} <= {round(time, 9) for time in times} <= {0.5, 0.75, 1.0}


def test_a_short_dp_set_sends_less(flow):
    log = flow("cluster.nodes=10", "job.groups=5", "job.dp=3", "job.dp_bytes=600kB", "job.steps=1")
    assert log["traffic"][-1].dp_bytes == 24 * 800_000 + 16 * 600_000


def test_identical_steps_are_run_once(flow):
    (steps,) = flow("job.steps=1e12")["steps"]
    assert (steps.step, steps.count, steps.t) == (1, 10**12, pytest.approx(0.875e12))


def test_a_cluster_above_the_limit_is_refused_with_the_limit(flow):
    with pytest.raises(InputError, match="limit of 2,097,152; use at most 524,288 nodes"):
        flow("cluster.nodes=524289")
