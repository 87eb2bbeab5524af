"""TP on the rivals, against times, bytes and link loads derived by hand.

A GPU has 2 MB/s of HBD and 1 MB/s of DCN, and TP works on 1 MB.
"""

import numpy as np
import pytest

from hbdlab import InputError, run

KINDS = ["all-reduce", "all-gather", "reduce-scatter", "all-to-all"]
SWITCHES = ["dgx", "nvl-36", "nvl-72", "nvl-576", "big-switch"]
RINGS = ["sip-ring", "tpuv4", "tpuv3", "dojo"]
ONE_UPLINK = "cluster.uplinks=1", "cluster.nodes_per_tor=1"
"""Node i is alone under ToR i, whose uplink has 4 MB/s."""


def bus_bytes(kind, ranks):
    return (2 if kind == "all-reduce" else 1) * (ranks - 1) / ranks * 1e6


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("fabric", SWITCHES + RINGS)
def test_inside_the_hbd_a_collective_has_its_closed_form_and_leaves_the_dcn_idle(flow, fabric, kind):
    log = flow(f"cluster.fabric={fabric}", "cluster.nodes=16", f"job.collective={kind}")
    # Round a ring of 8, a GPU sends blocks of 125 kB that go 1, 2 and 3 hops each way, and one that goes 4.
    sent = 16 * 125_000 if fabric in RINGS and kind == "all-to-all" else bus_bytes(kind, 8)
    assert log["steps"][0].tp_s == pytest.approx(sent / 2e6, rel=1e-12)
    assert (log["traffic"][-1].hbd_bytes, log["links"][-1].bytes) == (3 * 16 * sent, {})


@pytest.mark.parametrize("kind", KINDS)
def test_the_fat_tree_alone_has_the_dcns_rate(flow, kind):
    log = flow("cluster.fabric=fat-tree", *ONE_UPLINK, f"job.collective={kind}")
    (steps,), traffic = log["steps"], log["traffic"][-1]
    assert (steps.count, steps.tp_s) == (3, pytest.approx(bus_bytes(kind, 8) / 1e6))
    assert (traffic.hbd_bytes, traffic.dp_bytes, traffic.cross_tor_bytes) == (3 * 16 * bus_bytes(kind, 8), 0, 0)
    # A ring leaves each node once. In all-to-all, each of its four GPUs sends a block to each of the other node's.
    leaving = 16 * 125_000 if kind == "all-to-all" else bus_bytes(kind, 8)
    assert log["links"][-1].bytes == {f"tor{tor}-agg0": [3 * leaving] * 2 for tor in range(4)}


@pytest.mark.parametrize("kind", KINDS)
def test_a_group_of_two_domains_crosses_the_dcn_only_between_them(flow, kind):
    log = flow("cluster.fabric=dgx", *ONE_UPLINK, "job.tp=16", "job.groups=1", "job.steps=1", f"job.collective={kind}")
    if kind == "all-to-all":  # 8 of a GPU's 15 blocks take its DCN port
        seconds, loads = 0.5, {f"tor{tor}-agg0": [4 * 500_000] * 2 for tor in range(4)}
    else:  # n1 sends to n2, and n3 to n0
        sent = bus_bytes(kind, 16)
        seconds, loads = sent / 1e6, {f"tor{tor}-agg0": [sent, 0] if tor % 2 else [0, sent] for tor in range(4)}
    assert (log["steps"][0].tp_s, log["links"][-1].bytes) == (pytest.approx(seconds), loads)
    assert log["traffic"][-1].hbd_bytes == 16 * bus_bytes(kind, 16)


@pytest.mark.parametrize(
    ("settings", "links"),
    [
        (["cluster.fabric=nvl-36"], 14 * 2),
        (["cluster.fabric=nvl-36", "job.collective=all-to-all"], 2),
        # Of the ring's 8 hops, 6 stay under a ToR and 2 go over the aggregation switch.
        (["cluster.fabric=fat-tree"], 14 * (6 * 2 + 2 * 4) / 8),
        (["cluster.fabric=fat-tree", "job.collective=all-to-all"], 4),
        (["cluster.fabric=switch", "cluster.domain=4"], 14 * (6 * 2 + 2 * 4) / 8),
    ],
)
def test_every_link_in_a_row_costs_its_latency(flow, settings, links):
    without, delayed = (flow(*settings, *ONE_UPLINK, f"cluster.hop_latency={ms}ms")["steps"][0].tp_s for ms in (0, 1))
    assert delayed - without == pytest.approx(links * 1e-3)


def test_groups_that_share_an_uplink_slow_each_other(flow):
    # n0 and n4 share a ToR, whose uplink has 1 MB/s. So a third group contends with the first.
    crowded = "cluster.fabric=fat-tree", "cluster.uplinks=1", "cluster.oversubscription=8", "job.steps=1"
    assert flow(*crowded)["steps"][0].tp_s == pytest.approx(1.75)
    assert flow(*crowded, "job.groups=3")["steps"][0].tp_s == pytest.approx(3.5)


def test_a_step_waits_for_the_slowest_group_and_reports_the_median(flow):
    slow = {"at": 0, "slow": ["tor0", "agg0"], "to": "12.5%"}
    (steps,) = flow("cluster.fabric=fat-tree", *ONE_UPLINK, "job.groups=3", "job.steps=1", faults=[slow])["steps"]
    assert (steps.t, steps.tp_s) == pytest.approx((3.5, 1.75))


def test_tp_and_dp_are_counted_apart_and_the_links_carry_both(flow):
    log = flow("cluster.fabric=fat-tree", *ONE_UPLINK, "job.dp=2", "job.steps=1e9")
    (steps,), traffic = log["steps"], log["traffic"][-1]
    assert steps.t == pytest.approx(2.25e9)
    assert (traffic.hbd_bytes, traffic.dp_bytes, traffic.cross_tor_bytes) == pytest.approx((28e15, 8e15, 8e15))
    assert log["links"][-1].bytes["tor0-agg0"] == pytest.approx([(1.75e6 + 4 * 5e5) * 1e9] * 2)


def test_a_spanning_group_stalls_on_a_dead_switch_until_the_routes_converge(flow):
    settings = "cluster.fabric=fat-tree", "job.groups=1", "job.steps=1", "timing.convergence=300ms"
    used = next(iter(flow(*settings)["links"][-1].bytes)).split("-")[1]
    log = flow(*settings, faults=[{"at": 1, "fail": used}])
    assert log["steps"][0].t == pytest.approx(1.75 + 0.3)
    assert log["links"][-1].bytes[f"tor0-{used}"][0] in (0, 1_000_000)
    assert np.sum(list(log["links"][-1].bytes.values())) == 4 * 1_750_000


def test_a_broken_spanning_group_stops_sending_and_the_other_goes_on(flow):
    log = flow("cluster.fabric=fat-tree", *ONE_UPLINK, "job.steps=1", faults=[{"at": 1, "fail": "n0"}])
    loads = log["links"][-1].bytes
    assert (loads["tor0-agg0"], loads["tor2-agg0"]) == ([1_000_000] * 2, [1_750_000] * 2)
    assert loads["tor1-agg0"] == [2_750_000] * 2
    assert log["traffic"][0].hbd_bytes == 16 * 1_000_000
    assert log["traffic"][-1].hbd_bytes == 8 * 1_000_000 + 16 * 1_750_000


def test_the_only_spanning_group_can_break(flow):
    log = flow("cluster.fabric=fat-tree", "job.groups=1", "job.steps=1", faults=[{"at": 1, "fail": "n0"}])
    assert log["steps"][0].t == pytest.approx(log["rings"][-1].t + 1.75)


@pytest.mark.parametrize(
    ("settings", "slowed", "seconds"),
    [
        (["cluster.fabric=nvl-36"], "hbd0", 0.875 * 4),
        (["cluster.fabric=tpuv4", "cluster.nodes=16"], "hbd0", 0.875 * 4),
        (["cluster.fabric=sip-ring"], ["n0", "n1"], 0.875 * 4),
        (["cluster.fabric=dgx"], "hbd1", 0.875),
        # At a quarter, the domain's 0.5 MB/s is below the DCN's rate.
        (["cluster.fabric=dgx", "job.tp=16"], "hbd1", 1.875 * 2),
        (["cluster.fabric=dgx", "job.tp=16", "job.collective=all-to-all"], "hbd1", 7 / 16 * 2),
    ],
)
def test_a_slow_part_sets_its_groups_pace_until_it_is_repaired(flow, settings, slowed, seconds):
    healthy = flow(*settings, "job.groups=1")["steps"][0].tp_s
    cure = "repair" if isinstance(slowed, str) else "mend"
    faults = [{"at": 0, "slow": slowed, "to": "25%"}, {"at": seconds, cure: slowed}]
    first, *_, last = flow(*settings, "job.groups=1", faults=faults)["steps"]
    assert (first.tp_s, last.tp_s) == pytest.approx((seconds, healthy))


def test_a_dead_domain_switch_takes_its_nodes_until_it_is_repaired(flow):
    settings = "cluster.fabric=switch", "cluster.domain=16", "job.groups=4"
    log = flow(*settings, faults=[{"at": 0.1, "fail": "hbd1"}])
    assert log.groups == {"n0 n1", "n2 n3"}
    assert len(flow(*settings, faults=[{"at": 0.1, "fail": "hbd1"}, {"at": 1, "repair": "hbd1"}]).groups) == 4


def test_a_cut_fixed_ring_moves_to_a_spare_one(flow):
    assert "n0 n1" not in (groups := flow("cluster.fabric=sip-ring", faults=[{"at": 0.1, "cut": ["n1", "n0"]}]).groups)
    assert len(groups) == 2


def test_a_spoilt_tile_slows_the_step(flow):
    log = flow("cluster.fabric=dojo", "job.groups=3", faults=[{"at": 0, "fail": "n7"}])
    # Of a 2 x 2 mesh, two tiles lie beside the last one.
    assert log["steps"][-1].step_s == pytest.approx(0.875 / 0.75)


def test_data_shares_the_dcn_with_spanning_tp():
    """A loader that reads ahead takes its share of the first GPU's port."""
    settings = ["job.tp=8", "job.groups=2", "job.dp=1", "cluster.fabric=fat-tree", "data.rate=1600Gbps"]
    events = []
    run("data-loading", engine="flow", settings=settings, watch=events.append)
    times = [event["tp_s"] for event in events if event["event"] == "steps"]
    alone_s = 1.75 * 256 * 1024 * 8 / 6.25e6
    assert min(times) == pytest.approx(alone_s)
    assert max(times) > 1.1 * alone_s


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["cluster.fabric=tpuv4"], "cluster.nodes: .* whole cubes of 64 GPUs, .* use at least 16 nodes"),
        (["cluster={nodes: 24, fabric: tpuv4}", "job={tp: 96}"], "use at least 32 nodes"),
        (["cluster={nodes: 2048, fabric: tpuv4}", "job={tp: 8192}"], "job.tp: .* use at most 4096"),
        (["cluster={nodes: 2048, fabric: dgx}", "job={tp: 1024, collective: all-to-all}"], "8,380,416 pairs"),
    ],
)
def test_a_job_that_cannot_run_is_refused_at_once(settings, message):
    with pytest.raises(InputError, match=message):
        run("failover", engine="flow", settings=settings)


@pytest.mark.parametrize("engine", ["flow", "packet"])
def test_a_rival_takes_no_controller(engine):
    with pytest.raises(InputError, match="--controller: fabric sip-ring has no circuits"):
        run("failover", engine=engine, settings=["cluster.fabric=sip-ring"], controller_command="true")
