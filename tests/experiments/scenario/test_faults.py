import pytest

from hbdlab import InputError, load_scenario
from hbdlab.experiments.scenario.faults import fault_document
from hbdlab.experiments.scenario.typed_damage import NodeReader


def scenario(fabric, *faults):
    entries = [{"at": 1} | fault for fault in faults]
    return load_scenario({"cluster": {"nodes": 18, "fabric": fabric}, "job": {"tp": 16}, "faults": entries})


@pytest.mark.parametrize(
    ("fabric", "entry", "text"),
    [
        ("nvl-36", {"fail": ["HBD1", "n2", "tor0"]}, "fail n2,hbd1,tor0"),
        ("nvl-36", {"slow": ["hbd0", "hbd1"], "to": "50%"}, "slow hbd0,hbd1 to 50%"),
        ("sip-ring", {"cut": ["n7", "n4"]}, "cut n4-n7"),
        ("fat-tree", {"drain": "n1"}, "drain n1"),
    ],
)
def test_a_fault_on_a_rival_is_read_and_written_back(fabric, entry, text):
    (fault,) = scenario(fabric, entry).all_faults()
    assert str(fault) == text
    assert scenario(fabric, fault_document(fault)).all_faults() == (fault,)


@pytest.mark.parametrize(
    ("fabric", "entry", "message"),
    [
        ("khop", {"fail": "hbd0"}, "fail: the K-Hop Ring has no HBD switch"),
        ("nvl-36", {"fail": "hbd2"}, "no HBD switch 'hbd2'; use hbd0 to hbd1"),
        ("nvl-36", {"drain": "hbd0"}, "hbd0 is a switch; name a node"),
        ("nvl-36", {"cut": ["n0", "hbd0"]}, "fail, slow or repair it as a whole"),
        ("nvl-36", {"cut": ["n0", "n1"]}, "fabric nvl-36 has no fibres between its nodes; name a node or a switch"),
        ("sip-ring", {"cut": ["n3", "n4"]}, "no fibre joins n3 and n4; n3 reaches n0, n2"),
        ("sip-ring", {"cut": ["n16", "n17"]}, "n16 reaches no node"),
        ("dojo", {"restart": "controller"}, "restart: fabric dojo has no controller; remove this fault"),
        ("sip-ring", {"lag": "n1", "by": "1ms"}, "lag: fabric sip-ring has no controller"),
    ],
)
def test_a_part_that_the_fabric_lacks_is_refused(fabric, entry, message):
    with pytest.raises(InputError, match=rf"faults\[0\].*{message}"):
        scenario(fabric, entry)


def test_typed_damage_knows_the_rivals_parts():
    assert NodeReader(scenario("dgx").hardware()).nodes("hbd1,n9") == {2, 3, 9}
    assert NodeReader(scenario("sip-ring").hardware()).fibres("n3-n0") == {(0, 3)}
