from hypothesis import given
from hypothesis import strategies as st

from hbdlab.controllers.placement.dp_layout import cross_tor_share, dp_layout, listed_layout
from hbdlab.topologies.cluster import Cluster
from hbdlab.topologies.dcn.fattree import FatTree
from hbdlab.topologies.hbd.khop import KHopRing


def cluster_of(nodes, nodes_per_tor=2):
    return Cluster(KHopRing.standard(nodes), FatTree(nodes, nodes_per_tor))


def test_groups_that_share_seven_tors_of_eight_keep_seven_eighths_local():
    cluster, groups = cluster_of(32), [tuple(range(8)), tuple(range(17, 25))]
    assert cross_tor_share(cluster.tree, dp_layout(cluster, groups, 2)) == 1 / 8
    assert cross_tor_share(cluster.tree, listed_layout(groups, 2)) == 1


def test_partners_are_the_groups_under_the_same_tors():
    layout = dp_layout(cluster_of(8), [(0, 1), (2, 3), (4, 5), (6, 7)], 2)
    assert layout.sets == ((0, 2), (1, 3))
    assert layout.rings() == [(0, 4), (1, 5), (2, 6), (3, 7)]


def test_a_ring_too_long_for_one_tor_enters_each_tor_once():
    cluster = cluster_of(8)
    assert cross_tor_share(cluster.tree, dp_layout(cluster, [(0, 1), (2, 3), (4, 5), (6, 7)], 4)) == 1 / 2


def test_a_group_with_no_partner_sends_nothing():
    cluster = cluster_of(8)
    layout = dp_layout(cluster, [(0, 1), (2, 3), (4, 5)], 2)
    assert layout.sets == ((0, 2), (1,))
    assert cross_tor_share(cluster.tree, layout) == 0


def test_no_groups_have_no_traffic():
    assert cross_tor_share(FatTree(8), dp_layout(cluster_of(8), [], 2)) == 0


@given(st.integers(1, 6), st.integers(1, 12), st.integers(1, 6), st.integers(1, 8), st.randoms(use_true_random=True))
def test_the_layout_divides_any_groups_whatever_their_order(size, count, dp, nodes_per_tor, generator):
    cluster = cluster_of(size * count + 3, nodes_per_tor)
    nodes = generator.sample(range(cluster.ring.nodes), size * count)
    groups = [tuple(nodes[index::count]) for index in range(count)]
    layout = dp_layout(cluster, groups, dp)
    assert sorted(member for members in layout.sets for member in members) == list(range(count))
    assert [len(members) for members in layout.sets] == [dp] * (count // dp) + [count % dp] * (count % dp > 0)
    assert list(map(sorted, layout.shards)) == list(map(sorted, groups))
    assert dp_layout(cluster, generator.sample(groups, count), dp).rings() == layout.rings()
