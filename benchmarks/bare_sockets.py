"""The yardstick for throughput: Python workers that only send and receive, on the lab's kind of path.

Each lane is a TCP connection between two network namespaces, out of a shaped port and through a redirect.
"""

import os
import select
import socket
import time
from contextlib import suppress
from multiprocessing import get_context

from hbdlab.emulator.packet.network.devices import MAC, MTU
from hbdlab.emulator.packet.network.netlink import Netlink, redirect
from hbdlab.emulator.packet.sandbox.launch import run_sandboxed
from hbdlab.emulator.packet.sandbox.namespaces import create_network, inside
from hbdlab.emulator.packet.sandbox.tools import run_tool

LANES = 64
PIECE_BYTES = 256 << 10
ADDRESSES = ("10.0.0.1", "10.0.0.2")
Lane = tuple[socket.socket, socket.socket]


def make_lane(number: int, rate_bps: float) -> Lane:
    hosts = [f"lane{number}{side}" for side in "ab"]
    burst = 7 * (MTU + 100) + int(rate_bps / 8e3)
    for host, own, other in zip(hosts, ADDRESSES, ADDRESSES[::-1], strict=True):
        create_network(host, {"ipv6/conf/default/disable_ipv6?": 1})
        pair = f"link add {host} mtu {MTU} type veth peer name port mtu {MTU} address {MAC} netns {host}"
        run_tool(None, ["ip"], [pair, f"link set {host} up"])
        run_tool(None, ["tc"], [f"qdisc add dev {host} ingress"])
        lines = [f"address add {own}/32 dev port", "link set port up gso_max_segs 7"]
        lines += [f"neigh add {other} lladdr {MAC} dev port", f"route add {other} dev port congctl cubic"]
        run_tool(host, ["ip"], lines)
        run_tool(host, ["tc"], [f"qdisc add dev port root tbf rate {rate_bps:.0f}bit burst {burst} limit 64mb"])
    near, far = map(socket.if_nametoindex, hosts)
    Netlink().send([redirect(near, far), redirect(far, near)])
    with inside(hosts[1]):
        listener = socket.create_server((ADDRESSES[1], 5001))
    with inside(hosts[0]):
        sender = socket.create_connection((ADDRESSES[1], 5001))
    return sender, listener.accept()[0]


def received_bps(lanes: list[Lane], seconds: float) -> float:
    """After as long again to warm up."""
    poller, piece, ends = select.epoll(), bytearray(PIECE_BYTES), {}
    for sender, receiver in lanes:
        receiver.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, PIECE_BYTES // 2)
        for end, events in ((sender, select.EPOLLOUT), (receiver, select.EPOLLIN)):
            end.setblocking(False)
            poller.register(end, events)
            ends[end.fileno()] = end
    for _ in range(2):
        began, received = time.monotonic(), 0
        while (taken_s := time.monotonic() - began) < seconds:
            for descriptor, events in poller.poll(0.1):
                with suppress(BlockingIOError):
                    if events & select.EPOLLIN:
                        received += ends[descriptor].recv_into(piece)
                    else:
                        ends[descriptor].send(piece)
    return 8 * received / taken_s


def carried_bps(allowed_bps: float) -> float:
    """What the lanes carry when their shapers allow so much in all."""

    def measure(_: object) -> float:
        lanes = [make_lane(number, allowed_bps / LANES) for number in range(LANES)]
        workers = len(os.sched_getaffinity(0))
        with get_context("fork").Pool(workers) as pool:
            return sum(pool.starmap(received_bps, [(lanes[worker::workers], 1.5) for worker in range(workers)], 1))

    return run_sandboxed(measure)
