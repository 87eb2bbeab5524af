import random

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from hbdlab.controllers.arcs.capacity import capacity
from hbdlab.controllers.placement.dp_layout import cross_tor_share, dp_layout
from hbdlab.controllers.repair import repair, shifts
from hbdlab.topologies.cluster import Cluster, Demand
from hbdlab.topologies.damage import Damage
from hbdlab.topologies.dcn.fattree import FatTree
from hbdlab.topologies.hbd.khop import KHopRing

from ..brute import Search, damages, jobs


def repaired(nodes, running, dead=(), cut=(), *, k=2, dp=1, groups=None, stuck=None):
    cluster = Cluster(KHopRing.standard(nodes, k), FatTree(nodes, 2))
    demand = Demand(4 * len(running[0]), groups or len(running), dp)
    return repair(cluster, demand, running, Damage(frozenset(dead), frozenset(cut)), stuck)


def test_a_group_bypasses_a_dead_node_and_takes_a_spare():
    assert repaired(8, [(0, 1, 2), (3, 4, 5)], dead=[4]) == [(0, 1, 2), (3, 5, 6)]


def test_the_spare_may_lie_past_the_end_of_the_ring():
    assert repaired(8, [(0, 1, 2), (3, 4, 5)], dead=[1]) == [(3, 4, 5), (7, 0, 2)]


def test_a_cut_fibre_costs_one_of_its_ends():
    assert repaired(8, [(0, 1, 2), (3, 4, 5)], cut=[(4, 5)]) in ([(0, 1, 2), (3, 4, 6)], [(0, 1, 2), (3, 5, 6)])


def test_a_group_with_no_spare_beside_it_moves_rather_than_shift_a_neighbour():
    assert repaired(8, [(0, 1), (2, 3), (4, 5)], dead=[2]) == [(0, 1), (4, 5), (6, 7)]


def test_the_shift_goes_towards_the_nearer_spare():
    running = [(0, 1), (2, 3), (4, 5), (6, 7), (8, 9)]
    assert repaired(11, running, dead=[6]) == [(0, 1), (2, 3), (4, 5), (7, 8), (9, 10)]
    assert repaired(11, running, dead=[3]) == [(1, 2), (4, 5), (6, 7), (8, 9), (10, 0)]


def test_a_group_waits_when_nothing_would_help_and_nobody_moves():
    assert repaired(8, [(0, 1, 2, 3), (4, 5, 6, 7)], dead=[1]) == [(4, 5, 6, 7)]


def test_k_1_cannot_bypass():
    assert repaired(5, [(0, 1, 2)], dead=[1, 3], k=1) == []
    assert repaired(5, [(0, 1, 2)], dead=[1, 3], k=2) in ([(4, 0, 2)], [(2, 4, 0)])


def test_a_repaired_node_disturbs_nobody():
    assert repaired(8, [(0, 2, 3), (4, 5, 6)]) == [(0, 2, 3), (4, 5, 6)]


def test_a_repaired_node_shifts_a_group_if_that_lets_a_waiting_one_run():
    groups = repaired(8, [(0, 1, 2, 5)], k=3, cut=[(3, 6), (4, 6), (4, 7)], groups=2)
    assert sorted(node for group in groups for node in group) == list(range(8))


@pytest.mark.parametrize(("partner", "bypass"), [((7, 8, 10), (1, 2, 4)), ((8, 10, 11), (2, 4, 5))])
def test_of_two_spares_it_takes_the_one_under_its_partners_tor(partner, bypass):
    # There are six ToRs, so n1 shares one with n7 and n5 with n11.
    assert repaired(12, [(2, 3, 4), partner], dead=[3], dp=2) == [bypass, partner]


def test_a_switch_without_a_channel_stays_only_as_it_is_lit():
    assert repaired(8, [(0, 1, 2)], dead=[2], stuck={0: frozenset([1])}) == [(0, 1, 3)]
    assert repaired(8, [(0, 1, 2)], dead=[1], stuck={0: frozenset([1])}) == [(2, 3, 4)]


@settings(max_examples=150)
@given(jobs(), st.data())
def test_repair_reaches_capacity_and_disturbs_the_fewest_groups(job, data):
    cluster, demand = job
    running = repair(cluster, demand, [], Damage())
    for damage in data.draw(st.lists(damages(cluster.ring), min_size=2, max_size=4)):
        groups = repair(cluster, demand, running, damage)
        search = Search(cluster.ring, demand.tp // 4, damage)
        most_kept = search.most_kept(running)
        possible = min(max(most_kept), demand.groups)
        assert search.legal(groups)
        assert possible <= len(groups) <= demand.groups
        assert len(set(groups) & set(running)) >= most_kept[possible]
        assert repair(cluster, demand, groups, damage) == groups
        running = groups


@given(st.integers(2, 3), st.integers(12, 20), st.integers(2, 4), st.integers(2, 4), st.randoms(use_true_random=False))
def test_of_equally_gentle_repairs_it_crosses_tors_least(k, nodes, size, per_tor, rng):
    cluster = Cluster(KHopRing.standard(nodes, k), FatTree(nodes, per_tor))
    demand = Demand(4 * size, max(2, nodes // size - 2), rng.choice([2, 3]), "random", rng.randrange(100))
    intact = repair(cluster, demand, [], Damage())
    broken = intact.pop(rng.randrange(len(intact)))
    damage = Damage(frozenset([rng.choice(broken)]))
    lines = Search(cluster.ring, size, damage).beside(intact)
    # A group that moves altogether skips no healthy node.
    assume(options := [line for line in lines if set(line) & set(broken) or (line[-1] - line[0]) % nodes < size])

    def cost(line):
        crossing = cross_tor_share(cluster.tree, dp_layout(cluster, [*intact, line], demand.dp))
        return len(set(line) - set(broken)), crossing

    (chosen,) = set(repair(cluster, demand, [*intact, broken], damage)) - set(intact)
    assert cost(chosen) <= min(map(cost, options))


def test_on_a_large_cluster_with_spares_a_death_touches_one_group():
    cluster, demand = Cluster(KHopRing.standard(4096, 3), FatTree(4096, 4)), Demand(32, 430, 4)
    rng, damage = random.Random(0), Damage()
    running = repair(cluster, demand, [], damage)
    for _ in range(30):
        damage = Damage(damage.nodes | {rng.choice(rng.choice(running))})
        groups = repair(cluster, demand, running, damage)
        assert len(set(running) - set(groups)) == len(set(groups) - set(running)) == 1
        assert len(set().union(*groups) - damage.nodes) == 430 * 8
        assert all(map(cluster.ring.is_line, set(groups) - set(running)))
        running = groups


def test_among_many_groups_the_second_to_move_joins_the_first_under_its_tors():
    # There are 32 ToRs. The spares are n20 to n31 and, under the same ToRs, n52 to n63.
    running = [(node, node + 1) for node in (*range(0, 20, 2), *range(32, 52, 2))]
    once = repaired(64, running, dead=[4], dp=2)
    twice = repaired(64, once, dead=[4, 12], dp=2)
    (first,), (second,) = set(once) - set(running), set(twice) - set(once)
    assert [node % 32 for node in first] == [node % 32 for node in second]


@pytest.mark.parametrize("k", [2, 3])
def test_a_mass_failure_takes_the_quick_search_and_moves_hardly_more_than_the_exact_one(k, monkeypatch):
    cluster, demand = Cluster(KHopRing.standard(600, k), FatTree(600)), Demand(16, 150)
    running = repair(cluster, demand, [], Damage())
    damage = Damage(frozenset(random.Random(k).sample(range(600), 40)))
    moved = []
    for steps in (10**9, 0):
        monkeypatch.setattr(shifts, "MOST_STEPS", steps)
        groups = repair(cluster, demand, running, damage)
        assert len(groups) == capacity(cluster.ring, 4, damage)
        assert len(set().union(*groups) - damage.nodes) == 4 * len(groups)
        assert all(map(cluster.ring.is_line, groups))
        moved.append(len(set(running) - set(groups)))
    assert moved[0] <= moved[1] <= 1.05 * moved[0] < len(running)
