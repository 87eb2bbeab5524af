import pytest

from hbdlab.emulator.packet.circuits import light
from hbdlab.emulator.packet.network.devices import port_at
from hbdlab.topologies.cluster import Cluster
from hbdlab.topologies.dcn.fattree import FatTree
from hbdlab.topologies.hbd.circuits import circuits_for
from hbdlab.topologies.hbd.khop import KHopRing
from hbdlab.topologies.health import Health

CLUSTER = Cluster(KHopRing.standard(8), FatTree(8))
N1_DEAD = Health(dead=frozenset([1]))


@pytest.fixture
def lights(monkeypatch):
    monkeypatch.setattr(light, "Netlink", lambda: None)
    monkeypatch.setattr(light, "set_link", lambda index, up: (*port_at(index), up))
    monkeypatch.setattr(light, "settle_link", port_at)
    lights = light.PortLights(CLUSTER)
    lights.messages(Health(), {})
    return lights


def test_a_death_darkens_a_lane_of_each_fibre_with_the_lit_one_first_and_then_the_rest(lights):
    circuits = circuits_for(CLUSTER.ring, [(1, 3)])  # on ports 25 and 26
    first, asked_about, *rest = lights.messages(N1_DEAD, circuits, [1], [1])
    assert (first, asked_about, rest) == ((1, 25, False), (3, 15), [(1, port, False) for port in (13, 15, 23)])
    assert lights.messages(N1_DEAD, circuits, [1]) == [(1, port, False) for port in (26, 14, 16, 24)]
    assert lights.messages(N1_DEAD, circuits) == [(1, port, False) for port in (11, 21, 12, 22)]


def test_a_death_lights_no_lane_of_a_fibre_that_was_cut(lights):
    cut = frozenset([(1, 2)])
    assert lights.messages(Health(cut=cut), {}) == [(1, 23, False), (1, 24, False)]
    struck = lights.messages(Health(dead=N1_DEAD.dead, cut=cut), {}, [1], [1])
    assert struck == [(1, 13, False), (0, 23), (1, 15, False), (1, 25, False)]
