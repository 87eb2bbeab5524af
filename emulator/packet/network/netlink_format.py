"""How rtnetlink's messages are packed and unpacked."""

import socket
import struct
from collections.abc import Iterator

HEADER = struct.Struct("IHHII")
LINK = struct.Struct("BxHiII")
QDISC = struct.Struct("BxxxiIII")
REPLACE, EXCLUSIVE, CREATE = 0x100, 0x200, 0x400
_REQUEST, _DUMP = 0x1, 0x300
_NLMSG_ERROR, _NLMSG_DONE = 2, 3


def attribute(kind: int, *parts: bytes) -> bytes:
    payload = b"".join(parts)
    return struct.pack("HH", len(payload) + 4, kind) + payload + bytes(-len(payload) % 4)


def message(kind: int, flags: int, *parts: bytes) -> bytes:
    payload = b"".join(parts)
    return HEADER.pack(HEADER.size + len(payload), kind, _REQUEST | flags, 0, 0) + payload


def messages_in(datagram: bytes) -> Iterator[tuple[int, int]]:
    """The type and the payload's offset of each message."""
    offset = 0
    while offset < len(datagram):
        length, kind, *_ = HEADER.unpack_from(datagram, offset)
        yield kind, offset + HEADER.size
        offset += (length + 3) & ~3


def attributes(datagram: bytes, offset: int, fixed_part: struct.Struct) -> dict[int, bytes]:
    """Those of the message whose payload is at ``offset``."""
    header_at = offset - HEADER.size
    return nested(datagram[offset + fixed_part.size : header_at + HEADER.unpack_from(datagram, header_at)[0]])


def nested(packed: bytes) -> dict[int, bytes]:
    """The attributes that follow one another in these bytes."""
    found, start = {}, 0
    while start < len(packed):
        length, kind = struct.unpack_from("HH", packed, start)
        found[kind] = packed[start + 4 : start + length]
        start += (length + 3) & ~3
    return found


def dump(kind: int, request: bytes) -> Iterator[tuple[bytes, int]]:
    """The kernel's list of something in this thread's namespace: each entry's datagram, and its payload's offset."""
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE) as kernel:
        kernel.send(message(kind, _DUMP, request))
        while True:
            datagram = kernel.recv(1 << 16)
            for answer, offset in messages_in(datagram):
                if answer in (_NLMSG_DONE, _NLMSG_ERROR):
                    return
                yield datagram, offset
