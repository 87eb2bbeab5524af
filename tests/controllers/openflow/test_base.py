import json

import pytest

from hbdlab import Controller, Damage, ExperimentError
from hbdlab.topologies.cluster import Cluster, Demand
from hbdlab.topologies.dcn.fattree import FatTree
from hbdlab.topologies.hbd.khop import KHopRing
from hbdlab.topologies.wiring import wiring_document

from ..world import fault


@pytest.fixture
def deciding(tmp_path, monkeypatch):
    wiring = wiring_document(Cluster(KHopRing.standard(9, 3), FatTree(9)), Demand(8, 3))
    (tmp_path / "wiring.json").write_text(json.dumps(wiring))
    monkeypatch.setenv("HBDLAB_WIRING", str(tmp_path / "wiring.json"))
    return lambda decide: type("Mine", (Controller,), {"decide": decide})()


def test_the_manuals_controller_survives_node_faults(rig, manual):
    with rig(manual["Greedy"]) as lab:
        lab.expect([(0, 1, 2), (3, 4, 5)])
        lab.apply(fault("fail", 1))
        lab.expect([(0, 2, 3), (4, 5, 6)])
        lab.apply(fault("disconnect", 5))
        lab.apply(fault("fail", 3))
        lab.expect([(4, 5, 6), (7, 0, 2)])


def test_decide_is_spared_the_groups_that_cannot_be_rewired(deciding):
    seen = []

    def decide(self, damage):
        seen.append((self.groups, self.wanted, damage.nodes))
        return [[6, 7]]

    stuck = {1: frozenset([-1]), 3: frozenset([-1])}
    groups = deciding(decide).plan([(0, 1), (2, 3), (4, 5)], Damage(frozenset([2])), stuck)
    assert sorted(groups) == [(0, 1), (6, 7)]
    assert seen == [([(2, 3), (4, 5)], 2, {0, 1, 2, 3})]


@pytest.mark.parametrize(
    ("decision", "message"),
    [
        (None, "return a list of groups"),
        ([0, 1], "the group 0; list its nodes"),
        ([["n0", "n1"]], "list its nodes by number"),
        ([[8, 9]], "nodes run from 0 to 8"),
        ([[0, 1], [1, 2]], "n1 twice"),
        ([[0, 4]], "no fibre joins n0 and n4"),
        ([[0, 3, 6]], "n3 reaches both its neighbours through one bundle"),
    ],
)
def test_a_decision_that_cannot_be_lit_is_explained(deciding, decision, message):
    with pytest.raises(ExperimentError, match=message):
        deciding(lambda self, damage: decision).plan([], Damage(), {})


def test_a_subclass_without_decide_is_told_so(deciding):
    with pytest.raises(ExperimentError, match="Mine lacks decide"):
        deciding(Controller.decide)
