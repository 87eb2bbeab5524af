import random
from statistics import fmean

import pytest

from hbdlab.controllers.arcs.capacity import capacity
from hbdlab.controllers.placement import place
from hbdlab.controllers.placement.dp_layout import cross_tor_share, dp_layout
from hbdlab.topologies.cluster import Cluster, Demand
from hbdlab.topologies.damage import Damage
from hbdlab.topologies.dcn.fattree import FatTree
from hbdlab.topologies.hbd.khop import KHopRing


def crossings(cluster, demand, damage):
    """The DP hops that leave their ToR, counted from the rings."""
    rings = dp_layout(cluster, place(cluster, demand, damage), demand.dp).rings()
    tor = cluster.tree.tor_of
    return sum(tor(ring[index - 1]) != tor(ring[index]) for ring in rings for index in range(len(ring)))


def test_only_the_shard_that_has_no_partner_crosses():
    # Without n1 and n8, ToRs 1 and 2 have one node each. Five nodes a group leave none to spare, so one shard
    # must cross, there and back; the other four need not.
    cluster, damage = Cluster(KHopRing.standard(12), FatTree(12)), Damage(frozenset({1, 8}))
    assert crossings(cluster, Demand(20, 2, 2), damage) == 2


def test_it_finds_what_an_aligned_start_at_n0_misses():
    # ToRs 2 and 3 are dead, which breaks both sub-lines; only groups that wrap past a sub-line's end fit.
    cluster, damage = Cluster(KHopRing.standard(12), FatTree(12)), Damage(frozenset({2, 3, 8, 9}))
    assert place(cluster, Demand(16, 2, 2), damage) == [(4, 5, 6, 7), (10, 11, 0, 1)]


def test_it_is_optimal_with_any_one_or_two_faults_on_twelve_nodes(fewest_crossings):
    cluster = Cluster(KHopRing.standard(12), FatTree(12))
    for faulty in ({one, other} for one in range(12) for other in range(one + 1)):
        damage = Damage(frozenset(faulty))
        for size, groups in ((2, 4), (3, 2), (4, 2)):
            count = min(groups, capacity(cluster.ring, size, damage))
            best = fewest_crossings(cluster, size, count, 2, damage)
            assert crossings(cluster, Demand(4 * size, groups, 2), damage) == best, (faulty, size)


def test_it_is_nearly_always_optimal_on_any_small_cluster(fewest_crossings):
    generator, excess = random.Random(0), []
    while len(excess) < 250:
        nodes, per_tor, size = generator.randint(6, 14), generator.randint(2, 4), generator.randint(1, 3)
        cluster = Cluster(KHopRing.standard(nodes, generator.randint(1, 4)), FatTree(nodes, per_tor))
        damage = Damage(
            frozenset(generator.sample(range(nodes), generator.randint(0, 3))),
            frozenset(generator.sample(list(cluster.ring.fibres()), generator.randint(0, 2))),
        )
        dp, most = generator.choice([2, per_tor]), min(5, capacity(cluster.ring, size, damage))
        if most >= dp:
            count = generator.randint(dp, most)
            best = fewest_crossings(cluster, size, count, dp, damage)
            excess.append(crossings(cluster, Demand(4 * size, count, dp), damage) - best)
    assert 0 == min(excess) <= max(excess) <= 2
    assert excess.count(0) >= 0.98 * len(excess)


@pytest.mark.parametrize(("per_tor", "fault_ratio", "most"), [(2, 0.07, 0.001), (4, 0.05, 0.008), (4, 0.07, 0.02)])
def test_little_crosses_tors_on_2048_nodes(per_tor, fault_ratio, most):
    cluster, shares = Cluster(KHopRing.standard(2048, k=3), FatTree(2048, per_tor)), []
    for seed in range(4):
        damage = Damage(frozenset(random.Random(seed).sample(range(2048), round(2048 * fault_ratio))))
        groups = place(cluster, Demand(32, 217, per_tor), damage)
        assert len(groups) == 217
        shares.append(cross_tor_share(cluster.tree, dp_layout(cluster, groups, per_tor)))
    assert fmean(shares) / 10 <= most  # DP is a tenth of all bytes
