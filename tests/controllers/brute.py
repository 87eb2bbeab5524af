"""Exhaustive search over a small ring, from the hardware's rules alone. It shares no code with repair."""

from functools import cache
from itertools import pairwise

from hypothesis import strategies as st

from hbdlab.topologies.cluster import Cluster, Demand
from hbdlab.topologies.damage import Damage
from hbdlab.topologies.dcn.fattree import FatTree
from hbdlab.topologies.hbd.khop import STANDARD_HOPS, KHopRing

CUSTOM_HOPS = [
    ((-1, -3), (1, 3)),
    ((-1, 2), (1, -2)),
    ((-1, 1), (-2, 2)),
    ((-2,), (2,)),
    ((-1,), (1,), (-4, 4)),
    ((-1, -2), (1, 2), (-3,), (3,)),
]


class Search:
    def __init__(self, ring, size, damage):
        self.ring, self.size, self.damage = ring, size, damage
        self.bundle = {hop: number for number, hops in enumerate(ring.hops) for hop in hops}
        self.wraps = ring.nodes > 2 * max(self.bundle)
        self.arcs = {}
        """Every line that runs in ring order, with the places that it spans as bits."""
        for start in range(ring.nodes):
            self._grow([start])

    def _grow(self, places):
        nodes = self.ring.nodes
        if places[-1] >= (places[0] + nodes if self.wraps else nodes):
            return
        if len(places) < self.size:
            for hop in self.bundle:
                if hop > 0:
                    self._grow([*places, places[-1] + hop])
        elif self.works(group := tuple(place % nodes for place in places)):
            self.arcs[group] = sum(1 << place % nodes for place in range(places[0], places[-1] + 1))

    def _lit_hops(self, node):
        """The far node of each of a node's fibres that has light."""
        far = {(node + hop) % self.ring.nodes if self.wraps else node + hop: hop for hop in self.bundle}
        return {
            other: hop
            for other, hop in far.items()
            if 0 <= other < self.ring.nodes
            and other not in self.damage.nodes
            and (min(node, other), max(node, other)) not in self.damage.fibres
        }

    def works(self, group):
        if len(set(group)) != self.size or not self.damage.nodes.isdisjoint(group):
            return False
        hops = [self._lit_hops(one).get(other) for one, other in pairwise(group)]
        return None not in hops and all(self.bundle[-came] != self.bundle[goes] for came, goes in pairwise(hops))

    def legal(self, groups):
        return all(map(self.works, groups)) and len(set().union(*groups)) == len(groups) * self.size

    def most_kept(self, running=()):
        """For each number of groups that fits, the most of ``running`` that can be among them."""
        lines = [(arc, group in running) for group, arc in self.arcs.items()]

        @cache
        def best(first, used):
            found = {0: 0}
            for index in range(first, len(lines)):
                arc, kept = lines[index]
                if not arc & used:
                    for count, keeps in best(index + 1, used | arc).items():
                        found[count + 1] = max(found.get(count + 1, 0), keeps + kept)
            return found

        return best(0, 0)

    def capacity(self):
        return max(self.most_kept())

    def beside(self, groups):
        """The lines that stay off the arcs of ``groups``."""
        return [line for line, arc in self.arcs.items() if not any(arc & self.arcs[group] for group in groups)]


@st.composite
def jobs(draw, most_nodes=14):
    hops = draw(st.sampled_from([*STANDARD_HOPS.values()] * 2 + CUSTOM_HOPS))
    nodes = draw(st.sampled_from(range(most_nodes, 2, -1)))
    size = draw(st.sampled_from([size for size in (2, 3, 4, 2, 3, 5, 1) if size <= nodes and size * 9 >= nodes]))
    cluster = Cluster(KHopRing(nodes, 4, hops), FatTree(nodes, draw(st.sampled_from([2, 1, 3, 4]))))
    groups = max(1, nodes // size - draw(st.integers(0, 2)))
    placement = draw(st.sampled_from(["packed", "random", "orchestrated"]))
    return cluster, Demand(4 * size, groups, draw(st.integers(1, 3)), placement, draw(st.integers(0, 9)))


def damages(ring):
    fibres = sorted(ring.fibres())
    return st.builds(
        Damage,
        st.frozensets(st.integers(0, ring.nodes - 1), max_size=3),
        st.frozensets(st.sampled_from(fibres), max_size=3) if fibres else st.just(frozenset()),
    )
