import pytest

from hbdlab.controllers.placement import place, resolve_placement
from hbdlab.core.errors import InputError
from hbdlab.topologies.cluster import Cluster, Demand
from hbdlab.topologies.damage import Damage
from hbdlab.topologies.dcn.fattree import FatTree
from hbdlab.topologies.hbd.khop import KHopRing


@pytest.fixture
def answering(tmp_path):
    """Place two TP-12 groups on 16 nodes at K=3, with n12 faulty and n13-n14 cut, by a plug-in that returns this."""

    def run(expression):
        (tmp_path / "my.py").write_text(f"import numpy\ndef mine(cluster, demand, damage):\n    return {expression}\n")
        demand = Demand(12, 2, 2, resolve_placement("my.py:mine", tmp_path))
        damage = Damage(frozenset({12}), frozenset({(13, 14)}))
        return place(Cluster(KHopRing.standard(16, k=3), FatTree(16)), demand, damage)

    return run


@pytest.mark.parametrize(
    "expression",
    [
        "[[0, 1, 2], [3, 4, 5]]",
        "[['n0', 'N1', 'n2'], ('n5', 'n4', 'n3')]",
        "numpy.arange(6).reshape(2, 3)",
        "(range(3 * i, 3 * i + 3) for i in range(demand.groups))",
    ],
)
def test_groups_may_be_numbers_names_arrays_or_generators_in_either_direction(answering, expression):
    assert answering(expression) == [(0, 1, 2), (3, 4, 5)]


def test_groups_may_interleave_and_wrap(answering):
    assert answering("[[15, 1, 3], [0, 2, 4]]") == [(15, 1, 3), (0, 2, 4)]


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("None", "found None where a list belongs"),
        ("[0, 1, 2]", "found 0 where a list belongs"),
        ("[[0, 1]]", "has 2 nodes, and TP-12 needs 3"),
        ("[[0, 1, 0]]", "names a node twice"),
        ("[[0, 1, 2], [2, 3, 4]]", "n2 is in both group 0 and group 1"),
        ("[[10, 11, 12]]", "faulty node n12"),
        ("[[13, 14, 15]]", "cut fibre between n13 and n14"),
        ("[[0, 1, 5]]", "fibre from n1 to n5, which K=3 does not have"),
        ("[[0, 3, 6]]", "enters and leaves n3 by one bundle"),
        ("[[14, 15, 16]]", "no node 'n16'"),
        ("[[-1, 0, 1]]", "no node 'n-1'"),
        ("[[0, 1, 2.0]]", "2.0 is not a node"),
        ("[[0, 1, 2], [3, 4, 5], [6, 7, 8]]", "3 groups, and the job wants at most 2"),
        ("1 / 0", "my.py:mine failed at line 3: ZeroDivisionError"),
        ("[map(lambda n: 1 // n, [0])]", "my.py:mine failed at line 3: ZeroDivisionError"),
    ],
)
def test_what_the_hardware_could_not_light_is_refused_by_name(answering, expression, message):
    with pytest.raises(InputError, match=message):
        answering(expression)


def test_the_wrong_arguments_are_refused_when_the_scenario_is_read(tmp_path):
    (tmp_path / "my.py").write_text("def mine(nodes): return []")
    with pytest.raises(InputError, match=r"write def mine\(cluster, demand, damage\)"):
        resolve_placement("my.py:mine", tmp_path)
