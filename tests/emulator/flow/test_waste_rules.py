"""The groups of real runs on the rivals, against the rules that the studies count them by."""

from itertools import accumulate
from pathlib import Path

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from hbdlab.emulator.flow.simulation import run_flow
from hbdlab.experiments.scenario import load_scenario, to_spec
from hbdlab.topologies.hbd.rivals import ARCHITECTURES, FaultStates

RIVALS = [name for name in ARCHITECTURES if not name.startswith("khop")]


@st.composite
def scenarios(draw):
    """TP fits a domain. Each second some nodes die or return, and in the end all have returned."""
    fabric = draw(st.sampled_from(RIVALS))
    per_node = draw(st.sampled_from([4] if fabric == "nvl-36" else [4, 8]))
    nodes = draw(st.integers(32, 160))
    tp = draw(st.sampled_from([8] if fabric == "dgx" else [8, 16, 24, 32, 128] if fabric == "tpuv4" else [8, 24, 32]))
    flips = draw(st.lists(st.frozensets(st.integers(0, nodes - 1), min_size=1, max_size=4), min_size=1, max_size=8))
    dead = [*accumulate(flips, frozenset.__xor__, initial=frozenset()), frozenset()]
    faults = [
        {"at": second, kind: [f"n{node}" for node in sorted(struck)]}
        for second in range(1, len(dead))
        for kind, struck in (("fail", dead[second] - dead[second - 1]), ("repair", dead[second - 1] - dead[second]))
        if struck
    ]
    groups = draw(st.integers(1, nodes * per_node // tp) | st.just(nodes * per_node // tp))
    job = {"tp": tp, "groups": groups, "dp": min(groups, 2), "steps": 20, "compute": 1}
    return {
        "cluster": {"nodes": nodes, "gpus_per_node": per_node, "fabric": fabric},
        "job": job,
        "faults": faults,
    }, dead


@settings(max_examples=120, derandomize=True, deadline=None)
@given(scenarios())
def test_a_run_has_the_groups_of_its_waste_rule_and_disturbs_no_healthy_one(drawn):
    scenario, dead = drawn
    cluster, job, events = scenario["cluster"], scenario["job"], []
    run_flow(to_spec(load_scenario(scenario), 1), events.append, Path())
    faulty = np.array([[node in down for node in range(cluster["nodes"])] for down in dead])
    by_rule = ARCHITECTURES[cluster["fabric"]].groups(FaultStates(faulty, cluster["gpus_per_node"]), job["tp"])
    reach = 64 // cluster["gpus_per_node"] if cluster["fabric"] == "tpuv4" else 1

    groups = set()
    for second, down in enumerate(dead):
        spoilt = {node // reach for node in down}

        def is_hit(group, spoilt=spoilt):
            return any(int(name[1:]) // reach in spoilt for name in group)

        for change in (event for event in events if event.event == "rings" and int(event.t) == second):
            assert all(map(is_hit, change.broken))
            groups = groups - set(map(tuple, change.broken)) | set(map(tuple, change.formed))
        assert len(groups) == min(job["groups"], by_rule[second])
        assert len({name for group in groups for name in group}) * cluster["gpus_per_node"] == len(groups) * job["tp"]
        assert not any(map(is_hit, groups))
