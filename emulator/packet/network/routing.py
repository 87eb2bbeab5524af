"""A device's address, its one neighbour and its routes.

What every GPU and every port needs goes over rtnetlink, since starting ``ip`` for each would be half of a lab's start.
Routes of other shapes are fewer, and are written in ``ip``'s words.
"""

import struct
from ipaddress import IPv4Network
from socket import AF_INET, inet_aton

from hbdlab.emulator.packet.network.devices import GATEWAY, MAC, MTU
from hbdlab.emulator.packet.network.netlink_format import CREATE, EXCLUSIVE, REPLACE, attribute, message

_RTM_NEWADDR, _RTM_NEWROUTE, _RTM_NEWNEIGH = 20, 24, 28
_NUD_PERMANENT = 0x80
_MAIN_TABLE, _BY_HAND, _UNICAST, _ONLINK = 254, 3, 1, 4
_RTA_DST, _RTA_OIF, _RTA_GATEWAY, _RTA_PRIORITY, _RTA_METRICS = 1, 4, 5, 6, 8
_RTAX_LOCK, _RTAX_RTO_MIN, _RTAX_CC_ALGO = 1, 13, 16
_CONGESTION_CONTROL = "cubic"
_FIRST_WINDOW_FRAMES = 10
_NUMBER = struct.Struct("I")


def _least_timeout_ms(rate_bps: float, connections: int = 1) -> int:
    """So that TCP sends nothing again merely because a slowed frame is still in a queue.

    A new connection has yet to time a queue, and may find the first windows of all the others ahead of it.
    """
    frames = 40 + _FIRST_WINDOW_FRAMES * (connections - 1)
    return max(200, round(frames * MTU * 8e3 / rate_bps))


def add_address(index: int, address: str) -> bytes:
    """It is ``ip address add ADDRESS/32 dev INDEX``."""
    local = attribute(2, inet_aton(address))  # IFA_LOCAL
    return message(_RTM_NEWADDR, CREATE | EXCLUSIVE, struct.pack("BBxxI", AF_INET, 32, index), local)


def set_neighbour(index: int, mac: str = MAC) -> bytes:
    """It is ``ip neigh replace GATEWAY lladdr MAC dev INDEX nud permanent``."""
    where = struct.pack("BxxxiHxx", AF_INET, index, _NUD_PERMANENT)
    addresses = attribute(1, inet_aton(GATEWAY)), attribute(2, bytes.fromhex(mac.replace(":", "")))
    return message(_RTM_NEWNEIGH, CREATE | REPLACE, where, *addresses)


def set_route(
    index: int, prefix: str, *, metric: int = 0, sender_bps: float | None = None, connections: int = 1
) -> bytes:
    """It is ``ip route replace PREFIX`` with ``via``, and for a sender its ``tcp_options``.

    So many ``connections`` may begin to send by the port at once.
    """
    network = IPv4Network(prefix)
    parts = [
        struct.pack("BBxxBBxBI", AF_INET, network.prefixlen, _MAIN_TABLE, _BY_HAND, _UNICAST, _ONLINK),
        attribute(_RTA_DST, network.network_address.packed),
        attribute(_RTA_OIF, _NUMBER.pack(index)),
        attribute(_RTA_GATEWAY, inet_aton(GATEWAY)),
        attribute(_RTA_PRIORITY, _NUMBER.pack(metric)),
    ]
    if sender_bps:
        locked = attribute(_RTAX_LOCK, _NUMBER.pack(1 << _RTAX_RTO_MIN))  # or the timeout is ignored
        timeout = attribute(_RTAX_RTO_MIN, _NUMBER.pack(_least_timeout_ms(sender_bps, connections)))
        parts.append(
            attribute(_RTA_METRICS, locked, timeout, attribute(_RTAX_CC_ALGO, _CONGESTION_CONTROL.encode(), b"\0"))
        )
    return message(_RTM_NEWROUTE, CREATE | REPLACE, *parts)


def up_lines(device: str) -> list[str]:
    """Bring a device up with its one neighbour."""
    return [f"link set {device} up", f"neigh replace {GATEWAY} lladdr {MAC} dev {device} nud permanent"]


def via(device: str) -> str:
    return f"via {GATEWAY} dev {device} onlink"


def tcp_options(rate_bps: float) -> str:
    """Route options for a sender."""
    return f"congctl {_CONGESTION_CONTROL} rto_min {_least_timeout_ms(rate_bps)}ms"
