import pytest

from hbdlab.experiments.place.placing import Placement, plan
from hbdlab.experiments.place.plot import plot_placements
from hbdlab.experiments.place.text_maps import map_key, text_map
from hbdlab.topologies.cluster import Cluster, Demand
from hbdlab.topologies.damage import Damage
from hbdlab.topologies.dcn.fattree import FatTree
from hbdlab.topologies.dcn.rail import RailOptimized
from hbdlab.topologies.hbd.fabrics import rival
from hbdlab.topologies.hbd.khop import KHopRing


def test_the_map_has_a_column_for_each_tor_even_when_the_last_is_short():
    cluster = Cluster(KHopRing.standard(7), FatTree(7))
    placement = Placement(cluster, Demand(8, 2, 2), Damage(frozenset({1})), ((0, 2), (4, 5)))
    assert text_map(placement).splitlines() == ["ToR 0  1  2  3", "n0  0  x  0* .", "n4  1  1* ."]


@pytest.mark.parametrize(("nodes", "per_tor"), [(1, 2), (7, 2), (100, 3), (1000, 4), (300, 300)])
def test_the_plot_shows_every_node_once_and_marks_those_that_cross(nodes, per_tor):
    cluster = Cluster(KHopRing.standard(nodes), FatTree(nodes, per_tor))
    placement = plan(cluster, Demand(8, nodes, 2, "random"), Damage(frozenset({0})))
    [axes] = plot_placements([placement]).axes
    brightness = axes.images[0].get_array().mean(axis=2)
    assert ((brightness < 1).sum(), (brightness < 0.2).sum()) == (nodes, 1)
    hops = 2 * (len(placement.groups) // 2 * 2)
    assert len(axes.collections[0].get_offsets()) == round(placement.cross_tor_dp_share * hops)


def on_a_rival(fabric, nodes, tp, faulty=1):
    cluster = Cluster(rival(fabric, nodes, 4, tp), FatTree(nodes))
    return plan(cluster, Demand(tp, nodes, placement="packed"), Damage(frozenset({faulty})))


@pytest.mark.parametrize(
    ("fabric", "nodes", "lines"),
    [
        ("nvl-36", 10, ["Domains of 36 GPUs, each on one switch", "hbd0  n0  [0 x 0 1 1 2 2 3 3]", "hbd1  n9  [-]"]),
        ("sip-ring", 5, ["Fixed rings of 8 GPUs", "ring0  n0  (- x)", "ring1  n2  (0 0)", "rest   n4  (-)"]),
        ("tpuv3", 8, ["Tiles of 8 GPUs, in a torus of 2 x 2", "tile0  n0  [- x] [0 0]", "tile2  n4  [1 1] [2 2]"]),
        ("tpuv4", 17, ["Cubes of 64 GPUs, 64 to a pod", f"cube0  n0   [- x{' -' * 14}]", "rest   n16  [-]"]),
    ],
)
def test_a_rival_is_drawn_as_its_parts_above_its_racks(fabric, nodes, lines):
    placement = on_a_rival(fabric, nodes, 8)
    parts, racks = text_map(placement).split("\n\n")
    assert parts.splitlines() == lines
    assert racks.startswith("ToR")
    assert "marked -" in map_key(placement)


@pytest.mark.parametrize("fabric", ["nvl-576", "dojo"])
def test_a_large_rival_shows_only_a_corner(fabric):
    parts = text_map(on_a_rival(fabric, 1000, 32)).split("\n\n")[0].splitlines()
    assert "only a corner" in parts[-1]
    assert len(parts) < 40
    assert max(map(len, parts)) < 100


@pytest.mark.parametrize(
    ("fabric", "nodes", "spoilt", "outlines"),
    [("sip-ring", 9, 4, 3), ("tpuv4", 32, 15, 2), ("big-switch", 30, 0, 1), ("dojo", 400, 3, 0)],
)
def test_both_panels_of_a_rival_show_every_node_once(fabric, nodes, spoilt, outlines):
    panels = plot_placements([on_a_rival(fabric, nodes, 16)]).axes
    assert [len(axes.patches) for axes in panels] == [outlines, 0]
    for axes in panels:
        cells = axes.images[0].get_array()
        assert ((cells.mean(axis=2) < 1).sum(), (cells == 0.6).all(axis=2).sum()) == (nodes, spoilt)


def test_on_rails_a_column_is_a_rack():
    placement = plan(Cluster(KHopRing.standard(16), RailOptimized(16, gpus_per_node=4)), Demand(8, 2, 2), Damage())
    assert text_map(placement).splitlines()[:2] == ["Rack 0  1", "n0   0  0"]
    assert "GPU i of rack r is under tor(2i + r)" in map_key(placement)
