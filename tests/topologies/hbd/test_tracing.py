import pytest

from hbdlab.topologies.cluster import Cluster
from hbdlab.topologies.damage import Damage
from hbdlab.topologies.dcn.fattree import FatTree
from hbdlab.topologies.faults import Fault
from hbdlab.topologies.hbd.circuits import circuits_for
from hbdlab.topologies.hbd.khop import KHopRing
from hbdlab.topologies.hbd.tracing import trace_rings
from hbdlab.topologies.health import Health

RING = KHopRing.standard(8)


def both_ways(*pairs):
    return {one: other for pair in pairs for one, other in (pair, pair[::-1])}


def groups(state, damage=None, ring=RING):
    return [(found.nodes, len(found.links)) for found in trace_rings(ring, state, damage or Damage())]


PAIR = {0: both_ways((11, 12), (21, 23), (22, 24)), 1: both_ways((11, 13), (12, 14), (21, 22))}


def test_the_documented_circuits_close_a_ring_of_eight_gpus():
    assert groups(PAIR) == [((0, 1), 8)]
    assert circuits_for(RING, [(0, 1)]) == PAIR


def test_either_pairing_of_lanes_closes_the_ring():
    assert groups(PAIR | {1: both_ways((11, 14), (12, 13), (21, 22))}) == [((0, 1), 8)]


@pytest.mark.parametrize(("node", "port"), [(node, port) for node in PAIR for port in PAIR[node]])
def test_a_ring_needs_every_flow(node, port):
    assert groups(PAIR | {node: {key: out for key, out in PAIR[node].items() if key != port}}) == []


@pytest.mark.parametrize("damage", [Damage(nodes=frozenset({1})), Damage(fibres=frozenset({(0, 1)}))])
def test_light_does_not_pass_dead_hardware(damage):
    assert groups(PAIR, damage) == []


@pytest.mark.parametrize("gpus", [4, 8])
@pytest.mark.parametrize(("k", "line"), [(1, (11, 0, 1)), (2, (10, 0, 1)), (3, (9, 0, 2, 5)), (4, (8, 0, 3, 7))])
def test_a_line_that_wraps_is_traced_in_ring_order(gpus, k, line):
    ring = KHopRing.standard(12, k, gpus)
    assert groups(circuits_for(ring, [line]), ring=ring) == [(line, len(line) * gpus)]


def test_a_node_whose_fibres_are_all_dark_is_of_no_use_but_keeps_its_gpu_ports():
    cluster = Cluster(KHopRing.standard(8, 1), FatTree(8))
    health = Health().after(Fault(0, "fail", (0,))).after(Fault(0, "cut", fibre=(1, 2)))
    assert health.damage(cluster).nodes == {0, 1}
    assert {port for node, port in health.down_ports(cluster) if node == 1} == {13, 14, 23, 24}


def test_a_dead_tor_or_one_with_no_uplink_strands_its_nodes():
    tree = FatTree(8, tors_per_pod=2)
    assert Health(dead_switches=frozenset({"tor1"})).stranded(tree) == {1, 5}
    assert Health(cut_uplinks=frozenset({("tor2", "agg2"), ("tor2", "agg3")})).stranded(tree) == {2, 6}
    assert Health(dead_switches=frozenset({"agg0", "core3"})).stranded(tree) == set()
