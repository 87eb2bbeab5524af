from hbdlab.experiments.place.placing import Placement, plan
from hbdlab.topologies.cluster import Cluster, Demand
from hbdlab.topologies.damage import Damage
from hbdlab.topologies.dcn.fattree import FatTree
from hbdlab.topologies.hbd.khop import KHopRing

EIGHT = Cluster(KHopRing.standard(8), FatTree(8))


def test_room_that_the_job_did_not_ask_for_is_idle_but_not_waste():
    placement = plan(EIGHT, Demand(12, 1), Damage(frozenset({1})))
    assert (placement.idle_ratio, placement.waste_ratio) == (4 / 8, 1 / 8)


def test_room_that_an_algorithm_fails_to_use_is_waste():
    assert Placement(EIGHT, Demand(12, 2), Damage(), ((0, 1, 2),)).waste_ratio == 5 / 8


def test_ranks_a_group_apart_are_dp_partners_under_one_tor_where_they_can_be():
    placement = Placement(EIGHT, Demand(12, 2, 2), Damage(), ((0, 1, 2), (5, 6, 7)))
    order = placement.rank_order()
    assert {frozenset(pair) for pair in zip(order[:3], order[3:], strict=True)} == set(
        map(frozenset, [(1, 5), (2, 6), (0, 7)])
    )
    assert placement.crossing_nodes() == {0, 7}


def test_a_node_with_every_fibre_cut_gets_no_group():
    cuts = frozenset({(0, 1), (0, 2), (0, 6), (0, 7)})
    assert plan(EIGHT, Demand(4, 8), Damage(fibres=cuts)).groups == tuple((node,) for node in range(1, 8))
