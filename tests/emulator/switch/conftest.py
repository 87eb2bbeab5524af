"""The far end of a switch's channel. os-ken encodes and parses every message, so the agent is never its own judge."""

import asyncio
import socket
import tempfile
import threading
from pathlib import Path

import pytest
from os_ken.ofproto import ofproto_parser, ofproto_protocol
from os_ken.ofproto import ofproto_v1_3 as ofp
from os_ken.ofproto import ofproto_v1_3_parser as parser

from hbdlab.emulator.switch.agent import Agent
from hbdlab.emulator.switch.crossbar import MemoryCrossbar
from hbdlab.emulator.switch.session import OpenFlowSession
from hbdlab.emulator.switch.switch import Switch
from hbdlab.topologies.hbd.khop import KHopRing

DATAPATH = ofproto_protocol.ProtocolDesc(ofp.OFP_VERSION)
HELLO = bytes.fromhex("0400000800000000")


class Peer:
    """Subclasses supply ``exchange``: bytes to the switch, and all that it sends back."""

    def encode(self, name, *arguments, **fields):
        message = getattr(parser, name)(DATAPATH, *arguments, **fields)
        message.set_xid(7)
        message.serialize()
        return bytes(message.buf)

    def flow_mod(self, port=None, out=None, headers=None, instruction=ofp.OFPIT_APPLY_ACTIONS, **fields):
        match = parser.OFPMatch(**({} if port is None else {"in_port": port}), **(headers or {}))
        steps = [] if out is None else [parser.OFPInstructionActions(instruction, [parser.OFPActionOutput(out)])]
        defaults = {"out_port": ofp.OFPP_ANY, "out_group": ofp.OFPG_ANY, "match": match, "instructions": steps}
        return self.encode("OFPFlowMod", **defaults | fields)

    def parse(self, stream):
        messages = []
        while stream:
            version, kind, length, xid = ofproto_parser.header(stream)
            messages.append(parser.msg_parser(DATAPATH, version, kind, length, xid, stream[:length]))
            stream = stream[length:]
        return messages

    def send(self, data):
        replies = self.parse(self.exchange(data))
        self.heard += replies
        return replies

    def ask(self, name, *arguments, **fields):
        return self.send(self.encode(name, *arguments, **fields))

    def errors(self, data):
        return [(reply.type, reply.code) for reply in self.send(data) if isinstance(reply, parser.OFPErrorMsg)]


class Wire(Peer):
    """A session with no socket."""

    def __init__(self, switch, hello=HELLO):
        self.switch, self.received, self.heard = switch, [], []
        self.session = OpenFlowSession(switch, self.received.append)
        self.greeting = self.exchange(hello)

    def exchange(self, data):
        self.session.receive(data, 1.5)
        stream = b"".join(self.received)
        self.received.clear()
        return stream

    @property
    def circuits(self):
        return self.switch.crossbar.state.get(self.switch.node, {})


class Socket(Peer):
    def __init__(self, connection):
        self.connection, self.heard = connection, []
        connection.settimeout(30)
        self.reader = connection.makefile("rb")
        connection.sendall(HELLO)
        assert self.read()[1] == ofp.OFPT_HELLO

    def read(self):
        header = self.reader.read(8)
        return header and header + self.reader.read(int.from_bytes(header[2:4]) - 8)

    def exchange(self, data):
        self.connection.sendall(data + bytes.fromhex("04140008ffffffff"))
        stream = b""
        while (message := self.read()) != bytes.fromhex("04150008ffffffff"):
            assert message, "the switch closed the connection"
            stream += message
        return stream

    def close(self):
        self.reader.close()
        self.connection.close()


@pytest.fixture(scope="session")
def new_wire():
    """Switch n3 of a K=3 ring, or a second connection to a given switch."""

    def make(switch=None, **options):
        return Wire(switch or Switch(KHopRing.standard(8, 3), 3, MemoryCrossbar()), **options)

    return make


@pytest.fixture
def wire(new_wire):
    return new_wire()


@pytest.fixture
def peer_on():
    peers = []

    def make(connection):
        peers.append(Socket(connection))
        return peers[-1]

    yield make
    for peer in peers:
        peer.close()


@pytest.fixture
def short_folder():
    """A Unix socket's path has at most 107 bytes, and pytest's own folders can be longer."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


class Bench:
    """An agent in a thread of its own, whose switches dial ``listener``."""

    def __init__(self, ring):
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.listener.settimeout(30)
        self.crossbar, self.log = MemoryCrossbar(), []
        self.agent = Agent(ring, self.crossbar, self.listener.getsockname()[1], self)
        self.loop = asyncio.new_event_loop()
        self.thread = threading.Thread(target=self.loop.run_forever)
        self.thread.start()

    def do(self, method, *arguments):
        async def call():
            result = getattr(self.agent, method)(*arguments)
            return await result if asyncio.iscoroutine(result) else result

        return asyncio.run_coroutine_threadsafe(call(), self.loop).result(30)

    def circuits(self, node, circuits, received):
        self.log.append((node, "circuits", dict(circuits)))

    def message(self, node, type, detail):
        self.log.append((node, type, detail))


@pytest.fixture
def new_bench():
    benches = []

    def make(ring):
        benches.append(Bench(ring))
        return benches[-1]

    yield make
    for bench in benches:
        bench.do("close")
        bench.loop.call_soon_threadsafe(bench.loop.stop)
        bench.thread.join()
        bench.loop.close()
        bench.listener.close()
