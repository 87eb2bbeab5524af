"""What is set over rtnetlink, as iproute2 reads it."""

import json
from socket import if_nametoindex

import pytest

from hbdlab.emulator.packet.network.netlink import request, set_frames_at_once, set_link, set_queue_length
from hbdlab.emulator.packet.network.routing import add_address, set_neighbour, set_route, tcp_options, up_lines, via
from hbdlab.emulator.packet.network.shaping import shape
from hbdlab.emulator.packet.sandbox.launch import run_sandboxed
from hbdlab.emulator.packet.sandbox.namespaces import create_network, inside
from hbdlab.emulator.packet.sandbox.tools import run_tool

pytestmark = [pytest.mark.packets, pytest.mark.any_pace]
PAIR = ["link add port type veth peer name far", "link set far up"]


def test_the_messages_do_what_the_same_lines_of_ip_do():
    def both(_):
        for name in ("ours", "theirs"):
            create_network(name, {})
            run_tool(name, ["ip"], PAIR)
        lines = ["link set port txqueuelen 77 gso_max_segs 3", "address add 10.0.0.1/32 dev port", *up_lines("port")]
        lines += [
            f"route add 10.0.0.0/8 {via('port')} metric 2 {tcp_options(1e6)}",
            f"route add 10.1.2.3 {via('port')}",
        ]
        run_tool("theirs", ["ip"], lines)
        with inside("ours"):
            port = if_nametoindex("port")
            request([set_queue_length(port, 77), set_frames_at_once(port, 3), add_address(port, "10.0.0.1")])
            request([set_link(port, up=True), set_neighbour(port), set_route(port, "10.1.2.3")])
            request([set_route(port, "10.0.0.0/8", metric=2, sender_bps=1e6)])

        def shown(name):
            [link] = json.loads(run_tool(name, ["ip", "-4", "-json", "-details", "address", "show", "port"]))
            tables = run_tool(name, ["ip", "-4", "-details"], ["route show", "neigh show"])
            return link["txqlen"], link["gso_max_segs"], link["addr_info"], tables

        return shown("ours"), shown("theirs")

    ours, theirs = run_sandboxed(both)
    assert ours == theirs
    assert "rto_min lock 2.88s congctl cubic" in ours[-1]  # 40 frames of 9,000 bytes at 1 Mbit/s


def test_tc_reads_the_rate_that_was_set_and_set_again_even_past_32_bits():
    rates = [10_000, 50e6, 400e9, 1e6]

    def shaped(_):
        create_network("host", {})
        run_tool("host", ["ip"], PAIR)
        shown = []
        for rate in rates:
            shape("host", {"port": rate}, 0.0, {})
            shown.append(json.loads(run_tool("host", ["tc", "-json", "qdisc", "show", "dev", "port"])))
        return shown

    for rate, (bucket, queue) in zip(rates, run_sandboxed(shaped), strict=True):
        assert (bucket["kind"], queue["kind"], 8 * bucket["options"]["rate"]) == ("tbf", "pfifo_fast", rate)
        assert bucket["options"]["burst"] == pytest.approx(9100 + rate / 8000, rel=0.01)
