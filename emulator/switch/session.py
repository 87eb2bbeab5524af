"""One OpenFlow connection to a switch, without its socket: bytes go in, and bytes come out through ``send``."""

from collections.abc import Callable, Mapping
from struct import Struct, pack
from typing import ClassVar

from hbdlab.emulator.switch import flowmod
from hbdlab.emulator.switch.multipart import answer_multipart, duration, sets_table_features
from hbdlab.emulator.switch.switch import Switch
from hbdlab.emulator.switch.table import Flow
from hbdlab.emulator.switch.wire import (
    ALL_TABLES,
    ANY,
    FLOW_MOD,
    HEADER,
    MAX_LENGTH,
    PORT_MODIFIED,
    UNCOUNTED,
    VERSION,
    Error,
    Refused,
    Type,
    message,
    port_address,
    split_messages,
    unframeable,
    unpack_exactly,
)

Note = tuple[bytes, str]
"""A flow-mod or an error worth logging, and the switch's reason if the error is its own."""

_NO_CHANGE, _EQUAL, _MASTER, _SLAVE = range(4)
_PORT_STATUS_MASKS, _FLOW_REMOVED_MASKS = 2, 4
"""Where each pair of masks starts in a set-async message."""
_IDLE_TIMEOUT, _HARD_TIMEOUT, _FLOW_DELETED = range(3)
_VERSION_BITMAP = 1
_LONGEST_MISS = 0xFFE5
_FLOW_TABLE_AND_PORT_STATISTICS = 0b111
_WRITES = frozenset({Type.PACKET_OUT, Type.FLOW_MOD, Type.GROUP_MOD, Type.PORT_MOD, Type.TABLE_MOD, Type.METER_MOD})
_NOTHING, _CONFIG, _ROLE, _ASYNC = Struct(""), Struct("!HH"), Struct("!I4xQ"), Struct("!6I")
_PORT_ID, _TABLE_MOD, _PORT_MOD, _COMMAND = Struct("!I4x"), Struct("!B3xI"), Struct("!I12xIII4x"), Struct("!H6x")


class OpenFlowSession:
    def __init__(self, switch: Switch, send: Callable[[bytes], object]) -> None:
        self._switch, self._send = switch, send
        self.greeted = False
        """Both ends have agreed on OpenFlow 1.3."""
        self.over = False
        """The connection must be closed."""
        self.awaits_echo = False
        self._role = _EQUAL
        # Packet-in, port-status and flow-removed reasons to send: each for a master or equal, then for a slave.
        self._wanted: tuple[int, ...] = (0b011, 0, 0b111, 0b111, 0b1111, 0)
        self._rest = b""
        self._replies: list[bytes] = []
        self._now = 0.0
        switch.sessions.append(self)
        send(message(Type.HELLO, 0, pack("!HHI", 1, 8, 1 << VERSION)))

    def close(self) -> None:
        self.over = True
        if self in self._switch.sessions:
            self._switch.sessions.remove(self)

    def ping(self) -> None:
        self.awaits_echo = True
        self._send(message(Type.ECHO_REQUEST, 0))

    def report_ports(self, statuses: bytes) -> bool:
        """Send port-status messages, if this controller wants them."""
        wanted = self._wants(_PORT_STATUS_MASKS, PORT_MODIFIED)
        if wanted:
            self._replies.append(statuses)  # behind any reply that tells of the ports as they were
            self.flush()
        return wanted

    def _wants(self, masks: int, reason: int) -> bool:
        """Whether this controller, in its present role, has asked for a kind of message with this reason."""
        mask = self._wanted[masks + 1] if self._role == _SLAVE else self._wanted[masks]
        return self.greeted and bool(mask & (1 << reason))

    def receive(self, data: bytes, now: float) -> list[Note]:
        """Act on every whole message, and reply."""
        notes = self.act(data, now)
        self.flush()
        return notes

    def act(self, data: bytes, now: float) -> list[Note]:
        """The crossbar is set at each barrier and at the end. The replies wait for ``flush``."""
        requests, self._rest = split_messages(self._rest + data)
        self._now = now
        notes: list[Note] = []
        for request in requests:
            if self.over:
                break
            try:
                if request[1] == FLOW_MOD:
                    notes.append((request, ""))
                    self._modify_flows(request)
                else:
                    if request[1] == Type.ERROR:
                        notes.append((request, ""))
                    self._handle(request)
            except Refused as refusal:
                notes.append(self._refuse(request, refusal))
        if self._rest and unframeable(self._rest) and not self.over:
            notes.append(self._refuse(self._rest, Refused(Error.OFPBRC_BAD_LEN, "it is shorter than its own header")))
            self.close()
        self._switch.commit()
        return notes

    def flush(self) -> None:
        if self._replies:
            self._send(b"".join(self._replies))
            self._replies.clear()

    def _refuse(self, request: bytes, refusal: Refused) -> Note:
        version, _, _, xid = HEADER.unpack_from(request)
        evidence = request[: MAX_LENGTH - 12] if self.greeted else refusal.reason.encode()
        error = message(Type.ERROR, xid, pack("!HH", *refusal.error.value) + evidence)
        if not self.greeted:
            error = bytes([min(version, VERSION) or VERSION]) + error[1:]  # in a version that the peer can read
            self.close()
        self._replies.append(error)
        return error, refusal.reason

    def _handle(self, request: bytes) -> None:
        version, kind, _, xid = HEADER.unpack_from(request)
        if not self.greeted:
            _negotiate(request)
            self.greeted = True
        elif kind in (Type.HELLO, Type.ERROR):
            return  # to answer an error with an error could go on for ever
        elif version != VERSION:
            raise Refused(Error.OFPBRC_BAD_VERSION, f"it is {_version_name(version)}, on a connection that speaks 1.3")
        elif self._role == _SLAVE and (kind in _WRITES or sets_table_features(request)):
            raise Refused(Error.OFPBRC_IS_SLAVE, "a controller in the slave role may only read")
        elif kind == Type.MULTIPART_REQUEST:
            self._replies.append(answer_multipart(self._switch, xid, request[8:], self._now))
        elif kind in self._HANDLERS:
            if (reply := self._HANDLERS[kind](self, request[8:])) is not None:
                self._replies.append(message(kind + 1, xid, reply))
        elif kind == Type.EXPERIMENTER:
            raise Refused(Error.OFPBRC_BAD_EXPERIMENTER, "this switch has no extensions")
        elif kind == Type.PACKET_OUT:
            raise Refused(Error.OFPBRC_BAD_TYPE, "an optical switch cannot send packets of its own")
        elif kind == Type.ECHO_REPLY:
            self.awaits_echo = False
        else:
            raise Refused(Error.OFPBRC_BAD_TYPE, "a switch does not take this type of message")

    def _modify_flows(self, request: bytes) -> None:
        if not self.greeted or request[0] != VERSION or self._role == _SLAVE:
            self._handle(request)  # which says why it is refused
        for flow in self._switch.table.apply(flowmod.read_flow_mod(request), self._now):
            if flow.flags & flowmod.SEND_FLOW_REMOVED:
                for session in self._switch.sessions:
                    session.note_deletion(flow, self._now)
                    if session is not self:  # our own news leaves with the replies, once the crossbar is set
                        session.flush()

    def note_deletion(self, flow: Flow, now: float) -> None:
        self._note_removal(flow, _FLOW_DELETED, now)

    def give_up_mastery(self) -> None:
        if self._role == _MASTER:
            self._role = _SLAVE

    def report_expiry(self, flows: list[Flow], now: float) -> None:
        """Send flow-removed messages for those that asked for one, if this controller wants them."""
        for flow in flows:
            if flow.flags & flowmod.SEND_FLOW_REMOVED:
                self._note_removal(flow, _expiry_reason(flow), now)
        self.flush()

    def _note_removal(self, flow: Flow, reason: int, now: float) -> None:
        if self._wants(_FLOW_REMOVED_MASKS, reason):
            times = *duration(now - flow.added), *flow.timeouts
            fixed = pack("!QHBBIIHHQQ", flow.cookie, flow.priority, reason, 0, *times, UNCOUNTED, UNCOUNTED)
            self._replies.append(message(Type.FLOW_REMOVED, 0, fixed + flow.match.encode()))

    def _echo(self, body: bytes) -> bytes:
        return body

    def _features(self, body: bytes) -> bytes:
        unpack_exactly(_NOTHING, body)
        return pack("!QIBB2xII", self._switch.node + 1, 0, 1, 0, _FLOW_TABLE_AND_PORT_STATISTICS, 0)

    def _barrier(self, body: bytes) -> bytes:
        unpack_exactly(_NOTHING, body)
        self._switch.commit()
        return b""

    def _get_config(self, body: bytes) -> bytes:
        unpack_exactly(_NOTHING, body)
        return _CONFIG.pack(0, self._switch.miss_send_length)

    def _set_config(self, body: bytes) -> None:
        flags, length = unpack_exactly(_CONFIG, body)
        if flags:
            raise Refused(Error.OFPSCFC_BAD_FLAGS, "an optical switch cannot drop or reassemble fragments")
        if _LONGEST_MISS < length < MAX_LENGTH:
            raise Refused(Error.OFPSCFC_BAD_LEN, f"miss_send_len is at most {_LONGEST_MISS}, or OFPCML_NO_BUFFER")
        self._switch.miss_send_length = length

    def _get_async(self, body: bytes) -> bytes:
        unpack_exactly(_NOTHING, body)
        return _ASYNC.pack(*self._wanted)

    def _set_async(self, body: bytes) -> None:
        self._wanted = unpack_exactly(_ASYNC, body)

    def _take_role(self, body: bytes) -> bytes:
        role, generation = unpack_exactly(_ROLE, body)
        switch = self._switch
        if role > _SLAVE:
            raise Refused(Error.OFPRRFC_BAD_ROLE, f"there is no role {role}")
        if role in (_MASTER, _SLAVE):
            if switch.generation is not None and (generation - switch.generation) & 1 << 63:  # ids wrap round
                raise Refused(Error.OFPRRFC_STALE, "its generation id is older than the switch's")
            switch.generation = generation
        if role == _MASTER:
            for session in switch.sessions:
                session.give_up_mastery()
        if role != _NO_CHANGE:
            self._role = role
        return _ROLE.pack(self._role, UNCOUNTED if switch.generation is None else switch.generation)

    def _queues(self, body: bytes) -> bytes:
        (port,) = unpack_exactly(_PORT_ID, body)
        if port != ANY and port not in self._switch.up:
            raise Refused(Error.OFPQOFC_BAD_PORT, f"this switch has no port {port}")
        return _PORT_ID.pack(port)

    def _table_mod(self, body: bytes) -> None:
        table, config = unpack_exactly(_TABLE_MOD, body)
        if table not in (0, ALL_TABLES):
            raise Refused(Error.OFPTMFC_BAD_TABLE, "this switch has one table, number 0")
        if config > 3:  # the two lowest bits are left from OpenFlow 1.2, and ignored
            raise Refused(Error.OFPTMFC_BAD_CONFIG, "OpenFlow 1.3 has no table configuration")

    def _port_mod(self, body: bytes) -> None:
        port, config, mask, advertise = unpack_exactly(_PORT_MOD, body)
        if port not in self._switch.up:
            raise Refused(Error.OFPPMFC_BAD_PORT, f"this switch has no port {port}")
        if body[8:14] != port_address(self._switch.node, port):
            raise Refused(Error.OFPPMFC_BAD_HW_ADDR, f"that is not the hardware address of port {port}")
        if config & mask:
            raise Refused(Error.OFPPMFC_BAD_CONFIG, "a port cannot be configured; delete its flows to darken it")
        if advertise:
            raise Refused(Error.OFPPMFC_BAD_ADVERTISE, "an optical port advertises nothing")

    def _group_mod(self, body: bytes) -> None:
        errors = (Error.OFPGMFC_OUT_OF_GROUPS, Error.OFPGMFC_UNKNOWN_GROUP, Error.OFPGMFC_BAD_COMMAND)
        _only_delete(body, "groups", *errors)

    def _meter_mod(self, body: bytes) -> None:
        errors = (Error.OFPMMFC_OUT_OF_METERS, Error.OFPMMFC_UNKNOWN_METER, Error.OFPMMFC_BAD_COMMAND)
        _only_delete(body, "meters", *errors)

    _HANDLERS: ClassVar[Mapping[int, Callable[["OpenFlowSession", bytes], bytes | None]]] = {
        Type.ECHO_REQUEST: _echo,
        Type.FEATURES_REQUEST: _features,
        Type.BARRIER_REQUEST: _barrier,
        Type.GET_CONFIG_REQUEST: _get_config,
        Type.SET_CONFIG: _set_config,
        Type.GET_ASYNC_REQUEST: _get_async,
        Type.SET_ASYNC: _set_async,
        Type.ROLE_REQUEST: _take_role,
        Type.QUEUE_GET_CONFIG_REQUEST: _queues,
        Type.TABLE_MOD: _table_mod,
        Type.PORT_MOD: _port_mod,
        Type.GROUP_MOD: _group_mod,
        Type.METER_MOD: _meter_mod,
    }
    """Each returns the body of its reply, whose type is the request's plus one, or None if there is no reply."""


def _expiry_reason(flow: Flow) -> int:
    """Whichever timeout is the shorter. One of 0 is not set."""
    idle, hard = flow.timeouts
    idle_is_first = not hard or 0 < idle < hard
    return _IDLE_TIMEOUT if idle_is_first else _HARD_TIMEOUT


def _only_delete(body: bytes, things: str, on_add: Error, on_modify: Error, on_other: Error) -> None:
    """Controllers often begin by deleting all groups and meters, which succeeds on a switch that can have none."""
    (command,) = unpack_exactly(_COMMAND, body[:8])
    if command != 2:
        raise Refused({0: on_add, 1: on_modify}.get(command, on_other), f"an optical switch has no {things}")


def _negotiate(hello: bytes) -> None:
    if hello[1] != Type.HELLO:
        raise Refused(Error.OFPHFC_INCOMPATIBLE, "the controller's first message is not an OpenFlow hello")
    versions = _offered_versions(hello)
    if VERSION not in versions:
        spoken = ", ".join(map(_version_name, versions)) or "no version"
        raise Refused(Error.OFPHFC_INCOMPATIBLE, f"the controller speaks {spoken}, and the switches only OpenFlow 1.3")


def _offered_versions(hello: bytes) -> list[int]:
    """Those of the hello's version bitmap. Without one, both ends speak the lower of their headers' versions."""
    versions = [min(hello[0], VERSION)]
    elements = hello[8:]
    while len(elements) >= 4:
        kind, length = int.from_bytes(elements[:2]), int.from_bytes(elements[2:4])
        if not 4 <= length <= len(elements):
            break
        if kind == _VERSION_BITMAP and length >= 8:
            bitmap = int.from_bytes(elements[4:8])
            versions = [version for version in range(32) if (bitmap >> version) & 1]
        padded_length = (length + 7) // 8 * 8
        elements = elements[padded_length:]
    return versions


def _version_name(version: int) -> str:
    return f"OpenFlow 1.{version - 1}" if 1 <= version <= 6 else f"version {version:#x}"
