"""A job on a Rail-Optimized DCN, on both engines.

Eight nodes make two racks, the even nodes and the odd. Rail i is a pod of its own: tor(2i), tor(2i+1) and agg(i).
"""

import pytest

import hbdlab

SCENARIO = {
    "cluster": {"nodes": 8, "dcn": "rail", "nodes_per_tor": 1, "tors_per_pod": 2, "uplinks": 1, "dcn_rate": "6.4Tbps"},
    "slowdown": 2_000_000,
    "job": {"tp": 4, "groups": 2, "dp": 2, "placement": "packed", "steps": 1, "tp_bytes": 40_000, "dp_bytes": 400_000},
}
DP_S = 1.0
"""400 kB at 400 kB/s. The bus factor of two ranks is 1."""
ENGINES = ["flow", pytest.param("packet", marks=pytest.mark.packets)]


def run(engine, *settings):
    """The result, and the bytes up and down each link that carried more than probes."""
    events = []
    result = hbdlab.run(SCENARIO, engine=engine, settings=settings, watch=events.append)
    loads = [event["bytes"] for event in events if event["event"] == "links"][-1]
    return result, {link: both for link, both in loads.items() if max(both) > 5000}


@pytest.mark.parametrize("engine", ENGINES)
def test_each_rail_carries_its_own_gpus_dp_and_no_more(engine):
    result, loads = run(engine, "cluster.oversubscription=8")
    assert result["dp"]["time_s"] == pytest.approx(2 * DP_S, rel=0.15)  # an uplink has half a GPU's rate
    one_gpu = pytest.approx([400_000] * 2, rel=0.05)
    assert loads == {f"tor{tor}-agg{tor // 2}": one_gpu for tor in range(8)}  # and nothing reaches a core


def test_dp_stays_under_a_rails_tor_where_it_would_leave_a_fat_trees():
    job = "job.groups=4", "job.dp=4", "job.placement=orchestrated", "cluster.oversubscription=8"
    (rails, loads), (tree, _) = (run("flow", *job, f"cluster.dcn={dcn}") for dcn in ("rail", "fat-tree"))
    assert (rails["dp"]["time_s"], rails["dp"]["cross_tor_bytes"], loads) == (pytest.approx(1.5 * DP_S), 0, {})
    assert tree["dp"]["time_s"] == pytest.approx(8 * 1.5 * DP_S)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_dead_tor_takes_its_whole_rack_but_not_the_servers_on_the_racks_other_tors(engine):
    data = "data={samples: 8, sample_bytes: 10000, shard_samples: 2, batch: 1, tors: [tor5], rate: 6.4Tbps}"
    result, loads = run(engine, data, "job.steps=2", "faults=[{at: 0.5s, fail: tor3}]")
    assert result["steps_done"] == 2
    assert [int(node[1:]) % 2 for (node,) in result["groups"]] == [0, 0]
    assert {"agg2-core0", "agg0-core0"} <= loads.keys()  # from the server's rail to the readers'


def test_tp_without_an_hbd_crosses_between_the_rails():
    _, loads = run("flow", "cluster.fabric=fat-tree", "job.groups=1", "job.dp=1")
    one_hop = pytest.approx([1.5 * 40_000] * 2)
    assert [loads[f"agg{rail}-core0"] for rail in range(4)] == [one_hop] * 4


def test_a_rail_waits_for_its_routes_after_losing_an_aggregation_switch():
    settings = "cluster.uplinks=2", "timing.convergence=0.25s"
    healthy, loads = run("flow", *settings)
    used = next(link.partition("-")[2] for link in loads if link.startswith("tor6"))
    faulty, _ = run("flow", *settings, f"faults=[{{at: 0.5s, fail: {used}}}]")
    assert faulty["groups"] == healthy["groups"]
    assert faulty["duration_s"] - healthy["duration_s"] == pytest.approx(0.25)
