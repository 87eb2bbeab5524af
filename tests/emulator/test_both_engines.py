"""What must hold on either engine. The rates are low enough for a busy machine: 3 Mbit/s of HBD a GPU."""

import sys
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import cloudpickle
import pytest

import hbdlab
from hbdlab.emulator.events import LinkLoads, OpenFlowMessage, RingsChanged, Steps
from hbdlab.emulator.flow.simulation import Simulation, run_flow
from hbdlab.emulator.packet.options import LabOptions
from hbdlab.emulator.packet.outside import run_packets
from hbdlab.emulator.packet.sandbox.launch import run_sandboxed
from hbdlab.emulator.workloads.graph import Collective, Workload
from hbdlab.experiments.scenario import to_spec
from hbdlab.topologies.cluster import Cluster
from hbdlab.topologies.dcn.base import Dcn
from hbdlab.topologies.hbd.base import Hbd
from hbdlab.topologies.health import Health
from hbdlab.topologies.nodes import GpuPort, fibre

SLOWDOWN = 2_000_000
SCENARIO = {
    "cluster": {"nodes": 5, "dcn_rate": "6.4Tbps"},
    "slowdown": SLOWDOWN,
    "job": {"tp": 8, "groups": 2, "dp": 2, "placement": "packed", "steps": 3, "tp_bytes": 400_000, "dp_bytes": 400_000},
}
TP_S, DP_S = 1.75, 1.0
"""400 kB at 400 kB/s, times the bus factors of 8 ranks and of 2."""
ENGINES = ["flow", pytest.param("packet", marks=pytest.mark.packets)]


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
    spec, events = replace(spec, job=replace(spec.job, workload=together, steps=2)), []
    if engine == "flow":
        run_flow(spec, events.append, tmp_path)
    else:
        run_packets(spec, events.append, LabOptions(tmp_path, patience_s=60))
    steps = [event for event in events if isinstance(event, Steps)]
    assert steps[-1].t == pytest.approx(2 * TP_S, rel=0.15)  # in turn they would take 57% longer
    assert steps[-1].dp_s == pytest.approx(DP_S, rel=0.15)
    if engine == "packet":
        assert [step.tp_wrong + step.dp_wrong for step in steps] == [0, 0]


@dataclass(frozen=True)
class Pairs(Hbd):
    """An HBD with no circuits, and so no controller: n0 and n1 are cabled as one ring, n2 and n3 as another."""

    nodes: int = 4
    gpus_per_node: int = 4

    def can_form(self, nodes):
        return tuple(nodes) in self.fibres()

    def fibres(self):
        return iter([(0, 1), (2, 3)])

    def fibres_of(self, group):
        return [fibre(*pair) for pair in pairwise(group)]

    def cut_off(self, dead, cut):
        return {node ^ 1 for node in dead}

    def whole(self, health):
        return [pair for pair in self.fibres() if health.dead.isdisjoint(pair)]


def pairs_on_flows(spec, emit, logs):
    class Rule:
        health = Health()

        def plan(self, now, news):
            for fault in news:
                self.health = self.health.after(fault)
            return spec.cluster.hbd.whole(self.health)

    Simulation(spec, Rule(), emit).run()


def pairs_in_a_lab(spec, logs, send):
    from hbdlab.emulator.packet.hbd import LabHbd
    from hbdlab.emulator.packet.lab import Lab
    from hbdlab.emulator.packet.training import run_job

    class Cabled(LabHbd):
        def links(self, group):
            gpus = spec.cluster.hbd.gpus(group)
            return [(GpuPort(*near, 1), GpuPort(*far, 0)) for near, far in pairwise([*gpus, gpus[0]])]

        def cable(self, topo):
            for near, far in (link for group in spec.cluster.hbd.fibres() for link in self.links(group)):
                topo.join(topo.hbd_end(near), topo.hbd_end(far))

        async def first_groups(self):
            self.regroup(None, self.strike(None, Health(), ()))

        def strike(self, fault, health, dying):
            self.health = health
            return self._scheduler.now

        def regroup(self, fault, struck_at):
            before, whole = set(self._groups), set(spec.cluster.hbd.whole(self.health))
            self._groups.change(struck_at, before - whole, whole - before)

    lab = Lab(spec, LabOptions(logs), Cabled, send)
    lab.run(partial(run_job, lab))


def pairs_on_packets(spec, emit, logs):
    cloudpickle.register_pickle_by_value(sys.modules[__name__])
    run_sandboxed(partial(pairs_in_a_lab, spec, logs), lambda events: list(map(emit, events)))


@pytest.mark.parametrize("engine", ENGINES)
def test_the_same_job_runs_on_another_hbd_with_no_controller(engine, tmp_path):
    faults = [{"at": "0.5s", "fail": "n3"}, {"at": "2.5s", "repair": "n3"}]
    scenario = hbdlab.load_scenario(SCENARIO | {"faults": faults}, ["cluster.nodes=4", "job.steps=2"])
    spec, events = to_spec(scenario, SLOWDOWN), []
    spec = replace(spec, cluster=replace(spec.cluster, hbd=Pairs()))
    (pairs_on_flows if engine == "flow" else pairs_on_packets)(spec, events.append, tmp_path)
    changes = [(event.broken, event.formed) for event in events if isinstance(event, RingsChanged)]
    assert changes[1:] == [([["n2", "n3"]], []), ([], [["n2", "n3"]])]
    first, second = (event for event in events if isinstance(event, Steps))
    assert (first.groups, second.groups) == (1, 2)
    assert second.t == pytest.approx(2.5 + TP_S + DP_S, rel=0.15)
    assert not any(isinstance(event, OpenFlowMessage) for event in events)
    assert list(tmp_path.iterdir()) == []  # no controller's log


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
    spec, events = to_spec(hbdlab.load_scenario(SCENARIO, ["job.steps=1"]), SLOWDOWN), []
    spec = replace(spec, cluster=Cluster(Pairs(), OneSpine()))
    (pairs_on_flows if engine == "flow" else pairs_on_packets)(spec, events.append, tmp_path)
    [step] = (event for event in events if isinstance(event, Steps))
    assert step.dp_s == pytest.approx(2 * DP_S, rel=0.2)  # two nodes share each link
    loads = [event for event in events if isinstance(event, LinkLoads)][-1].bytes
    both_ways = pytest.approx([8 * 400_000] * 2, rel=0.05)
    assert loads == {"tor0-spine0": both_ways, "tor1-spine0": both_ways}
