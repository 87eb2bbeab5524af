import networkx as nx
import pytest

from hbdlab.core.errors import InputError
from hbdlab.topologies.dcn.fattree import FatTree


def test_ring_neighbours_sit_under_different_tors():
    assert [list(FatTree(8).nodes_under(tor)) for tor in range(4)] == [[0, 4], [1, 5], [2, 6], [3, 7]]


def test_two_pods_have_four_equal_paths_between_them_and_two_within():
    graph = FatTree(8, tors_per_pod=2).graph()
    assert len(list(nx.all_shortest_paths(graph, "tor0", "tor1"))) == 2
    assert len(list(nx.all_shortest_paths(graph, "tor0", "tor3"))) == 4


@pytest.mark.parametrize("oversubscription", [1, 4])
def test_a_tor_can_send_another_pod_its_nodes_rate_over_the_oversubscription(oversubscription):
    tree = FatTree(16, nodes_per_tor=2, tors_per_pod=4, oversubscription=oversubscription)
    graph = nx.Graph((*link, {"capacity": tree.rate_bps(link, 100)}) for link in tree.links())
    assert nx.maximum_flow_value(graph, "tor0", "tor7") == 200 / oversubscription


def test_a_link_that_does_not_exist_names_those_that_do():
    with pytest.raises(InputError, match="tor0 reaches agg0, agg1"):
        FatTree(8, tors_per_pod=2).link("tor0", "agg3")
