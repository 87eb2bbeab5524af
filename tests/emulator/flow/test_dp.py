"""DP's hops and loads, which are kept up to date, against the same worked out from scratch."""

import random
from collections import Counter

import numpy as np
import pytest

import hbdlab
from hbdlab.controllers.placement.dp_layout import dp_layout
from hbdlab.emulator.flow.dcn import FluidDcn
from hbdlab.emulator.flow.dp_hops import DpHops
from hbdlab.emulator.flow.dp_loads import DpLoads
from hbdlab.emulator.flow.network import FluidNetwork
from hbdlab.experiments.scenario import load_scenario, to_spec
from hbdlab.topologies.health import Health


def links_of_each_ring(spec, groups, dcn):
    for ring in dp_layout(spec.cluster, sorted(groups), spec.job.demand.dp).rings():
        for gpu in range(4):
            senders = np.array(ring) * 4 + gpu
            yield sorted(dcn.between_gpus(senders, np.roll(senders, -1)).link.tolist())


@pytest.mark.parametrize("seed", range(8))
def test_the_rings_cross_the_links_of_a_fresh_layout_as_groups_and_routes_change(seed):
    draw = random.Random(seed)
    cluster = {"nodes": 24, "tors_per_pod": draw.choice([2, 256]), "hop_latency": "1us"}
    spec = to_spec(load_scenario({"cluster": cluster, "job": {"tp": 8, "dp": draw.randint(2, 5)}}), 1)
    dcn = FluidDcn(FluidNetwork(), spec.cluster, spec.dcn_bps, seed)
    hops, groups = DpHops(spec, dcn), set()
    for _ in range(8):
        after = {group for group in groups if draw.random() < 0.7}
        for first in draw.sample(range(23), 12):
            if all(map({first, first + 1}.isdisjoint, after)):
                after.add((first, first + 1))
        hops.toggle(groups ^ after)
        groups = after
        if draw.random() < 0.4:  # enough cuts that some paths dip through a third ToR, or lead nowhere
            dcn.converge(Health(cut_uplinks=frozenset(draw.sample(dcn.cables, 6))))
            hops.routes_changed()
        rings, expected = hops.rings(), list(links_of_each_ring(spec, groups, dcn))
        found = [sorted(rings.paths.link[rings.paths.flow == ring].tolist()) for ring in range(rings.hops.size)]
        assert sorted(found) == sorted(expected)
        crossings = Counter(rings.paths.flow.tolist())
        longest = max(crossings[ring] * 2 * (hops - 1) / hops for ring, hops in enumerate(rings.hops))
        assert rings.latency_s == pytest.approx(longest * 1e-6)


@pytest.mark.parametrize("seed", range(8))
def test_a_run_is_the_same_if_every_all_reduce_is_played_out_flow_by_flow(seed, monkeypatch):
    draw = random.Random(seed)
    scenario = {
        "seed": seed,
        "cluster": {"nodes": 40, "tors_per_pod": 4, "oversubscription": draw.choice([1, 4]), "hop_latency": "2ms"},
        "job": {"tp": 8, "groups": 17, "dp": draw.randint(2, 5), "steps": 25, "dp_bytes": "2GiB", "compute": "50ms"},
        "faults": [{"at": 0.9, "slow": "tor3", "to": "30%"}, {"at": 1.7, "repair": "tor3"}],
        "random_faults": {"count": 8, "over": "4s", "repair_after": "1s", "parts": ["node", "uplink"]},
    }

    def figures():
        events = []
        result = hbdlab.run(scenario, engine="flow", watch=events.append)
        traffic, links = ([event for event in events if event["event"] == name][-1] for name in ("traffic", "links"))
        loads = {f"{cable} {way}": load for cable, both in links["bytes"].items() for way, load in enumerate(both)}
        return {"seconds": result["duration_s"], "dp": traffic["dp_bytes"], "far": traffic["cross_tor_bytes"], **loads}

    certain_s, times = DpLoads.certain_s, []
    monkeypatch.setattr(DpLoads, "certain_s", lambda *given: times.append(certain_s(*given)) or times[-1])
    foreseen = figures()
    assert any(times)
    monkeypatch.setattr(DpLoads, "certain_s", lambda *given: None)
    assert foreseen == pytest.approx(figures(), rel=1e-7)
