"""How long the default check of the built-in controller takes, and what the agent adds to a bypass."""

import statistics
import time

from figures import report
from os_ken.ofproto import ofproto_protocol
from os_ken.ofproto import ofproto_v1_3 as ofp
from os_ken.ofproto import ofproto_v1_3_parser as parser

import hbdlab
from hbdlab.emulator.switch.crossbar import MemoryCrossbar
from hbdlab.emulator.switch.session import OpenFlowSession
from hbdlab.emulator.switch.switch import Switch
from hbdlab.topologies.hbd.circuits import circuits_for
from hbdlab.topologies.hbd.khop import KHopRing

DATAPATH = ofproto_protocol.ProtocolDesc(ofp.OFP_VERSION)
QUIET_S = 0.02


def default_check():
    result = hbdlab.check()
    events, seconds = result["events"], result["duration_s"]
    report(
        "Default check of the built-in controller",
        f"{events:,} events in {seconds:.1f} s, {'passed' if result['passed'] else 'FAILED'}",
        baseline=f"{result['steps'] * QUIET_S:.1f} s for the rest after each of its {result['steps']:,} steps",
        target="1,000 events in under 45 s",
        met=result["passed"] and events >= 1000 and seconds < 45,
    )


def flow_mod(port, out):
    fields = {"match": parser.OFPMatch(in_port=port), "out_port": ofp.OFPP_ANY, "out_group": ofp.OFPG_ANY}
    if out is None:
        fields["command"] = ofp.OFPFC_DELETE
    else:
        fields["instructions"] = [parser.OFPInstructionActions(ofp.OFPIT_APPLY_ACTIONS, [parser.OFPActionOutput(out)])]
    message = parser.OFPFlowMod(DATAPATH, **fields)
    message.serialize()
    return bytes(message.buf)


def median_us(work):
    """Each run follows a sleep, as a real bypass does, so the processor's caches are cold."""
    times = []
    for turn in range(200):
        time.sleep(0.01)
        began = time.perf_counter()
        work(turn % 2)
        times.append(time.perf_counter() - began)
    return statistics.median(times) * 1e6


def bypass():
    """n0-n1-n2 becomes n0-n2-n3 and back, on the three switches that stay alive. No socket and no kernel."""
    ring = KHopRing.standard(8)
    plans = [circuits_for(ring, [group]) for group in ((0, 1, 2), (0, 2, 3))]
    sessions = {node: OpenFlowSession(Switch(ring, node, MemoryCrossbar()), lambda _: None) for node in (0, 2, 3)}
    for node, session in sessions.items():
        first = b"".join(flow_mod(*circuit) for circuit in plans[0].get(node, {}).items())
        session.receive(bytes.fromhex("0400000800000000") + first, 0.0)

    def changes(node, old, new):
        old, new = old.get(node, {}), new.get(node, {})
        return [flow_mod(port, new.get(port)) for port in old | new if old.get(port) != new.get(port)]

    turns = [{node: changes(node, *order) for node in sessions} for order in (plans, plans[::-1])]
    ours = median_us(lambda turn: [sessions[node].receive(b"".join(mods), 0.0) for node, mods in turns[turn].items()])
    messages = [[mod for mods in turn.values() for mod in mods] for turn in turns]
    theirs = median_us(lambda turn: [parser.msg_parser(DATAPATH, 4, 14, len(mod), 0, mod) for mod in messages[turn]])
    report(
        f"The agent's part of a bypass, {len(messages[0])} flow-mods from bytes to crossbar calls",
        f"{ours:.0f} us",
        baseline=f"{theirs:.0f} us for os-ken only to parse them",
    )


if __name__ == "__main__":
    bypass()
    default_check()
