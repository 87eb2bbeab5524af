"""Reading an OpenFlow channel from the side: one line for each message that matters, and a switch's circuits.

These work on any OpenFlow 1.3 switch's messages. ``wire.split_messages`` does the framing.
"""

from collections.abc import Iterable
from functools import lru_cache

from hbdlab.emulator.switch.flowmod import FlowMod, read_flow_mod, read_output
from hbdlab.emulator.switch.match import read_match
from hbdlab.emulator.switch.multipart import FLOW_ENTRY, FLOW_REQUEST, FLOW_STATISTICS, MORE, MULTIPART
from hbdlab.emulator.switch.table import EVERYTHING, Flow, circuits_of
from hbdlab.emulator.switch.wire import ANY, FLOW_MOD, LINK_DOWN, PORT, PORT_NAMES, Error, Refused, Type, message

_ERROR_NAMES = {error.value: error.name for error in Error}
_TYPE_NAMES = {kind.value: kind.name.lower().replace("_", "-") for kind in Type}


def describe(data: bytes) -> tuple[str, str] | None:
    """The type and a one-line detail of a port-status, flow-mod or error; None for any other message."""
    if data[1] == FLOW_MOD:
        try:
            return "flow-mod", _text(read_flow_mod(data))
        except Refused as refusal:
            return "flow-mod", f"not a circuit: {refusal.reason}"
    if data[1] == Type.PORT_STATUS and len(data) >= 16 + PORT.size:
        port, _, _, _, state, *_ = PORT.unpack_from(data, 16)
        return "port-status", f"port {PORT_NAMES.get(port, port)} {'down' if state & LINK_DOWN else 'up'}"
    if data[1] == Type.ERROR and len(data) >= 12:
        kind, code = int.from_bytes(data[8:10]), int.from_bytes(data[10:12])
        name = _ERROR_NAMES.get((kind, code), f"type {kind}, code {code}")
        return "error", f"{name} for {_request(data[12:])}" if kind and len(data) >= 20 else name
    return None


@lru_cache(maxsize=512)  # one switch's log is written while the next one's flow-mods are on their way
def _text(mod: FlowMod) -> str:
    return str(mod)


def _request(data: bytes) -> str:
    name = _TYPE_NAMES.get(data[1], f"message type {data[1]}")
    if data[1] == Type.FLOW_MOD and len(data) == int.from_bytes(data[2:4]):  # some switches cut the evidence short
        try:
            return f"{name} {read_flow_mod(data)}"
        except Refused:
            pass
    return name


def flow_stats_request(xid: int) -> bytes:
    """Ask for every flow in table 0."""
    body = MULTIPART.pack(FLOW_STATISTICS, 0) + FLOW_REQUEST.pack(0, ANY, ANY, 0, 0) + EVERYTHING.encode()
    return message(Type.MULTIPART_REQUEST, xid, body)


def more_follows(reply: bytes) -> bool:
    """Whether a multipart reply goes on in another message."""
    return bool(MULTIPART.unpack_from(reply, 8)[1] & MORE)


def read_flows(reply: bytes) -> list[Flow]:
    """The flows in one message of a flow-statistics reply. One that no optical switch could hold counts as a drop."""
    flows, rest = [], reply[8 + MULTIPART.size :]
    while len(rest) >= FLOW_ENTRY.size:
        length, _, _, _, priority, _, _, flags, cookie, _, _ = FLOW_ENTRY.unpack_from(rest)
        entry, rest = rest[:length], rest[max(length, FLOW_ENTRY.size) :]
        try:
            match, end = read_match(entry, FLOW_ENTRY.size)
        except Refused:
            continue
        try:
            output = read_output(entry[end:])
        except Refused:
            output = None
        flows.append(Flow(match, priority, output, entry[end:], cookie, flags))
    return flows


def read_circuits(replies: Iterable[bytes], ports: Iterable[int]) -> dict[int, int]:
    """The circuits on these ports, from the messages of a flow-statistics reply."""
    return circuits_of((flow for reply in replies for flow in read_flows(reply)), ports)
