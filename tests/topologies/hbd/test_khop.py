import networkx as nx
import pytest

from hbdlab.core.errors import InputError
from hbdlab.topologies.hbd.khop import KHopRing


@pytest.mark.parametrize("k", [1, 2, 3, 4])
def test_a_ring_is_the_circulant_graph_of_its_hops(k):
    graph = KHopRing.standard(11, k).graph()
    expected = nx.relabel_nodes(nx.circulant_graph(11, range(1, k + 1)), "n{}".format)
    assert nx.utils.edges_equal(graph.edges, expected.edges)


def test_a_cluster_under_2k_plus_1_nodes_is_a_line():
    line = KHopRing.standard(4, 2)
    assert not line.closed
    assert sorted(line.fibres()) == [(0, 1), (0, 2), (1, 2), (1, 3), (2, 3)]
    assert line.ports(0) == [11, 12, 21, 22, 23, 24, 25, 26]
    assert KHopRing.standard(5, 2).closed


@pytest.mark.parametrize("k", [1, 2, 3, 4])
@pytest.mark.parametrize("nodes", [3, 9])
def test_every_lane_leads_back(k, nodes):
    ring = KHopRing.standard(nodes, k)
    lanes = [(node, port) for node in range(nodes) for port in ring.ports(node) if port not in ring.gpu_at]
    assert len(lanes) == 4 * len(list(ring.fibres()))
    assert all(ring.far_end(*ring.far_end(*lane)) == lane for lane in lanes)


def test_only_k3_cannot_take_two_long_hops_in_a_row():
    assert not KHopRing.standard(12, 3).is_line([0, 3, 6])
    assert KHopRing.standard(12, 3).is_line([0, 3, 5])
    assert KHopRing.standard(12, 4).is_line([0, 3, 6])


@pytest.mark.parametrize(
    ("hops", "cause"),
    [(((-1,), (2,)), "no far end"), (((-1, 1), (1,)), "appear once"), (((-1, 1),), "2 to 4 bundles")],
)
def test_impossible_wiring_is_refused(hops, cause):
    with pytest.raises(InputError, match=cause):
        KHopRing(8, 4, hops)
