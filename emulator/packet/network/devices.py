"""The names and numbers of the lab's interfaces.

Every link is point to point, so none needs a subnet or ARP: all interfaces share one MAC address, and each has one
permanent neighbour, GATEWAY, which stands for whatever is at the other end. A rewired GPU needs no new configuration,
and the machine's neighbour table, which all namespaces share, does not fill.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from hbdlab.topologies.hbd.base import Hbd
from hbdlab.topologies.hbd.pooled import FixedRings, NoHbd
from hbdlab.topologies.nodes import Gpu, GpuPort, Link, node_name

MAC = "02:00:00:00:00:01"
GATEWAY = "169.254.0.1"
MTU = 9000
HBD_DEVICES = ("hbd0", "hbd1")
"""A GPU's ports on a ring, by side."""
SWITCHED_DEVICE = HBD_DEVICES[0]
"""Its one port where the HBD is a switch."""
DCN_DEVICE = "dcn0"
OPENFLOW_PORT = 6653
"""On the sandbox's own loopback, so the machine's port 6653 may be busy."""

SWITCH_SOCKETS = Path("/run/openvswitch")
"""In the sandbox's own /run."""

FIRST_FREE_INDEX = 1_000_000


class Endpoint(NamedTuple):
    device: str
    address: str


DcnEndpoints = Callable[[int, int], Endpoint]
"""Gives what a node's GPU uses for the job's traffic in the DCN."""


def hbd_devices(hbd: Hbd, node: int) -> tuple[str, ...]:
    """The HBD ports that each of a node's GPUs has."""
    left_over = isinstance(hbd, FixedRings) and node >= len(hbd.rings) * hbd.ring_nodes
    if left_over or isinstance(hbd, NoHbd):
        return ()
    return (SWITCHED_DEVICE,) if hbd.domains else HBD_DEVICES


def fixed_ring(gpus: Sequence[Gpu]) -> list[Link]:
    """The links of a ring that is cabled once, in this order."""
    return [(GpuPort(*near, 1), GpuPort(*far, 0)) for near, far in pairwise([*gpus, gpus[0]])]


def port_device(node: int, port: int) -> str:
    return f"{node_name(node)}-p{port}"


def port_index(node: int, port: int) -> int:
    """The ifindex of a switch port."""
    return (node + 1) * 100 + port


def port_at(index: int) -> tuple[int, int] | None:
    """The (node, port) of an ifindex, if it is a switch port's."""
    return (index // 100 - 1, index % 100) if 100 <= index < FIRST_FREE_INDEX else None


def device_to(neighbour: str) -> str:
    """A router's interface towards a GPU or another router."""
    return f"to-{neighbour}"


def switch_socket(node: int) -> Path:
    """Where ``ovs-ofctl`` reaches a node's switch, on either datapath."""
    return SWITCH_SOCKETS / f"{node_name(node)}.mgmt"
