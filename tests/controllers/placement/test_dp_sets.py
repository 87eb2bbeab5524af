import random

import pytest

from hbdlab.controllers.placement.dp_layout import dp_layout
from hbdlab.controllers.placement.dp_sets import DpSets
from hbdlab.topologies.cluster import Cluster
from hbdlab.topologies.dcn.fattree import FatTree
from hbdlab.topologies.hbd.khop import KHopRing


@pytest.mark.parametrize("seed", range(40))
def test_the_sets_are_those_of_a_fresh_layout_after_every_change(seed):
    draw = random.Random(seed)
    nodes, size, dp = draw.choice([12, 48, 160]), draw.randint(1, 4), draw.choice([2, 3, 4, 7, 16])
    cluster = Cluster(KHopRing.standard(nodes), FatTree(nodes, draw.choice([1, 2, 4, 12])))
    live, sets, groups = DpSets(cluster.dcn.racks, dp), set(), set()
    for _ in range(30):
        after = {group for group in groups if draw.random() > 0.1}
        for first in [*range(0, nodes - size, size), *draw.sample(range(nodes - size), 5)]:
            group = tuple(range(first, first + size))
            if draw.random() < 0.2 and all(map(set(group).isdisjoint, after)):
                after.add(group)
        gone, new = live.toggle(groups ^ after)
        assert gone <= sets
        assert not new & sets
        sets, groups = sets - gone | new, after
        listed = sorted(groups)
        assert sets == {tuple(listed[index] for index in members) for members in dp_layout(cluster, listed, dp).sets}
