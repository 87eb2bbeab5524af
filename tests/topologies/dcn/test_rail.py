from collections import Counter

from hbdlab.topologies.addresses import dcn_address
from hbdlab.topologies.dcn.fattree import FatTree
from hbdlab.topologies.dcn.rail import RailOptimized

RAILS = RailOptimized(16, nodes_per_tor=2, tors_per_pod=2, gpus_per_node=4)
"""Two racks, the even nodes and the odd. Each rail is a pod of two ToRs."""
GPUS = [(node, gpu) for node in range(16) for gpu in range(4)]


def test_rails_have_the_fat_trees_switches_links_and_rates():
    tree = FatTree(16, nodes_per_tor=2, tors_per_pod=2)
    assert RAILS.tiers == tree.tiers
    assert {tier: len(switches) for tier, switches in RAILS.tiers.items()} == {"tor": 8, "agg": 8, "core": 4}
    assert {link: RAILS.rate_bps(link, 4) for link in RAILS.links()} == {
        link: tree.rate_bps(link, 4) for link in tree.links()
    }
    assert Counter(RAILS.attachment(*gpu)[0] for gpu in GPUS) == dict.fromkeys(range(8), 8)


def test_gpu_i_of_every_node_is_on_rail_i():
    assert RAILS.gpus_under(5, 4) == [(node, 2) for node in range(1, 16, 2)]
    assert list(RAILS.tors_of(3)) == [1, 3, 5, 7]
    for node, gpu in GPUS:
        tor, _ = RAILS.attachment(node, gpu)
        assert RAILS.rail_of(tor) == gpu
        assert (node, gpu) in RAILS.gpus_under(tor, 4)


def test_every_gpu_has_its_own_address_under_its_tor():
    assert dcn_address(RAILS, 7, 2) == "10.5.3.3"
    assert len({dcn_address(RAILS, *gpu) for gpu in GPUS}) == 64


def test_a_dead_tor_strands_every_node_that_has_a_gpu_on_it():
    assert RAILS.stranded(frozenset({"tor5"}), frozenset()) == set(range(1, 16, 2))
    assert RAILS.stranded(frozenset({"agg0", "core3"}), frozenset()) == set()
    assert RAILS.stranded(frozenset({"agg2", "agg3"}), frozenset()) == set(range(16))
