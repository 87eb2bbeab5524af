import pytest

from hbdlab.experiments.report.incidents import incidents
from hbdlab.experiments.report.saved import read_run
from hbdlab.experiments.report.timeline import moments


@pytest.mark.parametrize("over", ["20ms", "4s"])
@pytest.mark.parametrize(("seed", "fabric"), [*((seed, "khop") for seed in range(5)), (0, "sip-ring")])
def test_replaying_the_moments_ends_with_the_runs_own_groups(saved, seed, fabric, over):
    faults = f"random_faults={{count: 8, over: {over}, parts: [node, fibre]}}"
    cluster = f"cluster={{nodes: 24, fabric: {fabric}}}"
    run = read_run(saved(cluster, "job.groups=7", f"seed={seed}", faults, "faults=[{at: 5s, repair: n1}]"))
    stops, groups = moments(run, incidents(run)), {}
    for moment in stops:
        groups |= moment.groups
        members = [node for nodes in groups.values() for node in nodes or ()]
        assert len(members) == len(set(members))
    assert [moment.t for moment in stops] == sorted(moment.t for moment in stops)
    assert sorted([f"n{node}" for node in nodes] for nodes in groups.values() if nodes) == sorted(run.result.groups)


def test_a_fault_of_many_nodes_has_a_short_name(saved):
    run = read_run(saved("cluster.nodes=40", f"faults=[{{at: 1s, fail: {[f'n{node}' for node in range(20)]}}}]"))
    fault = moments(run, incidents(run))[1]
    assert (fault.text, len(fault.marks)) == ("fail n0,n1,n2,n3,n4,n5 and 14 more", 20)
