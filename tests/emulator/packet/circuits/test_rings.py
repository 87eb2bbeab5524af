"""The lab's rings, with probes that cross only when a test lets them."""

import asyncio
import random

import pytest

from hbdlab.emulator.packet.circuits import rings as rings_module
from hbdlab.emulator.packet.circuits.rings import Rings
from hbdlab.topologies.damage import Damage
from hbdlab.topologies.hbd.circuits import circuits_for
from hbdlab.topologies.hbd.khop import KHopRing
from hbdlab.topologies.hbd.tracing import trace_groups
from hbdlab.topologies.nodes import fibre

RING = KHopRing.standard(8)


class HeldProbes:
    def __init__(self):
        self.awaited = {}

    def made(self, ring, crossed):
        self.crossed = crossed
        return self

    def send(self, links):
        self.awaited.update(links)

    def forget(self, near):
        self.awaited.pop(near, None)

    def cross(self, at, but=()):
        for near in set(self.awaited).difference(but):
            del self.awaited[near]
            self.crossed(near, at)


@pytest.fixture
def probes(monkeypatch):
    held = HeldProbes()
    monkeypatch.setattr(rings_module, "Probes", held.made)
    monkeypatch.setattr(rings_module, "_SETTLE_S", 0)
    return held


async def turns():
    for _ in range(4):
        await asyncio.sleep(0)


def test_a_ring_is_lit_when_a_probe_has_crossed_the_last_of_its_new_links(probes):
    async def bypass():
        rings = Rings(RING, 12, lambda broken, formed: None)
        rings.switched(circuits_for(RING, [(0, 1, 2)]))
        probes.cross(at=1.0)
        await turns()
        assert [(live.nodes, live.lit_at) for live in rings.groups] == [((0, 1, 2), 1.0)]

        rings.damaged(Damage(frozenset([1])))
        assert rings.groups == []
        wanted = circuits_for(RING, [(0, 2, 3)])
        rings.switched({0: wanted[0], 2: wanted[2]})
        assert {(near.node, far.node) for near, far in probes.awaited.items()} == {(0, 2), (2, 0)}
        probes.cross(at=2.0)
        rings.switched({3: wanted[3]})
        assert len(probes.awaited) == 6  # two lanes and n3's loopback, each both ways
        probes.cross(at=3.0, but=[min(probes.awaited)])
        await turns()
        assert rings.groups == []
        probes.cross(at=4.0)
        await turns()
        assert [(live.nodes, live.lit_at) for live in rings.groups] == [((0, 2, 3), 4.0)]

    asyncio.run(bypass())


@pytest.mark.parametrize("seed", range(5))
def test_the_groups_are_those_that_a_whole_trace_finds(probes, seed):
    async def stir():
        chance, told, damage, seen = random.Random(seed), set(), Damage(), set()

        def changed(broken, formed):
            assert told.issuperset(broken)
            told.difference_update(broken)
            told.update(formed)

        rings = Rings(RING, 8, changed)
        for now in range(300):
            node = chance.randrange(8)
            other = chance.choice(RING.neighbours(node))
            if chance.random() < 0.2:
                damage = chance.choice(
                    [Damage(), Damage(frozenset([node])), Damage(fibres=frozenset([fibre(node, other)]))]
                )
                rings.damaged(damage)
            else:
                for switch, circuits in list(circuits_for(RING, [(node, other)]).items())[: chance.randint(1, 3)]:
                    rings.switched({switch: circuits})
            if chance.random() < 0.5:
                await asyncio.sleep(0)
            if chance.random() < 0.5:
                probes.cross(now)
                await turns()
                assert [live.ring for live in rings.groups] == trace_groups(RING, rings.circuits, damage, 8)
                assert told == set(rings.groups)
                seen |= told
        assert len(seen) > 30

    asyncio.run(stir())
