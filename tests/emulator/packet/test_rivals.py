"""The rivals' real links, against closed forms. A GPU has 3.2 Mbit/s of HBD, and half of that to its ToR."""

import pytest
from scapy.layers.inet import IP
from scapy.utils import rdpcap

import hbdlab

pytestmark = pytest.mark.packets
HBD_BPS, DCN_BPS = 3.2e6, 1.6e6
SIZE = 200_000


def cluster(fabric, nodes, tp, **job):
    """One group. Each node has a ToR to itself, and no uplink is ever full."""
    return {
        "cluster": {"nodes": nodes, "fabric": fabric, "dcn_rate": "3.2Tbps", "nodes_per_tor": 1, "uplinks": 1},
        "slowdown": 2_000_000,
        "job": {"tp": tp, "groups": 1, "steps": 1, "placement": "packed", "tp_bytes": SIZE} | job,
    }


def carried(lab):
    """An all-reduce's bus bandwidth, and what each link sent as a share of what a GPU sends: 2(n - 1)/n of the size."""
    [row] = lab.allreduce()
    assert row["wrong"] == 0
    ranks = 4 * len(row["members"])
    shares = {link: sent / (SIZE * 2 * (ranks - 1) / ranks) for link, sent in lab.counters().items()}
    return row["busbw_bps"], {link: share for link, share in shares.items() if share > 0.1}  # not acknowledgements


def near(rate_bps):
    """A shaper lets a first frame through at once, and a busy machine makes the end late."""
    return pytest.approx(0.94 * rate_bps, abs=0.14 * rate_bps)


def has_carrier(lab, host, device):
    return "LOWER_UP" in lab.net[host].cmd(f"ip link show {device}")


def gpus(*nodes):
    return [f"n{node}g{gpu}" for node in nodes for gpu in range(4)]


def test_a_sip_ring_sends_half_each_way_on_its_fibres_and_a_cut_or_a_death_takes_them_down():
    def look(lab):
        measured, ends = carried(lab), [("n0g3", "hbd1"), ("n1g0", "hbd0"), ("n1g3", "hbd1"), ("n2g0", "hbd0")]
        lab.cut("n0", "n1")
        assert [has_carrier(lab, *end) for end in ends] == [False, False, True, True]
        assert len(lab.trace("n0g3", "n1g0-hbd")) == 12  # the long way round
        lab.repair("n0", "n1")
        assert len(lab.trace("n0g3", "n1g0-hbd")) == 2
        lab.fail("n1")
        assert not any(has_carrier(lab, *end) for end in ends)
        assert lab.groups() == lab.rings() == []  # n3 is in no ring, so it is no spare
        with pytest.raises(hbdlab.InputError, match="n3g0 has no HBD port"):
            lab.trace("n0g0", "n3g0-hbd")
        lab.repair("n1")
        assert [row["wrong"] for row in lab.allreduce(4096)] == [0]
        return measured

    busbw_bps, shares = hbdlab.with_lab(cluster("sip-ring", 4, 12), look)
    assert busbw_bps == near(HBD_BPS)
    ways = [(f"n{one}", f"n{other}") for one in range(3) for other in range(3) if one != other]
    assert shares == pytest.approx(dict.fromkeys(ways, 0.5), rel=0.05)


def test_a_switch_gives_each_gpu_its_whole_rate_and_can_be_slowed_and_killed():
    def look(lab):
        measured = carried(lab)
        lab.inject(slow="hbd0", to="25%")
        [slowed] = lab.allreduce(SIZE // 4)
        assert slowed["busbw_bps"] < 1.15 * HBD_BPS / 4
        lab.fail("hbd0")
        assert not any(has_carrier(lab, gpu, "hbd0") for gpu in ("n0g0", "n1g3"))
        lab.repair("hbd0")
        assert [hop.node for hop in lab.trace("n0g0", "n1g3-hbd")] == ["n0g0", "hbd0", "n1g3"]
        return measured

    busbw_bps, shares = hbdlab.with_lab(cluster("nvl-36", 2, 8), look)
    assert busbw_bps == near(HBD_BPS)
    ways = [way for gpu in gpus(0, 1) for way in ((gpu, "hbd0"), ("hbd0", gpu))]
    assert shares == pytest.approx(dict.fromkeys(ways, 1), rel=0.05)


def test_on_the_fat_tree_tp_leaves_by_every_dcn_port():
    busbw_bps, shares = hbdlab.with_lab(cluster("fat-tree", 2, 8), carried)
    assert busbw_bps == near(DCN_BPS)
    links = [(gpu, f"tor{gpu[1]}") for gpu in gpus(0, 1)] + [("tor0", "agg0"), ("tor1", "agg0")]
    assert shares == pytest.approx(dict.fromkeys([*links, *(link[::-1] for link in links)], 1), rel=0.05)


def test_a_group_larger_than_its_domain_takes_the_dcn_only_between_domains_and_pays_its_rate():
    busbw_bps, shares = hbdlab.with_lab(cluster("dgx", 3, 12), carried)
    assert busbw_bps == near(DCN_BPS)
    assert shares == pytest.approx(dict.fromkeys(shares, 1), rel=0.05)
    first_hops = dict.fromkeys(gpus(0, 1), "hbd0") | dict.fromkeys(gpus(2), "hbd1") | {"n1g3": "tor1", "n2g3": "tor2"}
    assert {link for link in shares if link[0].startswith("n")} == set(first_hops.items())


def test_all_to_all_on_a_switch_goes_straight_from_each_gpu_to_each_other(tmp_path):
    scenario = cluster("nvl-36", 2, 8, collective="all-to-all", tp_bytes=2 * SIZE)
    result = hbdlab.run(scenario, out=tmp_path, pcap=["n0-hbd0"], sizes="4KiB")
    assert result["tp"]["wrong"] == result["sizes"][0]["wrong"] == 0
    assert result["tp"]["busbw_bps"] == near(HBD_BPS)
    assert 1 < result["tp"]["bytes"] / (8 * 2 * SIZE * 7 / 8) < 1.06  # relayed round a ring it would be 2.3
    assert [path.name for path in tmp_path.glob("*.pcap")] == ["n0-hbd0.pcap"]
    data = [frame[IP] for frame in rdpcap(str(tmp_path / "n0-hbd0.pcap")) if frame.wirelen > 1000]
    others = {f"172.16.{node}.{gpu + 1}" for node in range(2) for gpu in range(4)} - {"172.16.0.1"}
    assert {packet.dst for packet in data if packet.src == "172.16.0.1"} == others


@pytest.mark.any_pace
def test_the_first_all_to_all_sends_nothing_twice_though_its_connections_queue_behind_one_another():
    size = 12 * 64 * 1024  # eleven blocks of eight frames wait at each port
    scenario = cluster("fat-tree", 3, 12, collective="all-to-all", tp_bytes=size) | {"slowdown": 320_000}
    assert 1 < hbdlab.run(scenario)["tp"]["bytes"] / (11 * size) < 1.08
