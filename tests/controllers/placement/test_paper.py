"""Cases worked by hand on 16 nodes: n0 to n7 and n8 to n15 are the sub-lines, and n(q) and n(q+8) share ToR q."""

import pytest

from hbdlab.controllers.placement import place
from hbdlab.topologies.cluster import Cluster, Demand
from hbdlab.topologies.damage import Damage
from hbdlab.topologies.dcn.fattree import FatTree
from hbdlab.topologies.hbd.khop import KHopRing


def paper(size, groups, faulty=(), tors_per_pod=4):
    cluster = Cluster(KHopRing.standard(16), FatTree(16, 2, tors_per_pod))
    return sorted(place(cluster, Demand(4 * size, groups, 2, "paper"), Damage(frozenset(faulty))))


def test_no_group_leaves_its_pod_while_the_job_fits():
    assert paper(3, 4) == [(0, 1, 2), (4, 5, 6), (8, 9, 10), (12, 13, 14)]


def test_a_faulty_node_takes_its_whole_tor_out():
    assert paper(3, 4, {1}) == [(0, 2, 3), (4, 5, 6), (8, 10, 11), (12, 13, 14)]


def test_only_as_many_pods_are_aligned_as_the_job_can_afford():
    # Aligning the second pod would take ToRs 5 and 6, and leave it two nodes in each sub-line.
    assert paper(3, 4, {1, 5, 14}) == [(0, 2, 3), (4, 6, 7), (8, 10, 11), (12, 13, 15)]


def test_pods_are_aligned_in_order_so_a_costly_first_one_blocks_the_second():
    assert paper(3, 4, {1, 10, 5}) == [(0, 2, 3), (4, 6, 7), (8, 9, 11), (12, 13, 14)]


def test_pod_borders_are_given_up_from_the_end_of_the_ring():
    # Five groups leave one node over: the first stretch may waste it, and the rest is cut in order.
    assert paper(3, 5) == [(0, 1, 2), (4, 5, 6), (7, 8, 9), (10, 11, 12), (13, 14, 15)]


@pytest.mark.parametrize("tors_per_pod", [4, 8])
def test_a_small_job_takes_groups_that_share_tors(tors_per_pod):
    assert paper(2, 2, tors_per_pod=tors_per_pod) == [(0, 1), (8, 9)]
