import pytest

from hbdlab.core.errors import InputError
from hbdlab.experiments.scenario.typed_damage import NodeReader
from hbdlab.topologies.cluster import Cluster
from hbdlab.topologies.dcn.fattree import FatTree
from hbdlab.topologies.hbd.khop import KHopRing

CLUSTER = Cluster(KHopRing.standard(12), FatTree(12))
READER = NodeReader(CLUSTER)


@pytest.mark.parametrize(
    "text",
    [
        "n3,n4,n9",
        " N3, n4 ; n09,\r\n",
        "\ufeff3 4\n9",
        "['n3', \"n4\", n9, n9]",
        "n3-n4,n9",
        "n3\u2013n4 9",
        "n3 - n4, n9",
        "n3..n4,n9",
        "n[3-4, 9]",
        "tor3,n4",
    ],
)
def test_nodes_are_read_as_people_type_them(text):
    assert READER.nodes(text) == {3, 4, 9}


def test_an_empty_list_from_a_script_means_no_fault():
    assert READER.nodes("") == READER.fibres(" ") == set()


def test_real_host_names_win_over_ours():
    hosts = [f"GPU-{number:03}.lab" for number in range(1, 12)] + ["n1"]
    reader = NodeReader(CLUSTER, hosts)
    assert reader.nodes("gpu-[002-003,010].lab,n1") == {1, 2, 9, 11}
    assert reader.fibres("gpu-001.lab,n1") == {(0, 11)}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("n12", "no node 'n12'; use n0 to n11"),
        ("n3g0", "no node 'n3g0'"),
        ("-3", "no node '-3'"),
        ("3.7", "no node '3.7'"),
        ("n3:n7", "no node 'n3:n7'"),
        ("n7-n3", "runs backwards"),
        ("n0-n999999999", "no node 'n12'"),
        ("n[3-", "no node"),
        ("tor6", "no switch 'tor6'"),
    ],
)
def test_a_wrong_node_is_named(text, message):
    with pytest.raises(InputError, match=message):
        READER.nodes(text)


@pytest.mark.parametrize("text", ["n4-n5,n11-n1", "n5,n4,n1,n11", "[n4, n5] 11-1", "n4:n5;n1:n11"])
def test_fibres_are_read_two_ends_at_a_time(text):
    assert READER.fibres(text) == {(4, 5), (1, 11)}


@pytest.mark.parametrize(("text", "message"), [("n4", "n4 has no partner"), ("n0-n5", "n0 reaches n1, n2, n10, n11")])
def test_a_fibre_that_does_not_exist_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        READER.fibres(text)
