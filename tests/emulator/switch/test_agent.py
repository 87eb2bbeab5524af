"""The switches over real sockets: light, power and the control channel."""

import time

import pytest
from os_ken.ofproto import ofproto_v1_3 as ofp

from hbdlab.topologies.hbd.khop import KHopRing


@pytest.fixture
def bench(new_bench, peer_on):
    bench = new_bench(KHopRing.standard(5))

    def accept():
        peer = peer_on(bench.listener.accept()[0])
        return peer.ask("OFPFeaturesRequest")[0].datapath_id - 1, peer

    bench.do("start")
    bench.accept, bench.peers = accept, dict(accept() for _ in range(5))
    return bench


def reports(messages):
    return [(message.desc.port_no, not message.desc.state & ofp.OFPPS_LINK_DOWN) for message in messages]


def closed(peer):
    try:
        return peer.read() == b""
    except ConnectionResetError:
        return True


def test_each_change_of_light_is_reported_once_by_its_own_switch(bench):
    bench.do("set_ports", [(1, 23, False), (1, 24, False), (2, 13, True)])
    bench.do("set_ports", [(1, 23, False), (1, 24, True)])
    assert reports(bench.peers[1].send(b"")) == [(23, False), (24, False), (24, True)]
    assert bench.peers[2].send(b"") == []


def test_a_lagging_switch_reports_late_and_in_order_and_a_duplicate_repeats_the_last_report(bench):
    peer, began = bench.peers[1], time.monotonic()
    bench.do("lag", 1, 0.05)
    bench.do("set_ports", [(1, 23, False)])
    bench.do("lag", 1, 0)
    bench.do("set_ports", [(1, 23, True)])
    assert reports(peer.parse(peer.read() + peer.read())) == [(23, False), (23, True)]
    assert time.monotonic() - began >= 0.05
    bench.do("duplicate", 1)
    assert reports(peer.send(b"")) == [(23, True)]


def test_a_switch_without_its_channel_keeps_its_circuits_and_tells_what_it_missed_when_asked(bench):
    peer = bench.peers[2]
    peer.send(peer.flow_mod(11, 12))
    bench.do("channel", 2, False)
    assert closed(peer)
    bench.do("set_ports", [(2, 15, False)])
    bench.do("channel", 2, True)
    node, peer = bench.accept()
    assert (node, bench.crossbar.state) == (2, {2: {11: 12}})
    assert [flow.match["in_port"] for flow in peer.ask("OFPFlowStatsRequest")[0].body] == [11]
    ports = peer.ask("OFPPortDescStatsRequest")[0].body
    assert [port.port_no for port in ports if port.state & ofp.OFPPS_LINK_DOWN] == [15]


def test_a_switch_that_loses_power_goes_dark_and_comes_back_empty(bench):
    peer = bench.peers[2]
    peer.send(peer.flow_mod(11, 12))
    bench.do("power", 2, False)
    assert closed(peer)
    assert bench.crossbar.state == {}
    assert [detail for _, kind, detail in bench.log if kind == "circuits"] == [{11: 12}, {}]
    bench.do("power", 2, True)
    assert bench.accept()[1].ask("OFPFlowStatsRequest")[0].body == []


def test_a_silenced_switch_hangs_up_and_keeps_its_circuits_until_its_power_goes(bench):
    peer = bench.peers[2]
    peer.send(peer.flow_mod(11, 12))
    bench.do("silence", 2)
    assert closed(peer)
    assert bench.crossbar.state == {2: {11: 12}}
    bench.do("power", 2, False)
    assert bench.crossbar.state == {}


def test_a_circuit_lights_when_the_drop_above_it_expires(bench):
    peer, flags = bench.peers[2], ofp.OFPFF_SEND_FLOW_REM
    peer.send(peer.flow_mod(12, hard_timeout=600))
    began = time.monotonic()
    peer.connection.sendall(peer.flow_mod(11, priority=40000, hard_timeout=1, flags=flags) + peer.flow_mod(11, 12))
    (removed,) = peer.parse(peer.read())
    assert (removed.reason, time.monotonic() - began >= 1) == (ofp.OFPRR_HARD_TIMEOUT, True)
    assert len(peer.ask("OFPFlowStatsRequest")[0].body) == 2
    assert [detail for _, kind, detail in bench.log if kind == "circuits"] == [{11: 12}]


def test_the_log_names_each_flow_mod_and_why_one_was_refused(bench):
    peer = bench.peers[0]
    peer.send(peer.flow_mod(11, 13) + peer.flow_mod(13, 15))
    peer.send(b"")
    assert [detail for _, kind, detail in bench.log if kind in ("flow-mod", "error")] == [
        "add in_port=11 output:13",
        "add in_port=13 output:15",
        "OFPBAC_BAD_OUT_PORT for flow-mod add in_port=13 output:15: "
        "ports 13 and 15 are both lanes; one must be a GPU's",
    ]


def test_a_stream_that_cannot_be_framed_closes_only_its_own_connection(bench):
    peer = bench.peers[3]
    peer.connection.sendall(bytes(64))
    assert peer.read()[1] == ofp.OFPT_ERROR
    assert closed(peer)
    assert bench.peers[4].ask("OFPEchoRequest", b"still there")[0].data == b"still there"
