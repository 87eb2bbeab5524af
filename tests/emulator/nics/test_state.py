"""Selection, priority and merging. The expected states follow the operator's rules by hand."""

import pytest

from hbdlab.core.errors import InputError

INTEL, MELLANOX = {"vendor": "8086"}, {"vendor": "15b3"}


def first_card(planned):
    card = planned["nodes"][0]["interfaces"][0]
    return card["numVfs"], card["mtu"], [(group["policyName"], group["vfRange"]) for group in card["vfGroups"]]


@pytest.mark.parametrize(
    ("selector", "names"),
    [
        (MELLANOX, ["a", "b"]),
        (MELLANOX | {"deviceID": "1021"}, ["b"]),
        ({"pfNames": ["a", "c"]}, ["a", "c"]),
        (INTEL | {"pfNames": ["a", "c"]}, ["c"]),
        ({"pfNames": ["uplink"]}, ["b"]),
        ({"rootDevices": ["0000:d8:00.1"]}, ["c"]),
        ({"netFilter": "openstack/NetworkID:7"}, ["a"]),
    ],
)
def test_a_card_must_match_every_field_of_the_selector(write, selector, names):
    cards = [
        write.card("a", "15b3", netFilter="openstack/NetworkID:7"),
        write.card("b", "15b3", deviceID="1021", altNames=["uplink"]),
        write.card("c", pciAddress="0000:d8:00.1"),
    ]
    planned = write.plan(write.policy(nics=selector), nodes={"all": {"cards": cards}})
    assert [card["name"] for card in planned["nodes"][0]["interfaces"]] == names


def test_a_node_needs_every_label_and_the_daemon(write):
    labels = {
        "n0-n3": {"labels": {"a": "1"}},
        "n1-n4": {"labels": {"b": "2"}},
        "n3": {"labels": {"feature.node.kubernetes.io/network-sriov.capable": "false"}},
    }
    nodes = write.plan(write.policy(nodeSelector={"a": "1", "b": "2"}), nodes=labels)["nodes"]
    assert [node["node"] for node in nodes if node["interfaces"]] == ["n1", "n2"]
    assert nodes[3]["syncStatus"] is None


def test_the_smaller_priority_wins_outright(write):
    winner, loser = write.policy("a", priority=10, numVfs=4), write.policy("z", numVfs=16, mtu=9000)
    assert first_card(write.plan(winner, loser)) == (4, 1500, [("a", "0-3")])


def test_on_a_tie_the_later_name_wins_and_the_card_takes_the_larger_numbers(write):
    planned = write.plan(write.policy("b", numVfs=4), write.policy("a", numVfs=16, mtu=9000))
    assert first_card(planned) == (16, 9000, [("b", "0-3")])
    assert planned["nodes"][0]["resources"] == {"b": 4}


def test_disjoint_ranges_merge_whatever_their_priorities(write):
    low, high = write.policy("a", "eth1#0-1", priority=1, mtu=4200), write.policy("b", "eth1#2-5", numVfs=8, mtu=9000)
    planned = write.plan(low, high, resource="example.com/b")
    assert first_card(planned) == (8, 9000, [("a", "0-1"), ("b", "2-5")])
    assert [group["mtu"] for group in planned["nodes"][0]["interfaces"][0]["vfGroups"]] == [4200, 9000]
    assert list(planned["nodes"][0]["gpus"].values()) == ["eth1#2", "eth1#3", "eth1#4", "eth1#5"]


def test_a_card_keeps_one_group_for_each_resource(write):
    one, other = write.policy("a", "eth1#0-3", priority=1), write.policy("b", "eth1#4-7", numVfs=8, resourceName="a")
    assert first_card(write.plan(one, other)) == (4, 1500, [("a", "0-3")])


def test_the_gpus_are_dealt_over_the_cards(write):
    planned = write.plan(write.policy(), nodes={"all": {"cards": [write.card("a"), write.card("b")]}})
    assert planned["nodes"][0]["gpus"] == {"n0g0": "a#0", "n0g1": "b#0", "n0g2": "a#1", "n0g3": "b#1"}


def test_infiniband_implies_rdma(write):
    policy = write.policy(nics=MELLANOX, linkType="IB", isRdma=False)
    assert len(write.plan(policy, nodes={"all": {"cards": [write.card(vendor="15b3")]}})["nodes"][0]["gpus"]) == 4


@pytest.mark.parametrize(
    ("one", "other", "words"),
    [
        ({"nics": "eth1#0-2"}, {"nics": "eth1#2-3"}, "eth1#0-2 and eth1#2-3 overlap"),
        ({"nics": "eth1"}, {"nics": "eth1", "priority": 1}, "overlap"),
        ({"nics": "eth1#0-1"}, {"nics": "eth1#2-3", "externallyManaged": True}, "externallyManaged"),
        ({"nics": {"rootDevices": ["0000:3b:00.0"]}}, {"nics": {"rootDevices": ["3b:00.0"]}}, "root device"),
        ({}, {"resourceName": "a", "excludeTopology": True}, "excludeTopology"),
        ({}, {"nodeSelector": {"rack": "7"}}, r"policy b: no node .*rack=7"),
        ({}, {"nics": "eth2"}, r"policy b: .*matches no card; its nodes have eth1"),
    ],
)
def test_what_the_webhook_refuses_is_bad_input(write, one, other, words):
    with pytest.raises(InputError, match=words):
        write.plan(write.policy("a", **one), write.policy("b", **other))


def test_the_same_range_on_different_nodes_is_no_conflict(write):
    one, other = (write.policy(n, "eth1#0-3", nodeSelector={"kubernetes.io/hostname": n}) for n in ("n0", "n1"))
    assert [node["resources"] for node in write.plan(one, other)["nodes"][:3]] == [{"n0": 4}, {"n1": 4}, {}]


@pytest.mark.parametrize(
    ("card", "usual", "spec", "error"),
    [
        ({"totalvfs": 4}, {}, {"numVfs": 8}, "numVfs 8 is more than the 4"),
        ({"vendor": "15b3"}, {"totalvfs": 256}, {"numVfs": 129}, "numVfs 129 is more than the 128"),
        ({"maxMtu": 4200}, {}, {"mtu": 9000}, "mtu 9000 is more than the 4200"),
        ({}, {"vendor": "15b3"}, {"linkType": "ib"}, "can only be eth"),
        ({}, {"vendor": "15b3"}, {"vdpaType": "virtio", "eSwitchMode": "switchdev"}, "needs a Mellanox"),
        ({"numVfs": 2}, {"numVfs": 4}, {"externallyManaged": True}, "the 2 that the externally managed card has"),
    ],
)
def test_a_policy_that_one_card_cannot_take_fails_only_its_node(write, card, usual, spec, error):
    nodes = {"all": {"cards": [write.card(**usual)]}, "n2": {"cards": [write.card(**card)]}}
    states = write.plan(write.policy(nics="eth1", **spec), nodes=nodes)["nodes"]
    assert [state["syncStatus"] for state in states] == ["Succeeded"] * 2 + ["Failed"] + ["Succeeded"] * 5
    assert error in states[2]["lastSyncError"]
    assert [bool(state["gpus"]) for state in states] == [True] * 2 + [False] + [True] * 5


def test_a_node_in_two_pools_fails(write):
    some = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": ["n1"]}]}
    states = write.plan(write.policy(), write.pool("every"), write.pool("some", nodeSelector=some))["nodes"]
    assert [(s["node"], "every and some" in s["lastSyncError"]) for s in states if s["lastSyncError"]] == [("n1", True)]
