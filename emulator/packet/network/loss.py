"""Links that drop packets at random: a filter at each end, and the kernel's own count of what it dropped.

The filter is classic BPF, which needs neither netem nor any privilege outside the sandbox. It sits where packets
arrive, so one that is lost has used the link all the same, and its sender is none the wiser.
"""

import math
import socket
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from hbdlab.core.errors import MachineError
from hbdlab.emulator.packet.network.counters import parse_devices
from hbdlab.emulator.packet.network.links import LabNetwork
from hbdlab.emulator.packet.network.queues import filter_drops
from hbdlab.emulator.packet.network.topo import End
from hbdlab.emulator.packet.sandbox.namespaces import inside
from hbdlab.emulator.packet.sandbox.tools import run_tool
from hbdlab.emulator.spec import Datapath
from hbdlab.topologies.dcn.base import Uplink
from hbdlab.topologies.hbd.base import Hbd
from hbdlab.topologies.nodes import Fibre, gpu_name, node_name

LossyLink = Fibre | Uplink
_QDISCS = {"ingress": "ingress", "egress": "clsact"}
_SHOT, _CARRY_ON = 2, 0xFFFFFFFF
_RANDOM = 0xFFFFF038
"""A load from this offset gives 32 random bits."""


class Drops(NamedTuple):
    """Both ways together, while the link was lossy."""

    packets: int = 0
    dropped: int = 0


def _dropping(share: float) -> str:
    """The words of a tc filter that drops this share, and leaves the rest to the filters after it."""
    highest = math.ceil(share * 2**32) - 1
    return f"bpf direct-action bytecode '4,32 0 0 {_RANDOM},37 1 0 {highest},6 0 0 {_SHOT},6 0 0 {_CARRY_ON}'"


class LossyLinks:
    def __init__(self, network: LabNetwork, hbd: Hbd, datapath: Datapath) -> None:
        self._net, self._hbd, self._datapath = network.net, hbd, datapath
        self._shares: Mapping[LossyLink, float] = {}
        self._began_at: dict[LossyLink, Drops] = {}
        """For each link that is lossy now, what its ends had counted before."""
        self._earlier: dict[LossyLink, Drops] = {}
        """For each that ever was, what it lost until it was last mended."""

    def set(self, shares: Mapping[LossyLink, float]) -> None:
        """Make these links, and no others, drop their shares."""
        for link in self._shares.keys() - shares.keys():
            self._earlier[link] = self.drops()[link]
            del self._began_at[link]
            self._tc(link, "filter del dev {device} {hook} prio 1")
        for link, share in shares.items() - self._shares.items():
            if link not in self._began_at:
                self._tc(link, "qdisc replace dev {device} {qdisc}")
                self._began_at[link] = self._counted(link)
                self._earlier.setdefault(link, Drops())
            self._tc(link, "filter replace dev {device} {hook} prio 1 handle 1 " + _dropping(share))
        self._shares = shares

    def drops(self) -> dict[LossyLink, Drops]:
        """Of every link that has been lossy."""
        drops = dict(self._earlier)
        for link, before in list(self._began_at.items()):
            counts = zip(drops[link], self._counted(link), before, strict=True)
            drops[link] = Drops(*(earlier + now - then for earlier, now, then in counts))
        return drops

    def _ends(self, link: LossyLink) -> Iterator[End]:
        one, other = map(self._boxes, link)
        for name in one:
            for intf in self._net[name].intfList():
                if intf.peer.end.node in other:
                    yield from (intf.end, intf.peer.end)

    def _boxes(self, part: int | str) -> list[str]:
        """A fibre ends on a node's optical switch, or where it has none on a GPU."""
        if isinstance(part, str):
            return [part]
        return [node_name(part)] if node_name(part) in self._net else [gpu_name(*gpu) for gpu in self._hbd.gpus([part])]

    def _hook(self, end: End) -> str:
        """Userspace Open vSwitch reads a port before any filter sees what arrives, so there the sender drops."""
        return "egress" if end.port and self._datapath == "ovs" else "ingress"

    def _counted(self, link: LossyLink) -> Drops:
        packets = dropped = 0
        for end in self._ends(link):
            with inside(self._net[end.node].network):
                lost = filter_drops()[socket.if_nametoindex(end.device)]
                counted = parse_devices(Path("/proc/thread-self/net/dev").read_text())[end.device]
            packets += counted.rx_packets + (lost if self._hook(end) == "egress" else 0)
            dropped += lost
        return Drops(packets, dropped)

    def _tc(self, link: LossyLink, line: str) -> None:
        """Run the line for each of the link's ends, in one batch for each namespace."""
        batches = defaultdict(list)
        for end in self._ends(link):
            hook = self._hook(end)
            batches[self._net[end.node].network].append(line.format(device=end.device, hook=hook, qdisc=_QDISCS[hook]))
        try:
            for network, lines in batches.items():
                run_tool(network, ["tc"], lines)
        except MachineError as error:
            raise MachineError(f"lose: it needs the kernel's cls_bpf; {error}") from None
