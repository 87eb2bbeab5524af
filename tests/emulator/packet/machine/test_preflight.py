import re

import pytest

from hbdlab import InputError, load_scenario
from hbdlab.emulator.packet.machine import load as host
from hbdlab.emulator.spec import ControllerSpec
from hbdlab.experiments.run.engines import PacketEngine
from hbdlab.experiments.scenario import to_spec


@pytest.fixture
def slowdown_on(monkeypatch):
    def prepare(frame_s, slowdown="auto", datapath="kernel", latency="0s"):
        monkeypatch.setattr(host, "frame_s", lambda: frame_s)
        monkeypatch.setattr(host, "cores", lambda: 2)
        scenario = load_scenario("failover", [f"slowdown={slowdown}", f"cluster.hop_latency={latency}"])
        return PacketEngine.prepare(scenario, ControllerSpec(), datapath).slowdown

    return prepare


def test_auto_gives_a_fast_host_100_mbit_and_a_slower_one_less_in_proportion(slowdown_on):
    assert slowdown_on(1e-8) == 64000
    assert slowdown_on(8e-5) == 4 * slowdown_on(2e-5) > 64000
    assert slowdown_on(2e-5, datapath="ovs") > slowdown_on(2e-5)


def test_auto_is_never_refused_however_slow_the_host(slowdown_on):
    assert slowdown_on(1.0) == 400e9 / 10_000


def test_the_slowdown_that_a_refusal_names_is_accepted(slowdown_on):
    with pytest.raises(InputError, match="would need an estimated") as refusal:
        slowdown_on(2e-5, 100)
    named = int(re.search(r"use (\d+)", str(refusal.value))[1])
    assert slowdown_on(2e-5, named) == named


def test_links_that_mostly_wait_for_latency_need_little_of_the_host(slowdown_on):
    with pytest.raises(InputError, match="would need an estimated"):
        slowdown_on(1e-4, 64000)
    assert slowdown_on(1e-4, 64000, latency="1s") == 64000


def test_a_host_with_dear_system_calls_is_not_refused_what_it_carries(monkeypatch):
    """Two EPYC cores with this yardstick ran the scenario at 90% of ideal."""
    monkeypatch.setattr(host, "frame_s", lambda: 8.5e-6)
    monkeypatch.setattr(host, "cores", lambda: 2)
    scenario = load_scenario({"cluster": {"nodes": 16}, "slowdown": 64000, "job": {"tp": 8}})
    assert PacketEngine.prepare(scenario, ControllerSpec(), "kernel").slowdown == 64000


@pytest.mark.parametrize(
    ("settings", "datapath", "pcap", "message"),
    [
        ("fabric=dojo", "kernel", "", "cluster.fabric: .* dojo; use --engine flow"),
        ("fabric=nvl-36", "ovs", "", "--datapath: fabric nvl-36 has no circuits"),
        ("fabric=sip-ring", "kernel", "openflow", "--pcap openflow: fabric sip-ring has no controller; write a fibre"),
        ("fabric=sip-ring", "kernel", "n2-n3", "no fibre joins them on fabric sip-ring"),
        ("fabric=fat-tree", "kernel", "n0-n1", "no fibre joins them on fabric fat-tree; write an uplink"),
        ("fabric=dgx", "kernel", "n2-hbd0", "n2 is not on hbd0; write n2-hbd1"),
        ("fabric=dgx", "kernel", "hbd0", "that is not a link; write a node's links to its switch"),
        ("fabric=khop", "kernel", "n0-hbd0", "the K-Hop Ring has no HBD switch"),
        ("dcn=rail uplinks=9", "kernel", "", "cluster.uplinks: 9 uplinks are above"),
    ],
)
def test_what_a_fabric_lacks_is_refused(settings, datapath, pcap, message):
    scenario = load_scenario("failover", [f"cluster.{setting}" for setting in settings.split()])
    with pytest.raises(InputError, match=message):
        PacketEngine.prepare(scenario, ControllerSpec(), datapath, pcap.split())


def test_a_direct_all_to_all_is_refused_more_connections_than_a_lab_can_hold():
    job = {"tp": 256, "collective": "all-to-all"}
    scenario = load_scenario({"cluster": {"nodes": 64, "fabric": "big-switch"}, "job": job})
    with pytest.raises(InputError, match=f"job.tp: {256 * 255:,} TP connections are above"):
        PacketEngine.prepare(scenario, ControllerSpec(), "kernel")


def test_auto_allows_for_the_network_that_tp_takes(monkeypatch):
    """A switch shapes each packet twice, and the DCN has a sixteenth of the HBD's rate."""
    monkeypatch.setattr(host, "frame_s", lambda: 2e-5)
    monkeypatch.setattr(host, "cores", lambda: 2)

    def share(fabric):
        scenario = load_scenario("failover", [f"cluster.fabric={fabric}", "job.dp=1", "job.tp_bytes=64MiB"])
        return host.processor_share(to_spec(scenario, 64000), "kernel")

    assert share("fat-tree") < share("khop") == share("sip-ring") < share("nvl-36")
