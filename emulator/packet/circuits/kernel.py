"""Kernel circuits: each is a tc filter that sends what arrives on one port out of another."""

import time
from collections.abc import Mapping
from pathlib import Path

from hbdlab.emulator.packet.network import devices
from hbdlab.emulator.packet.network.counters import parse_devices
from hbdlab.emulator.packet.network.netlink import Netlink, redirect
from hbdlab.emulator.packet.network.queues import filter_drops
from hbdlab.emulator.packet.sandbox.tools import run_tool
from hbdlab.emulator.switch.crossbar import PortCounters
from hbdlab.topologies.hbd.khop import KHopRing

_FRESH_S = 0.02


class KernelCrossbar:
    def __init__(self, ring: KHopRing) -> None:
        self._ring, self._kernel = ring, Netlink()
        self._devices: dict[str, PortCounters] = {}
        self._lost: dict[int, int] = {}
        self._read_at = 0.0
        ports = [(node, port) for node in range(ring.nodes) for port in ring.ports(node)]
        run_tool(None, ["tc"], [f"qdisc add dev {devices.port_device(*port)} ingress" for port in ports])
        # Every port gets its filter now, so that rewiring only ever replaces one.
        self._kernel.send(redirect(devices.port_index(*port), None) for port in ports)

    def connect(self, node: int, changes: Mapping[int, int | None]) -> None:
        self._kernel.send(
            redirect(devices.port_index(node, port), None if out is None else devices.port_index(node, out))
            for port, out in changes.items()
        )

    def counters(self, node: int) -> Mapping[int, PortCounters]:
        # One reading has every port of the lab, and a monitoring app asks all switches at once.
        if time.monotonic() - self._read_at > _FRESH_S:
            self._devices = parse_devices(Path("/proc/thread-self/net/dev").read_text())
            self._lost = filter_drops()
            self._read_at = time.monotonic()
        return {port: self._port_counters(node, port) for port in self._ring.ports(node)}

    def _port_counters(self, node: int, port: int) -> PortCounters:
        """A lossy fibre's filter drops a packet just after the interface has counted it as received."""
        counted = self._devices[devices.port_device(node, port)]
        lost = self._lost[devices.port_index(node, port)]
        return counted._replace(rx_packets=max(0, counted.rx_packets - lost), rx_dropped=counted.rx_dropped + lost)
