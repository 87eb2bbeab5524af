import os
import re
from pathlib import Path

import pytest

import hbdlab

SMALL = {
    "cluster": {"nodes": 6, "dcn_rate": "6.4Tbps"},
    "slowdown": 256_000,
    "job": {"tp": 8, "groups": 2, "dp": 2, "placement": "packed", "tp_bytes": "128KiB"},
}


def answers(lab, source, target):
    return lab.net[source].pexec("ping", "-c1", "-W2", target)[2] == 0


def visited(lab, source, target, *port):
    return [hop.node for hop in lab.trace(source, target, *port)]


def faults_and_repairs(lab):
    from mininet.net import Mininet

    assert isinstance(lab.net, Mininet)
    assert lab.net["n1g2"].cmd("hostname").strip() == "n1g2"
    assert lab.net.ping([lab.net[name] for name in ("n0g0", "n1g2", "n3g1", "n5g0")], timeout=2) == 0
    assert not answers(lab, "n0g0", "n2g0-hbd")
    assert lab.trace("n0g0", "n1g0") == [
        ("n0g0", None, "hbd1"),
        ("n0g1", "hbd0", "hbd1"),
        ("n0", "21", "23"),
        ("n1", "13", "11"),
        ("n1g0", "hbd0", None),
    ]

    recovery = lab.fail("n1")
    assert recovery["groups_touched"] == 1
    assert 0 < recovery["detect_ms"] <= recovery["outage_ms"]
    [partner] = {node for group in lab.groups() if "n0" in group for node in group} - {"n0"}
    assert all(answers(lab, "n0g0", f"{partner}g{gpu}-hbd") for gpu in range(4))
    assert not answers(lab, "n0g0", "n1g0-hbd")
    assert [row["wrong"] for row in lab.allreduce()] == [0, 0]
    assert lab.repair("n1") is None
    assert answers(lab, "n0g0", "n1g0")

    def aggregators():
        return {visited(lab, "n0g0", "n2g0", port)[2] for port in range(7000, 7012)}

    assert aggregators() == {"agg0", "agg1"}
    lab.cut("tor0", "agg0")
    assert aggregators() == {"agg1"}
    lab.repair("agg0", "tor0")
    lab.fail("agg1")
    assert aggregators() == {"agg0"}

    lab.stop_controller()
    assert lab.cut("n2", "n3")["outage_ms"] is None
    assert not answers(lab, "n2g0", "n3g0-hbd")
    assert visited(lab, "n2g0", "n3g0")[1] == "tor2"
    lab.light("n1", "n2")
    lab.loopback("n1")
    lab.loopback("n2")
    assert ["n1", "n2"] in lab.groups()
    assert answers(lab, "n2g3", "n1g0-hbd")
    lab.dark("n1", 1)
    assert ["n1", "n2"] not in lab.groups()
    lab.start_controller()
    print("done")
    return len(lab.groups()), os.readlink("/proc/self/ns/net")


@pytest.mark.packets
@pytest.mark.parametrize("datapath", ["kernel", "ovs"])
def test_hosts_reach_one_another_as_the_hardware_allows(datapath, capsys):
    hosts = Path("/etc/hosts").read_bytes()
    groups, network = hbdlab.with_lab(SMALL, faults_and_repairs, datapath=datapath)
    assert groups == 2
    assert network != os.readlink("/proc/self/ns/net")
    assert capsys.readouterr().out == "done\n"
    assert Path("/etc/hosts").read_bytes() == hosts


@pytest.mark.packets
def test_what_the_function_raises_comes_out():
    with pytest.raises(hbdlab.InputError, match=re.escape("there is no node 'n9'; use n0 to n1")):
        hbdlab.with_lab({"cluster": {"nodes": 2}, "job": {"tp": 8}}, lambda lab: lab.fail("n9"))


def test_bad_arguments_are_refused_before_a_lab_starts():
    with pytest.raises(hbdlab.InputError, match="cannot be called"):
        hbdlab.with_lab("failover", "rings")
    with pytest.raises(hbdlab.InputError, match="did you mean ovs"):
        hbdlab.with_lab("failover", print, datapath="ovss")
