"""Queueing disciplines, over rtnetlink."""

import struct
from collections.abc import Container, Iterator
from typing import NamedTuple

from hbdlab.emulator.packet.network.netlink_format import (
    CREATE,
    QDISC,
    REPLACE,
    attribute,
    attributes,
    dump,
    message,
    nested,
)

_RTM_NEWQDISC, _RTM_DELQDISC, _RTM_GETQDISC = 36, 37, 38
_TCA_KIND, _TCA_OPTIONS, _TCA_STATS = 1, 2, 3
_TCA_TBF_PARMS, _TCA_TBF_RATE64, _TCA_TBF_BURST = 1, 4, 6
_ROOT, _SHAPER, _UNDER_THE_SHAPER = 0xFFFFFFFF, 1 << 16, 2 << 16
_TBF = struct.Struct("xB6xI12xI8x")
"""Of ``struct tc_tbf_qopt``: the link layer, the rate in bytes a second, and the limit in bytes."""
_ETHERNET, _LIMIT_BYTES, _MOST_IN_32_BITS = 1, 64 << 20, 2**32 - 1
_BACKLOG = struct.Struct("32xI")
_DROPS = struct.Struct("12xI")
"""Both are in ``struct tc_stats``."""
_FILTERS_ONLY = ("ingress", "clsact")
_HOLDS_PACKETS = ("pfifo_fast", "pfifo", "netem")


class Qdisc(NamedTuple):
    interface: int
    handle: int
    parent: int
    kind: str
    options: bytes
    statistics: bytes


def qdiscs() -> Iterator[Qdisc]:
    """Those of this thread's namespace."""
    for datagram, offset in dump(_RTM_GETQDISC, QDISC.pack(0, 0, 0, 0, 0)):
        _, index, handle, parent, _ = QDISC.unpack_from(datagram, offset)
        described = attributes(datagram, offset, QDISC)
        kind = described[_TCA_KIND].rstrip(b"\0").decode()
        yield Qdisc(index, handle, parent, kind, described.get(_TCA_OPTIONS, b""), described[_TCA_STATS])


def _replace(index: int, handle: int, parent: int, kind: str, *options: bytes) -> bytes:
    where, named = QDISC.pack(0, index, handle, parent, 0), attribute(_TCA_KIND, kind.encode(), b"\0")
    given = attribute(_TCA_OPTIONS, *options) if options else b""
    return message(_RTM_NEWQDISC, CREATE | REPLACE, where, named, given)


def token_bucket(index: int, rate_bps: float, burst_bytes: int) -> bytes:
    """It is ``tc qdisc replace dev INDEX root handle 1: tbf rate RATE burst BURST limit 64mb``."""
    bytes_a_second = round(rate_bps) // 8
    parameters = attribute(_TCA_TBF_PARMS, _TBF.pack(_ETHERNET, min(bytes_a_second, _MOST_IN_32_BITS), _LIMIT_BYTES))
    rate = attribute(_TCA_TBF_RATE64, struct.pack("Q", bytes_a_second))
    return _replace(
        index, _SHAPER, _ROOT, "tbf", parameters, rate, attribute(_TCA_TBF_BURST, struct.pack("I", burst_bytes))
    )


def acknowledgements_first(index: int) -> bytes:
    """It is ``tc qdisc replace dev INDEX parent 1:1 handle 2: pfifo_fast``."""
    return _replace(index, _UNDER_THE_SHAPER, _SHAPER | 1, "pfifo_fast")


def shaped_rates_bps() -> dict[int, int]:
    """What the kernel says of each token bucket in this thread's namespace, by index."""
    return {each.interface: 8 * _bytes_a_second(each.options) for each in qdiscs() if each.kind == "tbf"}


def _bytes_a_second(options: bytes) -> int:
    described = nested(options)
    if _TCA_TBF_RATE64 in described:
        return int(struct.unpack("Q", described[_TCA_TBF_RATE64])[0])
    return int(_TBF.unpack(described[_TCA_TBF_PARMS])[1])


def renewed_queues(indexes: Container[int]) -> list[bytes]:
    """What empties the queues under these interfaces' shapers: each that holds a packet is deleted and made again."""
    messages = []
    for index, handle, parent, kind, options, statistics in qdiscs():
        if index in indexes and kind in _HOLDS_PACKETS and _BACKLOG.unpack_from(statistics)[0]:
            messages.append(message(_RTM_DELQDISC, 0, QDISC.pack(0, index, handle, parent, 0)))
            messages.append(_replace(index, handle, parent, kind, *([] if kind == "pfifo_fast" else [options])))
    return messages


def filter_drops() -> dict[int, int]:
    """By index, for each interface of this thread's namespace that can have filters: the packets that they dropped."""
    return {each.interface: _DROPS.unpack_from(each.statistics)[0] for each in qdiscs() if each.kind in _FILTERS_ONLY}
