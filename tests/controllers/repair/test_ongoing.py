"""Each index that keeps a repair near its fault, against the same worked out from scratch."""

import random

import pytest

from hbdlab.controllers.arcs.free_arcs import FreeArcs
from hbdlab.controllers.placement.dp_layout import cross_tor_share, dp_layout
from hbdlab.controllers.repair import moves, repair
from hbdlab.controllers.repair.ongoing import OngoingRepair
from hbdlab.controllers.repair.running import RunningGroups
from hbdlab.controllers.repair.windows import WindowSearch
from hbdlab.experiments.scenario import load_scenario
from hbdlab.topologies.cluster import Cluster, Demand
from hbdlab.topologies.damage import Damage
from hbdlab.topologies.dcn.fattree import FatTree
from hbdlab.topologies.hbd.khop import KHopRing


def job(draw):
    nodes, size = draw.choice([7, 24, 61, 150]), draw.randint(1, 3)
    ring = (
        KHopRing.standard(nodes, draw.randint(1, 4)) if draw.random() < 0.9 else KHopRing(nodes, 4, ((-1, -3), (1, 3)))
    )
    groups = max(1, nodes // size - draw.randint(0, 3))
    cluster = Cluster(ring, FatTree(nodes, draw.choice([1, 2, 4])))
    return cluster, Demand(4 * size, groups, draw.choice([1, 2, 4]), "packed")


def damages(draw, ring, count=25):
    """Nodes fail and return, some in pairs, and a fibre now and then."""
    dead, cut, fibres = set(), set(), draw.sample(list(ring.fibres()), 3)
    for _ in range(count):
        yield Damage(frozenset(dead), frozenset(cut))
        dead -= {node for node in sorted(dead) if draw.random() < 0.2}
        node = draw.randrange(ring.nodes)
        dead |= {node, (node + draw.choice([0, 0, 1, 9])) % ring.nodes}
        cut ^= {pair for pair in fibres if draw.random() < 0.05}


def search_everywhere(patch):
    def least_crossing(running, changes):
        def local_hops(change):
            layout = dp_layout(cluster, sorted(change.symmetric_difference(running.groups)), running._dp_sets._dp)
            hops = sum(map(len, layout.rings()))
            return round(hops * (1 - cross_tor_share(cluster.tree, layout)))

        cluster = Cluster(running._ring, FatTree(running._racks, 1))
        return changes.index(max(changes, key=local_hops))

    patch.setattr(WindowSearch, "_first_promising", lambda search, after, longest: after)
    patch.setattr(moves, "_starting_beside", lambda stretches, running, tree: running)
    patch.setattr(RunningGroups, "least_crossing", least_crossing)


@pytest.mark.parametrize("seed", range(40))
def test_an_ongoing_repair_plans_as_a_fresh_one_that_searches_everywhere(seed):
    draw = random.Random(seed)
    cluster, demand = job(draw)
    ongoing, settled = OngoingRepair(cluster, demand), []
    for damage in damages(draw, cluster.ring):
        with pytest.MonkeyPatch.context() as patch:
            search_everywhere(patch)
            expected = repair(cluster, demand, settled, damage)
        assert ongoing.plan(damage) == set(expected)
        if draw.random() < 0.8:  # otherwise the next faults are of the same burst
            ongoing.settle()
            settled = expected


@pytest.mark.parametrize("fabric", ["nvl-36", "fat-tree", "tpuv4", "sip-ring"])
@pytest.mark.parametrize("dp", [2, 3])
def test_so_does_one_in_pools(fabric, dp):
    draw, job = random.Random(dp), {"tp": 16, "groups": 22, "dp": dp}
    scenario = load_scenario({"cluster": {"fabric": fabric, "nodes": 96}, "job": job})
    cluster, demand = scenario.hardware(), scenario.demand()
    ongoing, settled = OngoingRepair(cluster, demand), []
    for with_cuts in damages(draw, KHopRing.standard(96), count=60):
        damage = Damage(with_cuts.nodes)
        expected = repair(cluster, demand, settled, damage)
        assert ongoing.plan(damage) == set(expected)
        if draw.random() < 0.8:
            ongoing.settle()
            settled = expected


@pytest.mark.parametrize("seed", range(20))
def test_the_count_of_lines_is_that_of_the_longest_chain_from_any_node(seed):
    draw = random.Random(seed)
    cluster, demand = job(draw)
    for damage in damages(draw, cluster.ring, count=6):
        many_cuts = frozenset(pair for pair in cluster.ring.fibres() if draw.random() < seed % 2 / 4)
        arcs = FreeArcs(cluster.ring, demand.tp // 4, Damage(damage.nodes, many_cuts))
        assert arcs.most_lines() == max(len(arcs.chain(start, start + arcs.period)) for start in range(arcs.period))
