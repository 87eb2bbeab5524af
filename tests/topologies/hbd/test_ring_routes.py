import networkx as nx
import pytest

from hbdlab.topologies.damage import Damage
from hbdlab.topologies.hbd.circuits import circuits_for
from hbdlab.topologies.hbd.khop import KHopRing
from hbdlab.topologies.hbd.routes import lit_links, ring_tables

RING = KHopRing.standard(8)
# The group n0, n2, as the manual draws it.
ROUND = [(0, 0), (0, 1), (2, 0), (2, 1), (2, 2), (2, 3), (0, 2), (0, 3)]


def tables_of(state, damage):
    return ring_tables(RING.gpus(), lit_links(RING, state, damage))


def hops(tables, gpu, target):
    count = 0
    while gpu != target:
        gpu, count = ROUND[(ROUND.index(gpu) + (1 if tables[gpu][target] else -1)) % 8], count + 1
        assert count < 8
    return count


@pytest.mark.parametrize("shape", [nx.cycle_graph, nx.path_graph], ids=["closed", "open"])
def test_relaying_takes_the_shortest_way_that_is_lit(shape):
    state = circuits_for(RING, [(0, 2)])
    if shape is nx.path_graph:
        del state[0][11]  # one way of n0's loopback
    tables, graph = tables_of(state, Damage()), shape(ROUND)
    for gpu in ROUND:
        assert set(tables[gpu]) == set(ROUND) - {gpu}
        for target in tables[gpu]:
            assert hops(tables, gpu, target) == nx.shortest_path_length(graph, gpu, target)


def test_no_route_leads_through_a_cut_or_to_a_dead_node():
    tables = tables_of(circuits_for(RING, [(0, 1, 2), (4, 5)]), Damage(frozenset([5]), frozenset([(0, 1)])))
    assert {node for node, _ in tables[0, 0]} == {0}
    assert {node for node, _ in tables[1, 0]} == {1, 2}
    assert {node for node, _ in tables[4, 0]} == {4}
    assert tables[5, 0] == {}
