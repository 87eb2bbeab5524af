"""Hardware round a control plane, with no sockets and a clock that the test turns."""

from collections import Counter
from functools import partial

from hypothesis import strategies as st

from hbdlab.controllers.openflow.state_machine import ControlPlane
from hbdlab.controllers.repair import repair
from hbdlab.topologies.faults import Fault
from hbdlab.topologies.hbd.tracing import trace_rings
from hbdlab.topologies.health import Health


def fault(kind, *nodes):
    return Fault(0, kind, fibre=nodes) if kind in ("cut", "mend") else Fault(0, kind, nodes)


def faults(ring, kinds=("fail", "fail", "repair", "cut", "mend", "drain", "undrain")):
    """A function of the health, so that a cure finds something to cure."""

    def choose(kind, number, health):
        cured = {"repair": health.dead, "mend": health.cut, "undrain": health.drained, "reconnect": health.disconnected}
        targets = sorted(cured.get(kind) or (ring.fibres() if kind in ("cut", "mend") else range(ring.nodes)))
        target = targets[number % len(targets)]
        return fault(kind, *target) if kind in ("cut", "mend") else fault(kind, target)

    return st.builds(partial, st.just(choose), st.sampled_from(kinds), st.integers(0, 63))


class World:
    def __init__(self, cluster, demand, lit=None):
        self.cluster, self.demand, self.health, self.now = cluster, demand, Health(), 0.0
        self.lit = lit or {}
        self.rewired = Counter()
        self.restart()

    def restart(self, late=()):
        """A new controller. The switches in ``late`` do not dial yet."""
        self.plane = ControlPlane(self.cluster, self.demand, partial(repair, self.cluster, self.demand))
        for node in sorted(self.connected.difference(late)):
            self.hear(("connect", node))
        while not late and self.plane.wakes_at:
            self.wait(0.1)

    @property
    def connected(self):
        return set(range(self.cluster.ring.nodes)) - self.health.dead - self.health.disconnected

    @property
    def groups(self):
        rings = trace_rings(self.cluster.ring, self.lit, self.health.damage(self.cluster))
        assert all(len(ring.links) == self.demand.tp for ring in rings)
        return [ring.nodes for ring in rings]

    def strike(self, *faults):
        """Change the hardware, and give the events that the controller has yet to hear."""
        was_down, was_connected = self.health.down_ports(self.cluster), self.connected
        for one in faults:
            self.health = self.health.after(one)
        for node in self.health.dead:
            self.lit.pop(node, None)
        changed, connected = self.health.down_ports(self.cluster) ^ was_down, self.connected
        return [
            *(("disconnect", node) for node in sorted(was_connected - connected)),
            *(("connect", node) for node in sorted(connected - was_connected)),
            *(
                ("port", node, port, (node, port) in was_down)
                for node, port in sorted(changed)
                if node in connected & was_connected
            ),
        ]

    def hear(self, *events, gap_s=0.0):
        """The controller plans after every one."""
        for kind, node, *rest in events:
            if kind == "connect":
                down = self.health.down_ports(self.cluster)
                up = [port for port in self.cluster.ring.ports(node) if (node, port) not in down]
                rest = [up, dict(self.lit.get(node, {}))]
            getattr(self.plane, kind)(node, *rest, self.now)
            self.wait(0)
            self.now += gap_s

    def suffer(self, *faults):
        self.now += 5
        self.hear(*self.strike(*faults))

    def wait(self, seconds):
        self.now += seconds
        for node, changes in self.plane.step(self.now).items():
            if node in self.connected:
                merged = self.lit.get(node, {}) | changes
                self.lit[node] = {port: out for port, out in merged.items() if out}
                self.rewired[node] += 1
        self.hear(*(("alive", node) for node in self.plane.to_probe & self.connected))
