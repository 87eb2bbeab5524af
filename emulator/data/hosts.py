"""The storage hosts in the packet lab: their ports on the ToRs, their processes, and what they add to the counters."""

import os
import pickle
import signal
import socket
from functools import partial

from hbdlab.emulator.data.dataset import Dataset
from hbdlab.emulator.data.protocol import HTTP_PORT
from hbdlab.emulator.data.server import StorageServer
from hbdlab.emulator.data.spec import DataSpec, server_name
from hbdlab.emulator.packet.network import devices
from hbdlab.emulator.packet.network.counters import Counts
from hbdlab.emulator.packet.network.links import LabNetwork
from hbdlab.emulator.packet.network.routing import tcp_options, up_lines, via
from hbdlab.emulator.packet.network.topo import ClusterTopo, End
from hbdlab.emulator.packet.sandbox.children import fork, socket_pair
from hbdlab.emulator.packet.sandbox.namespaces import network_descriptor
from hbdlab.emulator.packet.sandbox.syscalls import enter_network
from hbdlab.emulator.packet.sandbox.tools import run_tool
from hbdlab.emulator.spec import RunSpec
from hbdlab.topologies.addresses import DCN_PREFIX, server_address, tor_prefix

_LOCAL = "storage-local"
"""On a ToR: a device that leads nowhere. It gets a copy of the storage traffic that stays under the ToR."""


def add_hosts(topo: ClusterTopo, data: DataSpec) -> None:
    for server, tor in enumerate(data.tors):
        name, address = server_name(server), server_address(tor, server)
        topo.addHost(name, ip=address)
        at_tor = End(f"tor{tor}", devices.device_to(name), data.server_bps, reaches=(address,))
        topo.join(End(name, devices.DCN_DEVICE, data.server_bps), at_tor)


def configure_hosts(network: LabNetwork, spec: RunSpec, data: DataSpec) -> None:
    for tor in set(data.tors):
        lines = [f"link add {_LOCAL} mtu {devices.MTU} up type veth peer name storage-sink mtu {devices.MTU}"]
        run_tool(f"tor{tor}", ["ip"], [*lines, "link set storage-sink up"])
    for server, tor in enumerate(data.tors):
        name, options = server_name(server), tcp_options(min(data.server_bps, spec.dcn_bps))
        lines = [
            *up_lines(devices.DCN_DEVICE),
            f"address add {server_address(tor, server)}/32 dev {devices.DCN_DEVICE}",
        ]
        run_tool(name, ["ip"], [*lines, f"route add {DCN_PREFIX} {via(devices.DCN_DEVICE)} {options}"])
        network.shape_at_full_rate(name)
        port, copy = devices.device_to(name), f"{tor_prefix(tor)} action mirred egress mirror dev {_LOCAL}"
        filters = [
            f"filter add dev {port} {way} protocol ip u32 match ip {far_end} {copy}"
            for way, far_end in (("ingress", "dst"), ("egress", "src"))
        ]
        run_tool(f"tor{tor}", ["tc"], [f"qdisc add dev {port} clsact", *filters])


def storage_share(data: DataSpec, sent: Counts) -> tuple[int, int]:
    """Of the bytes that the GPUs sent, and of the bytes that left a ToR: those to and from the servers."""
    to_servers = sum(sent[f"tor{tor}", devices.device_to(server_name(server))] for server, tor in enumerate(data.tors))
    from_servers = sum(sent[server_name(server), devices.DCN_DEVICE] for server in range(data.servers))
    local = sum(sent[f"tor{tor}", _LOCAL] for tor in set(data.tors))
    return to_servers, to_servers + from_servers - local


def supervise(data: DataSpec, control: socket.socket) -> None:
    """Start and kill the servers' processes as ``(server, up)`` says, and answer with the same when that is done."""
    running: dict[int, int] = {}
    while message := control.recv(256):
        server, up = pickle.loads(message)
        if up and server not in running:
            ours, theirs = socket_pair()
            with ours:
                running[server] = fork(f"hbd-{server_name(server)}", partial(_serve, data, server), theirs)
                if not ours.recv(1):
                    return
        elif not up and server in running:
            os.kill(running[server], signal.SIGKILL)
            os.waitpid(running.pop(server), 0)
        control.send(message)


def _serve(data: DataSpec, server: int, listening: socket.socket) -> None:
    with network_descriptor(server_name(server)) as network:
        enter_network(network)
    storage = StorageServer((server_address(data.tors[server], server), HTTP_PORT), Dataset(data), server)
    listening.send(b"1")
    storage.serve_forever(poll_interval=3600)
