"""How fast repair is: the live controller's share of an outage, its start, and one decision on a large cluster."""

import json
import random
import selectors
import socket
import tempfile
import time
from pathlib import Path
from statistics import median, quantiles

from figures import report

from hbdlab.controllers.placement import place
from hbdlab.controllers.repair import repair
from hbdlab.emulator.control.process import ControllerProcess
from hbdlab.emulator.spec import ControllerSpec
from hbdlab.emulator.switch.crossbar import MemoryCrossbar
from hbdlab.emulator.switch.session import OpenFlowSession
from hbdlab.emulator.switch.switch import Switch
from hbdlab.emulator.switch.wire import Type, message, port_status
from hbdlab.topologies.cluster import Cluster, Demand
from hbdlab.topologies.damage import Damage
from hbdlab.topologies.dcn.fattree import FatTree
from hbdlab.topologies.hbd.khop import KHopRing
from hbdlab.topologies.health import Health
from hbdlab.topologies.wiring import wiring_document

FAULTS = 40
QUIET_S = 0.02


def job(nodes, k, tp):
    """On 85% of the cluster, with DP."""
    return Cluster(KHopRing.standard(nodes, k), FatTree(nodes)), Demand(tp, int(nodes * 0.85) * 4 // tp, dp=2)


class Switches:
    """Switches that put off all their own work until the controller has finished, so that only its time counts."""

    def __init__(self, cluster, port):
        self.cluster, self.port, self.crossbar = cluster, port, MemoryCrossbar()
        self.selector, self.sockets = selectors.DefaultSelector(), {}

    def connect(self, node):
        while (link := socket.socket()).connect_ex(("127.0.0.1", self.port)):
            link.close()
            time.sleep(0.002)
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.sockets[node] = link
        session = OpenFlowSession(Switch(self.cluster.ring, node, self.crossbar), link.sendall)
        self.selector.register(link, selectors.EVENT_READ, session)

    def serve(self):
        while ready := self.selector.select(QUIET_S):
            for key, _ in ready:
                key.data.receive(key.fileobj.recv(1 << 16), 0.0)

    def time_answer(self, messages, dying=None):
        """Seconds from the first of ``messages`` until the last byte of the answer."""
        if dying:
            self.selector.unregister(dying)
        began = ended = time.perf_counter()
        if dying:
            dying.close()
        for node, data in messages.items():
            self.sockets[node].sendall(data)
        answers = []
        while ready := self.selector.select(QUIET_S if answers else 1):
            ended = time.perf_counter()
            answers += [(key.data, key.fileobj.recv(1 << 16)) for key, _ in ready]
        assert answers, "the controller did not answer"
        for session, data in answers:
            session.receive(data, 0.0)
        self.serve()
        return ended - began

    def light_round(self, dead, up):
        messages = {}
        for node, port in sorted(Health(dead=frozenset([dead])).down_ports(self.cluster)):
            if node != dead:
                messages[node] = messages.get(node, b"") + port_status(node, port, up)
        return messages

    def kill_and_revive(self, node):
        self.crossbar.state.pop(node)
        seconds = self.time_answer(self.light_round(node, up=False), self.sockets[node])
        self.connect(node)
        for other, data in self.light_round(node, up=True).items():
            self.sockets[other].sendall(data)
        self.serve()
        return seconds


def live(nodes, k, tp, folder):
    cluster, demand = job(nodes, k, tp)
    (wiring := folder / "wiring.json").write_text(json.dumps(wiring_document(cluster, demand)))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    controller, switches = ControllerProcess(ControllerSpec(), wiring, port, folder / "log"), Switches(cluster, port)
    began, rng = time.perf_counter(), random.Random(0)
    controller.start()
    try:
        for node in range(nodes):
            switches.connect(node)
        while not switches.crossbar.state:
            assert not controller.failure(), controller.failure()
            switches.serve()
        start_s = time.perf_counter() - began - QUIET_S
        faults, echoes = [], []
        for _ in range(FAULTS):
            faults.append(switches.kill_and_revive(rng.choice(sorted(switches.crossbar.state))) * 1e3)
            echoes.append(switches.time_answer({0: message(Type.ECHO_REQUEST, 1)}) * 1e3)
    finally:
        controller.stop()
        for link in switches.sockets.values():
            link.close()
    what, typical = f"{nodes} nodes, K={k}, TP-{tp}", median(faults)
    report(
        f"a death to the last flow-mod, {what}",
        f"median {typical:.2f} ms, 90th percentile {quantiles(faults, n=10)[-1]:.2f} ms, "
        f"{typical / median(echoes):.1f} echoes",
        baseline=f"one OpenFlow echo, {median(echoes):.2f} ms",
        target="median under 1 ms",
        met=typical < 1,
    )
    report(f"launch to first circuits, {what}", f"{start_s:.2f} s", target="under 1 s", met=start_s < 1)


def decisions(nodes, k, tp):
    cluster, demand = job(nodes, k, tp)
    rng, damage, times = random.Random(0), Damage(), []
    began = time.perf_counter()
    groups = place(cluster, demand)
    place_s = time.perf_counter() - began
    for _ in range(100):
        damage = Damage(damage.nodes | {rng.choice(rng.choice(groups))})
        began = time.perf_counter()
        groups = repair(cluster, demand, groups, damage)
        times.append(time.perf_counter() - began)
    report(
        f"100 repairs, {nodes:,} nodes, K={k}, TP-{tp}",
        f"{sum(times):.2f} s, each {sum(times) / 100 / place_s:.2f} placements",
        baseline=f"one placement, {place_s * 1e3:.0f} ms",
        target="under 3 s",
        met=sum(times) < 3,
    )
    began = time.perf_counter()
    repair(cluster, demand, groups, Damage(damage.nodes.union(rng.sample(range(nodes), nodes // 20))))
    mass_s = time.perf_counter() - began
    report("and then 5% of the nodes at once", f"{mass_s:.2f} s, {mass_s / place_s:.1f} placements")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for case in ((16, 2, 8), (64, 2, 16), (256, 2, 8), (256, 3, 32)):
            live(*case, Path(scratch))
    decisions(32_768, 3, 32)
    decisions(32_768, 2, 8)
