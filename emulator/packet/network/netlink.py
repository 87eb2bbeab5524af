"""Links and redirects, over rtnetlink: they change too often, or too hastily, to start ``ip`` or ``tc`` for each."""

import os
import socket
import struct
from collections.abc import Iterable, Iterator
from contextlib import closing

from hbdlab.emulator.packet.network.netlink_format import (
    CREATE,
    EXCLUSIVE,
    HEADER,
    LINK,
    QDISC,
    REPLACE,
    attribute,
    attributes,
    dump,
    message,
    messages_in,
)

_RTM_NEWLINK, _RTM_GETLINK, _RTM_SETLINK, _RTM_NEWTFILTER = 16, 18, 19, 44
_IFF_UP, _IFF_LOWER_UP = 0x1, 0x10000
_RTMGRP_LINK = 1
_IFLA_IFNAME = 3


def veth_end(name: str, index: int, network: int, mac: str, mtu: int) -> bytes:
    numbers = {4: mtu, 28: network, 31: 1, 32: 1}  # IFLA_MTU, IFLA_NET_NS_FD, and one queue each way
    return b"".join(
        [
            LINK.pack(0, 0, index, 0, 0),
            attribute(1, bytes.fromhex(mac.replace(":", ""))),  # IFLA_ADDRESS
            attribute(_IFLA_IFNAME, name.encode(), b"\0"),
            *(attribute(kind, struct.pack("I", number)) for kind, number in numbers.items()),
        ]
    )


def add_veth(one: bytes, other: bytes) -> bytes:
    """Create a pair from two ``veth_end``."""
    # IFLA_LINKINFO { IFLA_INFO_KIND, IFLA_INFO_DATA { VETH_INFO_PEER } }
    info = attribute(18, attribute(1, b"veth\0"), attribute(2, attribute(1, other)))
    return message(_RTM_NEWLINK, CREATE | EXCLUSIVE, one, info)


def set_link(index: int, up: bool) -> bytes:
    return message(_RTM_SETLINK, 0, LINK.pack(0, 0, index, _IFF_UP if up else 0, _IFF_UP))


def set_queue_length(index: int, packets: int) -> bytes:
    return message(_RTM_SETLINK, 0, LINK.pack(0, 0, index, 0, 0), attribute(13, _INDEX.pack(packets)))  # IFLA_TXQLEN


def set_frames_at_once(index: int, frames: int) -> bytes:
    """It is ``ip link set INDEX gso_max_segs FRAMES``."""
    return message(_RTM_SETLINK, 0, LINK.pack(0, 0, index, 0, 0), attribute(40, _INDEX.pack(frames)))


def settle_link(index: int) -> bytes:
    """Ask about an interface. A recent kernel first reports any change of its carrier that a worker has yet to."""
    return message(_RTM_GETLINK, 0, LINK.pack(0, 0, index, 0, 0))


def redirect(index: int, to: int | None) -> bytes:
    """Send all that arrives on one interface out of another, or with None nowhere.

    It is ``tc filter replace dev INDEX ingress prio 2 handle 800::800 u32 match u32 0 0 action mirred egress redirect
    dev TO``. Replacing is atomic; deleting and adding loses packets. Priority 1 is left for a lossy fibre.
    """
    if to is None:
        return _DARK[:_FILTER_INDEX_AT] + _INDEX.pack(index) + _DARK[_FILTER_INDEX_AT + 4 :]
    return _LIT[:_FILTER_INDEX_AT] + _INDEX.pack(index) + _LIT[_FILTER_INDEX_AT + 4 : -4] + _INDEX.pack(to)


def _filter(action: bytes) -> bytes:
    every_protocol = socket.htons(0x0003)
    where = QDISC.pack(0, 0, 0x80000800, 0xFFFF0000, 2 << 16 | every_protocol)
    match_all = attribute(5, struct.pack("BxB13x", 1, 1), bytes(16))  # TCA_U32_SEL: terminal, one empty key
    options = attribute(1, b"u32\0"), attribute(2, match_all, action)
    return message(_RTM_NEWTFILTER, CREATE | REPLACE, where, *options)


# Packed once, but for the two ifindexes. The target's comes last.
_INDEX, _FILTER_INDEX_AT = struct.Struct("I"), HEADER.size + 4
_MIRRED = attribute(2, struct.pack("IIiiiiI", 0, 0, 4, 0, 0, 1, 0))  # TC_ACT_STOLEN, TCA_EGRESS_REDIR
_DARK = _filter(b"")
_LIT = _filter(attribute(7, attribute(1, attribute(1, b"mirred\0"), attribute(2, _MIRRED))))  # TCA_U32_ACT


class Netlink:
    """A route socket of the network namespace that it was made in."""

    def __init__(self) -> None:
        self._socket = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW | socket.SOCK_NONBLOCK, socket.NETLINK_ROUTE)

    def send(self, messages: Iterable[bytes]) -> None:
        """The kernel does the work inside the call, so on return it is done, or its refusal is waiting."""
        batch = list(messages)
        for start in range(0, len(batch), 128):
            self._socket.send(b"".join(batch[start : start + 128]))
        refusals = []
        try:
            while True:
                answer = self._socket.recv(4096)
                if HEADER.unpack_from(answer)[1] != _RTM_NEWLINK:  # which answers ``settle_link``
                    refusals.append(-struct.unpack_from("i", answer, HEADER.size)[0])
        except BlockingIOError:
            if refusals:
                raise OSError(refusals[0], os.strerror(refusals[0])) from None

    def close(self) -> None:
        self._socket.close()


def request(messages: Iterable[bytes]) -> None:
    """Send them once, in this thread's namespace."""
    with closing(Netlink()) as kernel:
        kernel.send(messages)


class _LinkReports:
    """What the kernel says of the interfaces of the network namespace that this was made in."""

    def __init__(self) -> None:
        self.socket = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW | socket.SOCK_NONBLOCK, socket.NETLINK_ROUTE)
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4 << 20)
        self.socket.bind((0, _RTMGRP_LINK))

    def _unread(self) -> list[tuple[bytes, int]] | None:
        """Each report's datagram and its payload's offset. None if some were lost."""
        reports: list[tuple[bytes, int]] = []
        overflowed = False
        while True:
            try:
                datagram = self.socket.recv(1 << 15)
                reports += [(datagram, offset) for kind, offset in messages_in(datagram) if kind == _RTM_NEWLINK]
            except BlockingIOError:
                return None if overflowed else reports
            except OSError:  # ENOBUFS
                overflowed = True


class CarrierWatch(_LinkReports):
    """The kernel's own reports of light gained and lost."""

    def read(self) -> dict[int, bool]:
        """Whether each interface that was reported since the last call has carrier, by index."""
        reports = self._unread()
        return dict(_carrier(*report) for report in (_every_link() if reports is None else reports))


class UpDownWatch(_LinkReports):
    """The kernel's reports of ``ip link set up`` and ``down``, whoever did it."""

    def read(self) -> dict[str, bool]:
        """Whether each interface that was set up or down since the last call is up now. Call it in the namespace."""
        reports = self._unread()
        is_up = {}
        for datagram, offset in _every_link() if reports is None else reports:
            _, _, _, flags, changed = LINK.unpack_from(datagram, offset)
            if reports is None or changed & _IFF_UP:
                name = attributes(datagram, offset, LINK)[_IFLA_IFNAME]
                is_up[name.rstrip(b"\0").decode(errors="replace")] = bool(flags & _IFF_UP)
        return is_up


def has_carrier(device: str) -> bool:
    """Whether an interface of this thread's namespace and its peer are both up. Raises OSError if there is none."""
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE) as kernel:
        kernel.send(message(_RTM_GETLINK, 0, LINK.pack(0, 0, socket.if_nametoindex(device), 0, 0)))
        return _carrier(kernel.recv(1 << 15), HEADER.size)[1]


def _carrier(datagram: bytes, offset: int) -> tuple[int, bool]:
    _, _, index, flags, _ = LINK.unpack_from(datagram, offset)
    return index, bool(flags & _IFF_LOWER_UP)


def _every_link() -> Iterator[tuple[bytes, int]]:
    return dump(_RTM_GETLINK, LINK.pack(0, 0, 0, 0, 0))
