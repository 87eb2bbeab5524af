import pytest

from hbdlab.experiments.place.placing import Placement, plan
from hbdlab.experiments.place.rack_map import plot_placements, text_map
from hbdlab.topologies.cluster import Cluster, Demand
from hbdlab.topologies.damage import Damage
from hbdlab.topologies.dcn.fattree import FatTree
from hbdlab.topologies.hbd.khop import KHopRing


def test_the_map_has_a_column_for_each_tor_even_when_the_last_is_short():
    cluster = Cluster(KHopRing.standard(7), FatTree(7))
    placement = Placement(cluster, Demand(8, 2, 2), Damage(frozenset({1})), ((0, 2), (4, 5)))
    assert text_map(placement).splitlines() == ["ToR 0  1  2  3", "n0  0  x  0* .", "n4  1  1* ."]


@pytest.mark.parametrize(("nodes", "per_tor"), [(1, 2), (7, 2), (100, 3), (1000, 4), (300, 300)])
def test_the_plot_shows_every_node_once_and_marks_those_that_cross(nodes, per_tor):
    cluster = Cluster(KHopRing.standard(nodes), FatTree(nodes, per_tor))
    placement = plan(cluster, Demand(8, nodes, 2, "random"), Damage(frozenset({0})))
    [axes] = plot_placements([placement]).axes
    brightness = axes.images[0].get_array().mean(axis=2)
    assert ((brightness < 1).sum(), (brightness < 0.2).sum()) == (nodes, 1)
    hops = 2 * (len(placement.groups) // 2 * 2)
    assert len(axes.collections[0].get_offsets()) == round(placement.cross_tor_dp_share * hops)
