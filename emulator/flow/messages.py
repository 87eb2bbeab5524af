"""The OpenFlow messages that a small cluster would exchange, worked out from its ports and circuits for the report."""

from collections.abc import Iterable

from hbdlab.emulator.events import Emit, OpenFlowMessage
from hbdlab.topologies.cluster import Cluster
from hbdlab.topologies.hbd.circuits import circuits_for
from hbdlab.topologies.health import Health
from hbdlab.topologies.nodes import Group, node_name

MAX_NODES = 128


class ModelledMessages:
    def __init__(self, cluster: Cluster, emit: Emit) -> None:
        self._cluster, self._emit = cluster, emit
        self._health = Health()
        self._down: set[tuple[int, int]] = set()
        self._flows: dict[tuple[int, int], int] = {}

    def heard(self, t: float, health: Health) -> None:
        """What the switches tell the controller as the hardware comes to be in this state."""
        before, down = self._health, health.down_ports(self._cluster)
        for node in sorted(health.dead - before.dead):
            self._log(t, node, "disconnected", "the node lost power")
        for node in sorted(before.dead - health.dead):
            self._log(t, node, "connected", "OpenFlow 1.3")
        for node, port in sorted(down ^ self._down):
            if node not in health.dead and node not in before.dead:
                self._log(t, node, "port-status", f"port {port} {'down' if (node, port) in down else 'up'}")
        self._flows = {key: out for key, out in self._flows.items() if key[0] not in health.dead}
        self._health, self._down = health, down

    def planned(self, t: float, groups: Iterable[Group]) -> None:
        """The flow-mods that light these groups and no others."""
        circuits = circuits_for(self._cluster.ring, groups)
        flows = {(node, port): out for node, lit in circuits.items() for port, out in lit.items()}
        for node, port in sorted(self._flows.keys() - flows.keys()):
            self._log(t, node, "flow-mod", f"delete in_port={port}")
        for (node, port), out in sorted(flows.items() - self._flows.items()):
            self._log(t, node, "flow-mod", f"add in_port={port} output:{out}")
        self._flows = flows

    def _log(self, t: float, node: int, kind: str, detail: str) -> None:
        self._emit(OpenFlowMessage(t, node_name(node), kind, detail))
