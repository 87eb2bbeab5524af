"""The agent beside a real Open vSwitch, which runs on its dummy datapath in a sandbox of its own."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from collections import Counter
from random import Random

import pytest
from os_ken.ofproto import ofproto_v1_3 as ofp
from os_ken.ofproto import ofproto_v1_3_parser as parser

from hbdlab.emulator.switch.crossbar import PortCounters
from hbdlab.emulator.switch.decode import flow_stats_request, read_circuits
from hbdlab.emulator.switch.wire import split_messages
from hbdlab.topologies.hbd.khop import KHopRing

PATH = os.pathsep.join([os.environ["PATH"], "/usr/sbin", "/sbin"])
pytestmark = pytest.mark.skipif(not shutil.which("ovs-vswitchd", path=PATH), reason="Open vSwitch is not installed")

PORTS = [11, 12, 13, 14, 15, 16, 21, 22, 23, 24]
CIRCUITS = [(11, 12), (11, 13), (11, 15), (12, 14), (12, 16), (21, 22), (21, 23), (22, 24)]
OVERLAP = (ofp.OFPET_FLOW_MOD_FAILED, ofp.OFPFMFC_OVERLAP)
NO_NAMESPACES = 77
START = f"""
import os, sys
from hbdlab.emulator.packet.sandbox.namespaces import isolate
try:
    isolate()
except OSError:
    os._exit({NO_NAMESPACES})
os.execvp("sh", ["sh", "-ec", sys.argv[1]])
"""
DAEMONS = """
ovsdb-tool create db
ovsdb-server db --remote=punix:db.sock --detach --no-chdir --pidfile
ovs-vswitchd --enable-dummy=override --disable-system --disable-system-route --unixctl=$PWD/ctl --detach --no-chdir
ovs-vsctl add-br br0 -- set bridge br0 datapath_type=dummy fail_mode=secure protocols=OpenFlow13 {ports}
touch ready
exec sleep 600
"""


class OpenVSwitch:
    def __init__(self, folder, peer):
        self.peer = peer
        self.control = socket.socket(socket.AF_UNIX)
        self.control.connect(str(folder / "ctl"))
        listed = re.findall(r"p\d+ (\d+)/(\d+):", self.command("dpif/show"))
        self.port_of = {inner: int(port) for port, inner in listed}

    def command(self, method, *parameters):
        self.control.sendall(json.dumps({"id": 0, "method": method, "params": parameters}).encode())
        reply = b""
        while not reply.endswith(b"}"):
            reply += self.control.recv(1 << 16)
        return json.loads(reply)["result"]

    def forwarding(self):
        """Where its datapath would send a packet from each port."""
        traces = {port: self.command("ofproto/trace", "br0", f"in_port={port},udp") for port in PORTS}
        actions = {port: re.search(r"Datapath actions: (.*)", trace)[1] for port, trace in traces.items()}
        return {port: self.port_of[action] for port, action in actions.items() if action.isdigit()}


@pytest.fixture
def ovs(short_folder, peer_on):
    ports = " ".join(f"-- add-port br0 p{n} -- set interface p{n} type=dummy ofport_request={n}" for n in PORTS)
    folders = dict.fromkeys(("OVS_RUNDIR", "OVS_DBDIR", "OVS_LOGDIR", "OVS_SYSCONFDIR"), str(short_folder))
    process = subprocess.Popen(
        [sys.executable, "-P", "-c", START, DAEMONS.format(ports=ports)],
        cwd=short_folder,
        env=os.environ | folders | {"PATH": PATH},
    )
    try:
        while not (short_folder / "ready").exists():
            if process.poll() == NO_NAMESPACES:
                pytest.skip("this machine does not allow namespaces")
            assert process.poll() is None, "Open vSwitch did not start"
            time.sleep(0.02)
        connection = socket.socket(socket.AF_UNIX)
        connection.connect(str(short_folder / "br0.mgmt"))
        switch = OpenVSwitch(short_folder, peer_on(connection))
        with switch.control:
            yield switch
    finally:
        process.terminate()
        process.wait()


def random_flow_mod(peer, rng):
    port, out = rng.sample(rng.choice(CIRCUITS), 2)
    command = rng.choices(range(5), [9, 2, 4, 1.5, 4])[0]
    fields = {"command": command, "priority": rng.choice([10, 20, 30]), "cookie": rng.randrange(4)}
    shape = rng.random()
    if shape < 0.15:
        # OpenFlow leaves open which of two overlapping flows of one priority wins, so these have their own.
        port, out, fields["priority"] = None, None, rng.choice([0, 15])
    elif shape < 0.25:
        out, fields["headers"] = None, rng.choice([{"eth_type": 0x88CC}, {"eth_type": 0x806, "arp_op": 1}])
    elif shape < 0.35:
        out = None
    if command == ofp.OFPFC_ADD:
        fields["flags"] = rng.choice([0, 0, ofp.OFPFF_CHECK_OVERLAP, ofp.OFPFF_SEND_FLOW_REM])
    else:
        fields["cookie_mask"] = rng.choice([0, 0, 1, 3])
    if command >= ofp.OFPFC_DELETE:
        fields["out_port"] = rng.choice([ofp.OFPP_ANY] * 4 + [0, out or 13])
        fields["out_group"] = rng.choice([ofp.OFPG_ANY] * 8 + [0])
        fields["table_id"] = rng.choice([0, ofp.OFPTT_ALL])
    instruction = rng.choice([ofp.OFPIT_APPLY_ACTIONS, ofp.OFPIT_WRITE_ACTIONS])
    return command, peer.flow_mod(port, out, instruction=instruction, **fields)


def table(peer, **filters):
    flows = [flow for reply in answers(peer.ask("OFPFlowStatsRequest", **filters)) for flow in reply.body]
    return sorted(
        (
            sorted(flow.match.items()),
            flow.priority,
            flow.cookie,
            [(step.type, action.port) for step in flow.instructions for action in step.actions],
        )
        for flow in flows
    )


def answers(replies):
    return [reply for reply in replies if not isinstance(reply, parser.OFPFlowRemoved)]


def removals(peer):
    removed = [reply for reply in peer.heard if isinstance(reply, parser.OFPFlowRemoved)]
    return sorted((sorted(flow.match.items()), flow.priority, flow.cookie, flow.reason) for flow in removed)


def test_the_same_messages_give_the_same_forwarding_tables_errors_and_removals(ovs, wire):
    rng, effects = Random(1), Counter()
    ovs.peer.ask("OFPSetConfig", 0, 128)  # a management connection gets no removals until it asks
    for _ in range(400):
        command, message = random_flow_mod(wire, rng)
        before = table(wire)
        errors = wire.errors(message)
        if errors == [(ofp.OFPET_BAD_MATCH, ofp.OFPBMC_BAD_FIELD)]:
            continue  # it would turn a drop of some packets into an output, which only a packet switch can do
        (sent,) = wire.parse(message)
        if errors == [OVERLAP] and [sorted(sent.match.items()), sent.priority] in [list(flow[:2]) for flow in before]:
            # The specification calls an identical entry an overlap, and Open vSwitch replaces it. So drop the flag.
            message = message[:44] + bytes(2) + message[46:]
            errors = wire.errors(message)
        assert errors == ovs.peer.errors(message)
        assert table(wire) == table(ovs.peer)
        if table(wire) != before:
            effects[command] += 1
            assert wire.circuits == ovs.forwarding()
        effects["errors"] += len(errors)
        filters = {"cookie": rng.randrange(4), "cookie_mask": 2, "out_port": rng.choice([ofp.OFPP_ANY, 11, 12])}
        assert table(wire, **filters) == table(ovs.peer, **filters)
    assert min(len(removals(wire)), *(effects[kind] for kind in (*range(5), "errors"))) >= 3
    give_up = time.monotonic() + 30  # Open vSwitch tells of a removal only when it frees the flow
    while len(removals(ovs.peer)) < len(removals(wire)) and time.monotonic() < give_up:
        ovs.peer.send(b"")
    assert removals(wire) == removals(ovs.peer)


def test_circuits_read_from_open_vswitchs_flow_statistics_are_its_forwarding(ovs):
    peer = ovs.peer
    peer.send(peer.flow_mod(11, 13) + peer.flow_mod(13, 11) + peer.flow_mod(12, 14) + peer.flow_mod(12, priority=40000))
    replies, _ = split_messages(peer.exchange(flow_stats_request(1)))
    assert read_circuits(replies, PORTS) == ovs.forwarding() == {11: 13, 13: 11}


def test_a_mask_of_all_a_narrow_fields_bits_is_the_same_as_no_mask(ovs, wire):
    for peer in (ovs.peer, wire):
        peer.send(peer.flow_mod(headers={"vlan_vid": (0x1005, 0x1FFF)}))
        assert len(table(peer)) == 1
        peer.send(peer.flow_mod(headers={"vlan_vid": 0x1005}, command=ofp.OFPFC_DELETE_STRICT))
        assert table(peer) == []


def test_malformed_requests_get_the_same_errors(ovs, wire):
    flow = wire.flow_mod(11, 12)

    def changed(at, text):
        return flow[:at] + bytes.fromhex(text) + flow[at + len(text) // 2 :]

    requests = {
        "unknown type": bytes.fromhex("0463000800000007"),
        "unknown multipart": bytes.fromhex("04120010000000070063000000000000"),
        "unknown experimenter": bytes.fromhex("04040010000000070000123400000001"),
        "barrier with a body": bytes.fromhex("04140010000000070000000000000000"),
        "unknown command": changed(25, "09"),
        "unknown flag": changed(44, "0100"),
        "match that is not OXM": changed(48, "0002"),
        "match longer than the message": changed(50, "0fff"),
        "unknown field": changed(54, "fe"),
        "unknown instruction": changed(64, "0063"),
        "unknown action": changed(72, "0063"),
        "buffer": wire.flow_mod(11, 12, buffer_id=5),
        "add to all tables": wire.flow_mod(11, 12, table_id=ofp.OFPTT_ALL),
        "missing prerequisite": wire.flow_mod(11, headers={"tcp_dst": 80}),
        "value too wide": wire.flow_mod(11, headers={"eth_type": 0x800, "ip_ecn": 4}),
        "priority of an untagged packet": wire.flow_mod(11, headers={"vlan_vid": 0, "vlan_pcp": 1}),
        "output to no port": wire.flow_mod(11, ofp.OFPP_ANY),
        "modify nothing, to no port": wire.flow_mod(11, ofp.OFPP_ANY, command=ofp.OFPFC_MODIFY),
        "unknown role": wire.encode("OFPRoleRequest", 9, 0),
        "modify a group": wire.encode("OFPGroupMod", ofp.OFPGC_MODIFY, 0, 1),
    }
    ours = {name: wire.errors(request) for name, request in requests.items()}
    assert all(ours.values())
    assert ours == {name: ovs.peer.errors(request) for name, request in requests.items()}


@pytest.fixture
def ofctl(new_bench, short_folder):
    bench = new_bench(KHopRing.standard(8))
    bench.do("listen", 1, short_folder / "n1")

    def run(command, *arguments, check=True):
        line = ["ovs-ofctl", "-O", "OpenFlow13", command, f"unix:{short_folder / 'n1'}", *arguments]
        done = subprocess.run(line, capture_output=True, text=True, check=check, timeout=60)
        assert "***" not in done.stdout  # how it reports a reply that it cannot decode
        return done.stdout + done.stderr

    run.bench = bench
    return run


def test_ovs_ofctl_shows_the_datapath_and_which_ports_have_light(ofctl):
    ofctl.bench.do("set_ports", [(1, 23, False)])
    shown = ofctl("show")
    assert "dpid:0000000000000002" in shown
    states = dict(re.findall(r"(\d+)\(n1-p\d+\).*\n.*\n\s*state: +(\w+)", shown))
    assert states == {str(port): "LINK_DOWN" if port == 23 else "LIVE" for port in [*range(11, 17), *range(21, 27)]}


def test_ovs_ofctl_adds_dumps_and_deletes_circuits(ofctl):
    ofctl("add-flow", "cookie=0x2a,priority=7,in_port=11,actions=output:13")
    assert ofctl.bench.crossbar.state == {1: {11: 13}}
    assert re.search(r"cookie=0x2a,.*priority=7,in_port=11 actions=output:13", ofctl("dump-flows"))
    assert "OFPBAC_BAD_OUT_PORT" in ofctl("add-flow", "in_port=11,actions=output:23", check=False)
    ofctl("del-flows")
    assert ofctl.bench.crossbar.state == {}


def test_ovs_ofctl_dumps_the_crossbars_counters(ofctl):
    ofctl.bench.crossbar.counters = lambda node: {12: PortCounters(3, 4, 300, 400)}
    assert re.search(r"port +12: rx pkts=3, bytes=300,.*\n\s*tx pkts=4, bytes=400", ofctl("dump-ports"))


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("dump-desc", "optical circuit switch"),
        ("dump-tables", "active=0"),
        ("dump-table-features", "max_entries=1024"),
        ("dump-aggregate", "flow_count=0"),
        ("dump-groups", "OFPST_GROUP_DESC reply"),
        ("meter-features", "max_meter:0"),
        ("queue-stats", "0 queues"),
    ],
)
def test_ovs_ofctl_can_read_every_other_reply(ofctl, command, expected):
    assert expected in ofctl(command)
