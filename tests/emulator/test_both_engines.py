"""What must hold on either engine. The rates are low enough for a busy machine: 3 Mbit/s of HBD a GPU."""

import sys
from dataclasses import replace

import cloudpickle
import pytest

import hbdlab
from hbdlab.emulator.events import LinkLoads, OpenFlowMessage, Steps
from hbdlab.emulator.flow.simulation import run_flow
from hbdlab.emulator.packet.options import LabOptions
from hbdlab.emulator.packet.outside import run_packets
from hbdlab.emulator.workloads.graph import Collective, Workload
from hbdlab.experiments.scenario import to_spec
from hbdlab.topologies.dcn.base import Dcn

SLOWDOWN = 2_000_000
SCENARIO = {
    "cluster": {"nodes": 5, "dcn_rate": "6.4Tbps"},
    "slowdown": SLOWDOWN,
    "job": {"tp": 8, "groups": 2, "dp": 2, "placement": "packed", "steps": 3, "tp_bytes": 400_000, "dp_bytes": 400_000},
}
TP_S, DP_S = 1.75, 1.0
"""400 kB at 400 kB/s, times the bus factors of 8 ranks and of 2."""
ENGINES = ["flow", pytest.param("packet", marks=pytest.mark.packets)]


def events_on(engine, spec, logs):
    events = []
    if engine == "flow":
        run_flow(spec, events.append, logs)
    else:
        run_packets(spec, events.append, LabOptions(logs, patience_s=60))
    return events


@pytest.mark.packets
def test_a_failover_on_packets_is_valid_and_agrees_with_the_flow_engine():
    scenario = SCENARIO | {"faults": [{"at": "3.6s", "fail": "n3"}]}
    packets, flows = (hbdlab.run(scenario, engine=engine) for engine in ("packet", "flow"))
    assert packets["valid"], packets["warnings"]
    assert (packets["tp"]["wrong"], packets["dp"]["wrong"]) == (0, 0)
    assert packets["groups"] == flows["groups"] == [["n0", "n1"], ["n2", "n4"]]
    # The fault undoes the 0.85 s of TP that one group had done in step 2.
    assert flows["duration_s"] == pytest.approx(3 * (TP_S + DP_S) + 0.85, abs=0.01)
    assert packets["duration_s"] == pytest.approx(flows["duration_s"], rel=0.08)
    for role in ("tp", "dp"):
        assert packets[role]["time_s"] == pytest.approx(flows[role]["time_s"], rel=0.08)
        assert packets[role]["bytes"] == pytest.approx(flows[role]["bytes"], rel=0.08)


@pytest.mark.parametrize("engine", ENGINES)
def test_tp_and_dp_run_at_once_on_the_same_gpus(engine, tmp_path):
    together = Workload((Collective("tp", "tp", "all-reduce", 400_000), Collective("dp", "dp", "all-reduce", 400_000)))
    spec = to_spec(hbdlab.load_scenario(SCENARIO), SLOWDOWN)
    events = events_on(engine, replace(spec, job=replace(spec.job, workload=together, steps=2)), tmp_path)
    steps = [event for event in events if isinstance(event, Steps)]
    assert steps[-1].t == pytest.approx(2 * TP_S, rel=0.15)  # in turn they would take 57% longer
    assert steps[-1].dp_s == pytest.approx(DP_S, rel=0.15)
    if engine == "packet":
        assert [step.tp_wrong + step.dp_wrong for step in steps] == [0, 0]


def on_both(faults, *settings):
    """The results on packets and on flows."""
    scenario = SCENARIO | {"faults": faults}
    return [hbdlab.run(scenario, settings=settings, engine=engine) for engine in ("packet", "flow")]


@pytest.mark.packets
@pytest.mark.parametrize(
    ("fabric", "fault", "groups"),
    [
        ("sip-ring", {"cut": ["n0", "n1"]}, [["n2", "n3"], ["n4", "n5"]]),  # the whole group moves
        ("dgx", {"fail": "hbd1"}, [["n0", "n1"], ["n4", "n5"]]),
        ("fat-tree", {"fail": "n1"}, [["n0", "n4"], ["n2", "n3"]]),  # any spare will do
    ],
)
def test_a_rival_regroups_after_the_detection_time_alike_on_both_engines(fabric, fault, groups):
    small = ["job.steps=1", "job.tp_bytes=100000", "job.dp_bytes=100000", "cluster.nodes=6"]
    packets, flows = on_both([{"at": "0.2s"} | fault], f"cluster.fabric={fabric}", "timing.detection=300ms", *small)
    assert packets["groups"] == flows["groups"] == groups
    assert (packets["tp"]["wrong"], packets["dp"]["wrong"]) == (0, 0)
    [real], [simulated] = packets["recoveries"], flows["recoveries"]
    assert real["outage_ms"] >= simulated["outage_ms"] == pytest.approx(300)
    assert real["ended_by"] == simulated["ended_by"] == "rewiring"
    # On the Fat-Tree the same ports carry TP's bytes, which are over twice DP's 16 x 100 kB.
    assert 1 < packets["dp"]["bytes"] / 1_600_000 < 1.05
    assert packets["dp"]["cross_tor_bytes"] == pytest.approx(flows["dp"]["cross_tor_bytes"], rel=0.05)
    assert packets["tp"]["bytes"] > 16 * 175_000


@pytest.mark.packets
@pytest.mark.parametrize(
    ("role", "settings", "whole"),
    [
        ("dp", ["cluster.fabric=sip-ring", "job.tp_bytes=4", "job.dp_bytes=100000"], 0),
        ("tp", ["cluster.fabric=dgx", "job.collective=all-to-all", "job.tp_bytes=114288", "job.dp=1"], 8 * 100_000),
    ],
)
def test_an_aborted_collective_stops_sending(role, settings, whole):
    """Each GPU has 100 kB to send at 50 kB/s, which TCP hands to the shaper at once. The drain comes after 15 kB."""
    slow = ["slowdown=16e6", "cluster.nodes=4", "job.steps=1", "job.patience=2s"]
    packets, flows = on_both([{"at": "0.3s", "drain": "n3"}], *slow, *settings)
    aborted_gpus = 8 if whole else 16
    assert flows[role]["bytes"] - whole == pytest.approx(aborted_gpus * 15_000, rel=0.01)
    # Frames of 9 kB leave whole, and a busy machine may let some more by.
    assert 9_000 < (packets[role]["bytes"] - whole) / aborted_gpus < 45_000


class OneSpine(Dcn):
    """n0 and n1 under tor0, n2 and n3 under tor1, and between them a spine whose links have one node's rate."""

    nodes, tors, switches = 4, 2, ("tor0", "tor1", "spine0")

    def attachment(self, node, gpu):
        return node // 2, node % 2

    def links(self):
        return iter([("tor0", "spine0"), ("tor1", "spine0")])

    def rate_bps(self, link, node_bps):
        return node_bps

    def stranded(self, dead, cut):
        return frozenset({2, 3})


@pytest.mark.parametrize("engine", ENGINES)
def test_another_dcn_gets_its_addresses_routes_and_rates_on_both_engines(engine, tmp_path):
    scenario = hbdlab.load_scenario(SCENARIO, ["job.steps=1", "cluster.nodes=4", "cluster.fabric=sip-ring"])
    spec = to_spec(scenario, SLOWDOWN)
    cloudpickle.register_pickle_by_value(sys.modules[__name__])
    events = events_on(engine, replace(spec, cluster=replace(spec.cluster, dcn=OneSpine())), tmp_path)
    [step] = (event for event in events if isinstance(event, Steps))
    assert step.dp_s == pytest.approx(2 * DP_S, rel=0.2)  # two nodes share each link
    loads = [event for event in events if isinstance(event, LinkLoads)][-1].bytes
    both_ways = pytest.approx([8 * 400_000] * 2, rel=0.05)
    assert loads == {"tor0-spine0": both_ways, "tor1-spine0": both_ways}
    assert not any(isinstance(event, OpenFlowMessage) for event in events)
    assert list(tmp_path.iterdir()) == []  # no controller's log
