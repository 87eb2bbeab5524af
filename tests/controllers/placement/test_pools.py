"""Placement and repair on the K-Hop Ring's rivals."""

import random
from dataclasses import replace
from itertools import chain, combinations

import numpy as np
import pytest

from hbdlab.controllers.placement import PLACEMENTS, place, resolve_placement
from hbdlab.controllers.placement.dp_layout import cross_tor_share, dp_layout
from hbdlab.controllers.placement.spares import SparePool
from hbdlab.controllers.repair import repair
from hbdlab.core.errors import InputError
from hbdlab.topologies.cluster import Cluster, Demand
from hbdlab.topologies.damage import Damage
from hbdlab.topologies.dcn.fattree import FatTree
from hbdlab.topologies.dcn.rail import RailOptimized
from hbdlab.topologies.hbd.fabrics import rival
from hbdlab.topologies.hbd.rivals import ARCHITECTURES, FaultStates

FABRICS = ["sip-ring", "fat-tree", "dgx", "nvl-36", "nvl-72", "big-switch", "tpuv4", "dojo"]


def cluster_of(fabric, nodes, tp, per_tor=2):
    return Cluster(rival(fabric, nodes, 4, tp), FatTree(nodes, per_tor))


def dead(*nodes):
    return Damage(frozenset(nodes))


def crossing(cluster, groups, dp=2):
    return cross_tor_share(cluster.tree, dp_layout(cluster, groups, dp))


def by_the_waste_rule(hbd, tp, damage):
    rule = ARCHITECTURES["big-switch" if hbd.crosses_the_dcn(tp // 4) else hbd.name]
    return rule.groups(FaultStates(np.isin(np.arange(hbd.nodes), list(damage.nodes))[None], 4), tp)[0]


@pytest.mark.parametrize("fabric", FABRICS)
def test_groups_are_legal_and_as_many_as_the_waste_rule_says_and_none_is_disturbed(fabric):
    draw = random.Random(fabric)
    for _ in range(60):
        nodes, tp = draw.randint(12, 70), 4 * draw.choice([1, 2, 3, 4, 8, 12])
        cluster = cluster_of(fabric, nodes, tp, draw.randint(1, 5))
        if draw.random() < 0.3:
            cluster = replace(cluster, dcn=RailOptimized(nodes, draw.randint(1, 2), gpus_per_node=4))
        demand = Demand(tp, draw.randint(1, nodes * 4 // tp), draw.randint(1, 4), draw.choice(PLACEMENTS), seed=nodes)
        groups = []
        for _ in range(5):
            damage = dead(*draw.sample(range(nodes), draw.choice([0, 1, 2, 6])))
            unusable = damage.nodes | cluster.hbd.spoilt_by(damage.nodes)
            before, groups = groups, repair(cluster, demand, groups, damage)
            assert len(groups) == min(demand.groups, by_the_waste_rule(cluster.hbd, tp, damage))
            assert len(set(chain(*groups)) - unusable) == len(groups) * tp // 4
            assert all(map(cluster.hbd.can_form, groups))
            assert set(filter(unusable.isdisjoint, before)) <= set(groups)


def test_packed_goes_in_order_and_random_follows_the_seed():
    cluster = cluster_of("nvl-36", 18, 16)
    assert place(cluster, Demand(16, 3, 2, "packed"), dead(1)) == [(0, 2, 3, 4), (5, 6, 7, 8), (9, 10, 11, 12)]
    first, again, other = (place(cluster, Demand(16, 3, 2, "random", seed)) for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize("placement", ["orchestrated", "paper"])
@pytest.mark.parametrize("fabric", ["sip-ring", "fat-tree", "dgx", "nvl-36", "big-switch", "tpuv4"])
def test_orchestrated_keeps_dp_under_the_tors_where_packed_does_not(fabric, placement):
    cluster, damage = cluster_of(fabric, 288, 16), dead(1, 150)
    assert crossing(cluster, place(cluster, Demand(16, 20, 2, "packed"), damage)) == 1
    assert crossing(cluster, place(cluster, Demand(16, 20, 2, placement), damage)) == 0


def test_the_low_numbered_nodes_are_used_where_it_is_a_tie():
    assert place(cluster_of("big-switch", 8, 12), Demand(12, 2, 2)) == [(0, 1, 2), (4, 5, 6)]
    assert place(cluster_of("big-switch", 8, 12, per_tor=8), Demand(12, 2, 2)) == [(0, 1, 2), (3, 4, 5)]


def test_a_group_takes_the_fewest_blocks_that_exhaustive_search_finds():
    draw = random.Random(0)
    for _ in range(300):
        blocks = [[10 * block + node for node in range(draw.randint(1, 5))] for block in range(6)]
        nodes = list(chain(*blocks))
        size = draw.randint(1, len(nodes))
        fewest = min(n for n in range(7) for some in combinations(blocks, n) if sum(map(len, some)) >= size)
        group = SparePool(blocks, size).take(draw.sample(nodes, draw.randint(0, 6)))
        assert (len(set(group)), len({node // 10 for node in group})) == (size, fewest)


def test_a_group_larger_than_its_domain_stays_on_few_domains():
    cluster, demand = cluster_of("dgx", 8, 16), Demand(16, 1)
    assert place(cluster, demand, dead(1)) == [(2, 3, 4, 5)]
    assert repair(cluster, demand, [(0, 1, 2, 3)], dead(3)) == [(0, 1, 4, 5)]


@pytest.mark.parametrize("placement", PLACEMENTS)
def test_half_empty_domains_are_used_last(placement):
    for seed in range(5):
        groups = place(cluster_of("dgx", 16, 16), Demand(16, 2, 2, placement, seed), dead(0, 2, 8, 10))
        assert sorted(chain(*groups)) == [4, 5, 6, 7, 12, 13, 14, 15]


def test_a_broken_group_prefers_the_spare_under_the_dead_nodes_tor():
    cluster = cluster_of("big-switch", 12, 8, per_tor=3)  # n1, n5 and n9 share tor1
    assert repair(cluster, Demand(8, 2, 2), [(0, 1), (4, 5)], dead(1)) == [(0, 9), (4, 5)]
    assert repair(cluster, Demand(8, 2, 1), [(0, 1), (4, 5)], dead(1)) == [(0, 2), (4, 5)]


def test_a_group_that_moves_or_returns_goes_under_its_partners_tors():
    cluster, demand = cluster_of("sip-ring", 12, 8, per_tor=3), Demand(8, 2, 2)
    assert repair(cluster, demand, [(0, 1), (4, 5)], Damage(fibres=frozenset({(0, 1)}))) == [(4, 5), (8, 9)]
    assert repair(cluster, demand, [(6, 7)], Damage()) == [(2, 3), (6, 7)]


@pytest.fixture
def answering(tmp_path):
    def run(fabric, expression):
        (tmp_path / "my.py").write_text(f"def mine(cluster, demand, damage):\n    return {expression}\n")
        demand = Demand(12, 2, 2, resolve_placement("my.py:mine", tmp_path))
        cut = frozenset({(3, 5)} if fabric == "sip-ring" else ())
        return repair(cluster_of(fabric, 18, 12), demand, [], Damage(fibres=cut))

    return run


def test_a_plug_in_gives_the_first_groups(answering):
    assert answering("nvl-36", "[pool[::-3] for pool in cluster.hbd.pools(3)]") == [(2, 5, 8), (11, 14, 17)]


@pytest.mark.parametrize(
    ("fabric", "expression", "message"),
    [
        ("nvl-36", "[[7, 8, 9]]", r"\(n7 n8 n9\) cannot be joined on fabric nvl-36"),
        ("sip-ring", "[[3, 4, 5]]", "cut fibre between n3 and n5"),
        ("dgx", "cluster.ring.nodes", "^job.placement: my.py:mine reads cluster.ring, which fabric dgx does not have"),
    ],
)
def test_a_plug_in_that_does_not_suit_the_fabric_is_refused(answering, fabric, expression, message):
    with pytest.raises(InputError, match=message):
        answering(fabric, expression)


def test_partners_that_each_lose_a_node_end_under_the_same_tors_again():
    cluster, demand = cluster_of("big-switch", 12, 12), Demand(12, 2, 2)
    groups = repair(cluster, demand, [(0, 1, 2), (6, 7, 8)], dead(1, 9))
    assert groups == [(0, 2, 4), (6, 7, 8)]  # not n3, whose ToR has no node left for the partner
    assert repair(cluster, demand, groups, dead(1, 7, 9)) == [(0, 2, 4), (6, 8, 10)]
