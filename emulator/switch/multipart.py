"""The switch's answers to multipart requests: descriptions and statistics."""

from collections.abc import Callable, Iterable
from struct import Struct, pack

from hbdlab.emulator.switch import flowmod
from hbdlab.emulator.switch.crossbar import PortCounters
from hbdlab.emulator.switch.match import FIELDS, oxm_header, padded, read_match
from hbdlab.emulator.switch.switch import Switch
from hbdlab.emulator.switch.table import MAX_FLOWS, Flow
from hbdlab.emulator.switch.wire import (
    ALL_TABLES,
    ANY,
    MAX_LENGTH,
    UNCOUNTED,
    Error,
    Refused,
    Type,
    message,
    port_description,
    unpack_exactly,
)
from hbdlab.topologies.nodes import node_name

MULTIPART = Struct("!HH4x")
MORE = 1
FLOW_STATISTICS = 1
FLOW_REQUEST = Struct("!B3xII4xQQ")
FLOW_ENTRY = Struct("!HBxIIHHHH4xQQQ")
_TABLE_FEATURES, _EXPERIMENTER = 12, 0xFFFF
_ID, _TWO_IDS, _NOTHING = Struct("!I4x"), Struct("!II"), Struct("")

_Answer = Callable[[Switch, bytes, float], Iterable[bytes]]


def answer_multipart(switch: Switch, xid: int, body: bytes, now: float) -> bytes:
    """The reply, in as many messages as it needs."""
    kind, flags = unpack_exactly(MULTIPART, body[: MULTIPART.size])
    request = body[MULTIPART.size :]
    if kind == _EXPERIMENTER:
        raise Refused(Error.OFPBRC_BAD_EXPERIMENTER, "this switch has no extensions")
    if kind not in _ANSWERS:
        raise Refused(Error.OFPBRC_BAD_MULTIPART, f"there is no multipart request {kind}")
    if kind == _TABLE_FEATURES and request:
        raise Refused(Error.OFPTFFC_EPERM, "the table's features are fixed")
    if flags & MORE:
        raise Refused(Error.OFPBRC_MULTIPART_BUFFER_OVERFLOW, "a request must fit in one message")
    layout, answer = _ANSWERS[kind]
    if layout:
        unpack_exactly(layout, request)
    replies, part = b"", b""
    for entry in answer(switch, request, now):
        if 16 + len(part) + len(entry) > MAX_LENGTH:
            replies += message(Type.MULTIPART_REPLY, xid, MULTIPART.pack(kind, MORE) + part)
            part = b""
        part += entry
    return replies + message(Type.MULTIPART_REPLY, xid, MULTIPART.pack(kind, 0) + part)


def sets_table_features(request: bytes) -> bool:
    """Whether a whole message is the one multipart request that writes."""
    has_body = len(request) > 8 + MULTIPART.size
    return request[1] == Type.MULTIPART_REQUEST and has_body and int.from_bytes(request[8:10]) == _TABLE_FEATURES


def duration(seconds: float) -> tuple[int, int]:
    """As OpenFlow counts it: whole seconds, and nanoseconds beyond them."""
    return divmod(int(seconds * 1e9), 10**9)


def _description(switch: Switch, request: bytes, now: float) -> Iterable[bytes]:
    texts = ("hbdlab", "optical circuit switch", "hbdlab agent", str(switch.node + 1), node_name(switch.node))
    yield pack("256s256s256s32s256s", *(text.encode() for text in texts))


def _selected(switch: Switch, request: bytes) -> list[Flow]:
    match, end = read_match(request, FLOW_REQUEST.size)
    if end != len(request):
        raise Refused(Error.OFPBRC_BAD_LEN, "bytes follow its match")
    table, out_port, out_group, cookie, cookie_mask = FLOW_REQUEST.unpack_from(request)
    if table not in (0, ALL_TABLES):
        raise Refused(Error.OFPBRC_BAD_TABLE_ID, "this switch has one table, number 0")
    return switch.table.select(match, cookie, cookie_mask, out_port, out_group)


def _flows(switch: Switch, request: bytes, now: float) -> Iterable[bytes]:
    for flow in _selected(switch, request):
        rest, age = flow.match.encode() + flow.instructions, duration(now - flow.added)
        length = FLOW_ENTRY.size + len(rest)
        settings = flow.priority, *flow.timeouts, flow.flags, flow.cookie
        yield FLOW_ENTRY.pack(length, 0, *age, *settings, UNCOUNTED, UNCOUNTED) + rest


def _aggregate(switch: Switch, request: bytes, now: float) -> Iterable[bytes]:
    yield pack("!QQI4x", UNCOUNTED, UNCOUNTED, len(_selected(switch, request)))


def _table(switch: Switch, request: bytes, now: float) -> Iterable[bytes]:
    yield pack("!B3xIQQ", 0, len(switch.table), UNCOUNTED, UNCOUNTED)


def _port_statistics(switch: Switch, request: bytes, now: float) -> Iterable[bytes]:
    (asked,) = _ID.unpack(request)
    if asked != ANY and asked not in switch.up:
        raise Refused(Error.OFPBRC_BAD_PORT, f"this switch has no port {asked}")
    counters, age = switch.crossbar.counters(switch.node), duration(now - switch.booted)
    for port in switch.up if asked == ANY else [asked]:
        yield pack("!I4x12QII", port, *counters.get(port, PortCounters()), *[UNCOUNTED] * 6, *age)


def _queues(switch: Switch, request: bytes, now: float) -> Iterable[bytes]:
    port, queue = _TWO_IDS.unpack(request)
    if port != ANY and port not in switch.up:
        raise Refused(Error.OFPQOFC_BAD_PORT, f"this switch has no port {port}")
    if queue != ANY:
        raise Refused(Error.OFPQOFC_BAD_QUEUE, "an optical switch has no queues")
    return ()


def _table_features(switch: Switch, request: bytes, now: float) -> Iterable[bytes]:
    kinds = (flowmod.WRITE_ACTIONS, flowmod.APPLY_ACTIONS, flowmod.CLEAR_ACTIONS)
    output = pack("!HH", 0, 4)
    properties = {
        0: b"".join(pack("!HH", kind, 4) for kind in kinds),
        2: b"",  # next tables
        4: output,  # write-actions
        6: output,  # apply-actions
        8: b"".join(oxm_header(number, field.maskable) for number, field in enumerate(FIELDS)),  # match
        10: b"".join(oxm_header(number, False) for number in range(len(FIELDS))),  # wildcards
        12: b"",  # set-field, when written and when applied
        14: b"",
    }
    rest = b"".join(padded(pack("!HH", kind, 4 + len(ids)) + ids) for kind, ids in properties.items())
    yield pack("!HB5x32sQQII", 64 + len(rest), 0, b"circuits", 0, 0, 0, MAX_FLOWS) + rest


def _ports(switch: Switch, request: bytes, now: float) -> Iterable[bytes]:
    return (port_description(switch.node, port, up) for port, up in switch.up.items())


def _always(*entries: bytes) -> _Answer:
    return lambda switch, request, now: entries


_ANSWERS: dict[int, tuple[Struct | None, _Answer]] = {
    0: (_NOTHING, _description),
    FLOW_STATISTICS: (None, _flows),
    2: (None, _aggregate),
    3: (_NOTHING, _table),
    4: (_ID, _port_statistics),
    5: (_TWO_IDS, _queues),
    6: (_ID, _always()),  # groups: their statistics, descriptions and features
    7: (_NOTHING, _always()),
    8: (_NOTHING, _always(bytes(40))),
    9: (_ID, _always()),  # meters: the same
    10: (_ID, _always()),
    11: (_NOTHING, _always(bytes(16))),
    _TABLE_FEATURES: (_NOTHING, _table_features),
    13: (_NOTHING, _ports),
}
"""For each type of request, the layout of its body if that is fixed, and what answers it."""
