"""Reading a flow-mod. Whether its ports can be joined is for the flow table to say."""

from collections.abc import Iterable
from functools import lru_cache
from struct import Struct, pack
from typing import NamedTuple

from hbdlab.emulator.switch.match import Match, read_match
from hbdlab.emulator.switch.wire import ANY, PORT_NAMES, Error, Refused

ADD, MODIFY, MODIFY_STRICT, DELETE, DELETE_STRICT = range(5)
COMMANDS = ("add", "modify", "modify-strict", "delete", "delete-strict")
SEND_FLOW_REMOVED, CHECK_OVERLAP, KNOWN_FLAGS = 1, 2, 0x1F
WRITE_ACTIONS, APPLY_ACTIONS, CLEAR_ACTIONS = 3, 4, 5
DEFAULT_PRIORITY = 0x8000

_FIXED = Struct("!QQBBHHHIIIH2x")
_TYPE_AND_LENGTH = Struct("!HH")
_EXPERIMENTER = 0xFFFF
_UNSUPPORTED = {1: "goto-table", 2: "write-metadata", 6: "meter"}


class FlowMod(NamedTuple):
    cookie: int
    cookie_mask: int
    table: int
    command: int
    idle_timeout: int
    hard_timeout: int
    priority: int
    buffer: int
    out_port: int
    out_group: int
    flags: int
    match: Match
    instructions: bytes
    output: int | None
    """The port that the instructions send to; None drops."""

    def __str__(self) -> str:
        words = [COMMANDS[self.command], str(self.match)]
        if self.table not in (0, 0xFF):
            words.append(f"table={self.table}")
        if self.priority != DEFAULT_PRIORITY and self.command not in (MODIFY, DELETE):
            words.append(f"priority={self.priority}")
        if self.command == ADD and self.cookie:
            words.append(f"cookie={self.cookie:#x}")
        if self.command != ADD and self.cookie_mask:
            words.append(f"cookie={self.cookie:#x}/{self.cookie_mask:#x}")
        if self.command < DELETE:
            words.append("drop" if self.output is None else f"output:{PORT_NAMES.get(self.output, self.output)}")
        else:
            filters = (("out_port", self.out_port), ("out_group", self.out_group))
            words += [f"{name}={value}" for name, value in filters if value != ANY]
        return " ".join(words)


def read_flow_mod(message: bytes) -> FlowMod:
    """Read a whole message, its header included."""
    return _read_body(message[8:])


def rehearse(ports: Iterable[int]) -> None:
    """Read the usual match and output of each port now, so that the first bypass finds them in the caches."""
    for port in ports:
        read_match(Match(port).encode(), 0)
        for max_length in (0, 0xFFE5, 0xFFFF):  # what controllers' libraries put in an output action by default
            read_output(pack("!HH4xHHIH6x", APPLY_ACTIONS, 24, 0, 16, port, max_length))


@lru_cache(maxsize=512)  # all switches are alike, so a controller sends the same few bodies again and again
def _read_body(body: bytes) -> FlowMod:
    match, end = read_match(body, _FIXED.size)
    fixed = _FIXED.unpack_from(body)
    command = fixed[3]
    if command > DELETE_STRICT:
        raise Refused(Error.OFPFMFC_BAD_COMMAND, f"there is no flow-mod command {command}")
    instructions = body[end:] if command < DELETE else b""
    return FlowMod._make((*fixed, match, instructions, read_output(instructions)))


@lru_cache(maxsize=256)
def read_output(instructions: bytes) -> int | None:
    """The one port that these instructions send to; None if they drop."""
    outputs, seen = [], set()
    for kind, instruction in _blocks(instructions, Error.OFPBIC_BAD_LEN):
        if kind in _UNSUPPORTED:
            raise Refused(Error.OFPBIC_UNSUP_INST, f"an optical switch has no {_UNSUPPORTED[kind]} instruction")
        if kind == _EXPERIMENTER:
            raise Refused(Error.OFPBIC_BAD_EXPERIMENTER, "this switch has no extensions")
        if kind not in (WRITE_ACTIONS, APPLY_ACTIONS, CLEAR_ACTIONS):
            raise Refused(Error.OFPBIC_UNKNOWN_INST, f"there is no instruction {kind}")
        if kind in seen:
            raise Refused(Error.OFPBIC_UNSUP_INST, "a flow has each kind of instruction at most once")
        if kind == CLEAR_ACTIONS and len(instruction) > 8:
            raise Refused(Error.OFPBIC_BAD_LEN, "clear-actions takes no actions")
        seen.add(kind)
        outputs += [_output_port(*action) for action in _blocks(instruction[8:], Error.OFPBAC_BAD_LEN)]
    if len(outputs) > 1:
        raise Refused(Error.OFPBAC_TOO_MANY, "light goes to one port, so a flow has one output")
    return outputs[0] if outputs else None


def _output_port(kind: int, action: bytes) -> int:
    if kind == _EXPERIMENTER:
        raise Refused(Error.OFPBAC_BAD_EXPERIMENTER, "this switch has no extensions")
    if kind:
        raise Refused(Error.OFPBAC_BAD_TYPE, "an optical switch cannot touch packets, so its only action is output")
    if len(action) != 16:
        raise Refused(Error.OFPBAC_BAD_LEN, "an output action has 16 bytes")
    return int.from_bytes(action[4:8])


def _blocks(data: bytes, bad_length: Error) -> list[tuple[int, bytes]]:
    blocks, start = [], 0
    while start < len(data):
        kind, length = _TYPE_AND_LENGTH.unpack_from(data, start) if len(data) - start >= 8 else (0, 0)
        if length < 8 or length % 8 or start + length > len(data):
            raise Refused(bad_length, "an instruction or an action has the wrong length")
        blocks.append((kind, data[start : start + length]))
        start += length
    return blocks
