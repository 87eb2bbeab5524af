"""What each bundle has lit, and the flows that change it by hand."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from hbdlab.emulator.packet.network.counters import parse_devices
from hbdlab.emulator.packet.network.devices import port_device
from hbdlab.emulator.shell.ovs_tools import ofctl
from hbdlab.topologies.damage import Damage
from hbdlab.topologies.hbd.khop import Bundle, KHopRing
from hbdlab.topologies.hbd.tracing import SwitchState, follow
from hbdlab.topologies.nodes import GpuPort, node_name


class BundleState(NamedTuple):
    node: str
    bundle: int
    state: str
    """``dark``, ``loopback``, the name of the node whose path it is on, or ``illegal``."""
    circuits: list[tuple[int, int]]
    """Its flows, as (in_port, output)."""
    carries: bool
    """Whether light from both of its GPUs reaches a GPU."""


def bundle_ports(bundle: Bundle) -> list[int]:
    return [*bundle.gpu_ports, *(port for path in bundle.paths for port in path.ports)]


def bundle_state(ring: KHopRing, state: SwitchState, damage: Damage, node: int, bundle: Bundle) -> BundleState:
    lit = {port: out for port, out in state.get(node, {}).items() if port in bundle_ports(bundle)}
    legal = [("dark", {}), ("loopback", flows(bundle, None))]
    for path in bundle.paths:
        if (other := ring.neighbour(node, path.hop)) is not None:
            legal += [(node_name(other), flows(bundle, lanes)) for lanes in (path.ports, path.ports[::-1])]
    name = next((name for name, circuits in legal if circuits == lit), "illegal")
    carries = all(follow(ring, state, damage, GpuPort(node, *gpu)) for gpu in bundle.gpus)
    return BundleState(node_name(node), bundle.number, name, sorted(lit.items()), carries)


def sent_bytes(ring: KHopRing) -> dict[tuple[str, str], int]:
    """On each fibre pair, by (sender, receiver)."""
    sent = {}
    ports = parse_devices(Path("/proc/thread-self/net/dev").read_text())
    for pair in ring.fibres():
        for near, far in (pair, pair[::-1]):
            lanes = ring.path_between(near, far).ports
            sent[node_name(near), node_name(far)] = sum(ports[port_device(near, lane)].tx_bytes for lane in lanes)
    return sent


def flows(bundle: Bundle, lanes: tuple[int, int] | None) -> dict[int, int]:
    """The flows that join a bundle's GPUs to two lanes, or with None to each other."""
    pairs = list(zip(bundle.gpu_ports, lanes, strict=True)) if lanes else [bundle.gpu_ports]
    return dict(pairs) | {other: one for one, other in pairs}


def set_bundle(node: int, bundle: Bundle, circuits: Mapping[int, int]) -> None:
    """Through the switch's OpenFlow management socket, as a person would do it."""
    lines = [f"delete in_port={port}" for port in bundle_ports(bundle)]
    lines += [f"add in_port={port},actions=output:{out}" for port, out in circuits.items()]
    ofctl(node, ["add-flows", "-"], "\n".join(lines))
