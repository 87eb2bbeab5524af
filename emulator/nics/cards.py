"""The cards in the packet lab. Each is a veth from its node's namespace to the ToR, and its VFs are macvlans on it.

Where a node's GPUs attach to several ToRs, as on rails, a card has a veth to each. A GPU's VF lies on that of its rail.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from hbdlab.core.errors import MachineError
from hbdlab.emulator.nics.spec import NicsSpec
from hbdlab.emulator.nics.state import Vf
from hbdlab.emulator.nics.status import Statuses
from hbdlab.emulator.packet.network import devices
from hbdlab.emulator.packet.network.counters import parse_devices
from hbdlab.emulator.packet.network.links import LabNetwork
from hbdlab.emulator.packet.network.routing import tcp_options, up_lines, via
from hbdlab.emulator.packet.network.shaping import burst_bytes
from hbdlab.emulator.packet.network.topo import ClusterTopo, End
from hbdlab.emulator.packet.sandbox.namespaces import inside
from hbdlab.emulator.packet.sandbox.tools import run_tool
from hbdlab.emulator.spec import RunSpec
from hbdlab.topologies.addresses import DCN_PREFIX, dotted, gpu_number
from hbdlab.topologies.dcn.base import tor_name
from hbdlab.topologies.nodes import gpu_name, node_name

VF_DEVICE = "net1"
"""A GPU's VF, named as Multus names a pod's second interface."""
_NETWORKS = {"vf_bytes": VF_DEVICE, "standard_bytes": devices.DCN_DEVICE}
_VF_TABLE = 100
_DOOMED = 1
"""An interface group. The kernel deletes a whole group in the time that it takes to delete one interface."""


class Macvlan(NamedTuple):
    card: int
    number: int
    mtu: int
    gpu: int | None
    """None while it stays in the node's own namespace."""


def namespace_of(node: int) -> str:
    return f"{node_name(node)}-nics"


def port_name(node: int, card: int) -> str:
    """The ToR's interface towards a card is ``to-`` and this."""
    return f"{node_name(node)}c{card}"


def _sent(host: str) -> Counter[str]:
    with inside(host):
        by_device = parse_devices(Path("/proc/thread-self/net/dev").read_text())
    return Counter({device: counted.tx_bytes for device, counted in by_device.items()})


def _shape_each(field: str, addresses: Sequence[str], latency_s: float, end: End, rate_bps: float) -> None:
    """A class for each GPU. One tbf would share the card among its VFs unfairly."""
    device, burst = end.device, burst_bytes(rate_bps)
    fresh = '"htb"' not in run_tool(end.node, ["tc", "-json", "qdisc", "show", "dev", device])
    lines = [f"qdisc add dev {device} root handle 1: htb"] if fresh else []
    queue = f"netem delay {latency_s * 1e6:.3f}us limit 100000" if latency_s else "pfifo limit 100000"
    for minor, address in enumerate(addresses, 1):
        pace = f"rate {rate_bps:.0f}bit burst {burst} cburst {burst} quantum {devices.MTU}"
        lines.append(f"class replace dev {device} parent 1: classid 1:{minor} htb {pace}")
        if fresh:
            lines.append(f"qdisc add dev {device} parent 1:{minor} {queue}")
            match = f"protocol ip prio 1 u32 match ip {field} {address}/32"
            lines.append(f"filter add dev {device} parent 1: {match} flowid 1:{minor}")
    run_tool(end.node, ["tc"], lines)


class Cards:
    """Calls for one node must not overlap."""

    def __init__(self, spec: RunSpec, nics: NicsSpec) -> None:
        self._spec, self._nodes, self._dcn = spec, nics.nodes, spec.cluster.dcn
        self._gpus = range(spec.cluster.hbd.gpus_per_node)
        self._made: list[set[Macvlan]] = [set() for _ in nics.nodes]
        self._carried: dict[str, Counter[str]] = defaultdict(Counter)
        """By GPU and device: what was sent on VFs that are gone, less what was sent before the first step."""

    def address(self, node: int, gpu: int) -> str:
        """The VFs take the addresses after the standard network's, in the node's block of the DCN's one pool."""
        return dotted(gpu_number(self._dcn, node, gpu) + len(self._gpus))

    def tor(self, node: int, gpu: int) -> str:
        return tor_name(self._dcn.attachment(node, gpu)[0])

    def tors(self, node: int) -> list[str]:
        return list(dict.fromkeys(self.tor(node, gpu) for gpu in self._gpus))

    def _device(self, node: int, card: int, tor: str) -> str:
        """The card's end of its veth to this ToR."""
        rail = self.tors(node).index(tor)
        return f"card{card}-rail{rail}" if rail else self._nodes[node].cards[card].name

    def _devices(self, node: int, card: int) -> list[str]:
        return [self._device(node, card, tor) for tor in self.tors(node)]

    def cable(self, topo: ClusterTopo) -> None:
        spec = self._spec
        for node, described in enumerate(self._nodes):
            topo.addSwitch(namespace_of(node), router=True)
            addresses = [self.address(node, gpu) for gpu in self._gpus]
            up, down = (partial(_shape_each, field, addresses, spec.hop_latency_s) for field in ("src", "dst"))
            for card, tor in product(range(len(described.cards)), self.tors(node)):
                at_tor = End(tor, devices.device_to(port_name(node, card)), spec.dcn_bps, serves=node, shaper=down)
                topo.join(End(namespace_of(node), self._device(node, card, tor), spec.dcn_bps, shaper=up), at_tor)

    def switch_on(self, network: LabNetwork, node: int) -> None:
        lines = [
            f"link set dev {device} mtu {card.mtu} up"
            for index, card in enumerate(self._nodes[node].cards)
            for device in self._devices(node, index)
        ]
        run_tool(namespace_of(node), ["ip"], lines)
        network.shape_at_full_rate(namespace_of(node))
        # The kernel's own resets belong to no socket, and would leave by the standard network. Without policy routing
        # they do, which only shows in standard_bytes.
        with suppress(MachineError):
            for gpu in self._gpus:
                run_tool(gpu_name(node, gpu), ["ip"], [f"rule add from {self.address(node, gpu)} table {_VF_TABLE}"])

    def layout(self, node: int, statuses: Statuses, handed: Sequence[Vf]) -> set[Macvlan]:
        """A VF that is bound to vfio-pci has no interface, as on real hardware."""
        cards, holders = self._nodes[node].cards, {(vf.card, vf.number): gpu for gpu, vf in enumerate(handed)}
        return {
            Macvlan(cards.index(card), number, vf.mtu, holders.get((card, number)))
            for card, status in statuses.items()
            for number, vf in enumerate(status.vfs)
            if vf.device_type == "netdevice"
        }

    def differs(self, node: int, layout: set[Macvlan]) -> bool:
        return self._made[node] != layout

    def make(self, node: int, layout: set[Macvlan]) -> None:
        """A VF that changes hands is made anew, which resets it as its driver would."""
        gone, new = self._made[node] - layout, sorted(layout - self._made[node], key=lambda vf: vf[:2])
        for vf in gone:
            if vf.gpu is not None:
                host = gpu_name(node, vf.gpu)
                self._carried[host][VF_DEVICE] += _sent(host)[VF_DEVICE]
                run_tool(host, ["ip", "link", "delete", "dev", VF_DEVICE])
        lines = [f"link set dev {self._name(node, vf)} group {_DOOMED}" for vf in gone if vf.gpu is None]
        lines += [f"link delete group {_DOOMED}"] if lines else []
        for index, card in enumerate(self._nodes[node].cards):
            mtu = max([card.mtu, *(vf.mtu for vf in layout if vf.card == index)])
            lines += [f"link set dev {device} mtu {mtu}" for device in self._devices(node, index)]
        run_tool(namespace_of(node), ["ip"], lines + [self._add_line(node, vf) for vf in new])
        for vf in new:
            if vf.gpu is not None:
                run_tool(gpu_name(node, vf.gpu), ["ip"], self._hand_over_lines(node, vf.gpu, vf.mtu))
        self._made[node] = set(layout)

    def _name(self, node: int, vf: Macvlan) -> str:
        name = f"{self._nodes[node].cards[vf.card].name}v{vf.number}"
        return name if len(name) < 16 else f"card{vf.card}v{vf.number}"

    def _mac(self, node: int, vf: Macvlan) -> str:
        return bytes([6, *node.to_bytes(2), vf.card, *vf.number.to_bytes(2)]).hex(":")

    def _add_line(self, node: int, vf: Macvlan) -> str:
        place = self._name(node, vf) if vf.gpu is None else f"{VF_DEVICE} netns {gpu_name(node, vf.gpu)}"
        # One segment at a time, so that frames have the policy's MTU. In private mode no VF bypasses the card's shaper.
        settings = f"address {self._mac(node, vf)} mtu {vf.mtu} gso_max_segs 1 type macvlan mode private"
        parent = self._device(node, vf.card, self.tor(node, vf.gpu or 0))
        return f"link add link {parent} name {place} {settings}"

    def _hand_over_lines(self, node: int, gpu: int, mtu: int) -> list[str]:
        # Only a socket that is bound to the VF takes this route. The Fat-Tree carries no frame above its own MTU.
        route = f"{DCN_PREFIX} {via(VF_DEVICE)} metric 1 mtu {min(mtu, devices.MTU)} {tcp_options(self._spec.dcn_bps)}"
        address = f"address add {self.address(node, gpu)}/32 dev {VF_DEVICE}"
        return [*up_lines(VF_DEVICE), address, f"route add {route}", f"route append {route} table {_VF_TABLE}"]

    def route(self, node: int, tor: str) -> None:
        """Tell a ToR where the node's VFs are. It forgets whenever its port goes down."""
        lines = []
        for vf in self._made[node]:
            if vf.gpu is not None and self.tor(node, vf.gpu) == tor:
                address, port = self.address(node, vf.gpu), devices.device_to(port_name(node, vf.card))
                lines.append(f"neigh replace {address} lladdr {self._mac(node, vf)} dev {port} nud permanent")
                lines.append(f"route replace {address} dev {port}")
        if lines:
            run_tool(tor, ["ip"], lines)

    def sharers(self, node: int) -> dict[tuple[str, str], int]:
        """How many GPUs each of its ToRs' ports serves."""
        return Counter(
            (self.tor(node, vf.gpu), devices.device_to(port_name(node, vf.card)))
            for vf in self._made[node]
            if vf.gpu is not None
        )

    def reset_counters(self) -> None:
        gpus = [gpu_name(node, gpu) for node in range(len(self._nodes)) for gpu in self._gpus]
        for name in gpus:
            self._carried[name].subtract(_sent(name))

    def read_back(self, node: int, gpu: int) -> dict[str, Any]:
        """A GPU's VF as the kernel has it, and what the GPU has sent on either network."""
        name = gpu_name(node, gpu)
        row: dict[str, Any] = {"gpu": name, "vf": None, "kind": None, "mtu": None, "address": None}
        for link in json.loads(run_tool(name, ["ip", "-json", "-details", "address"])):
            if link["ifname"] == VF_DEVICE:
                _, _, _, card, *number = bytes.fromhex(link["address"].replace(":", ""))
                row["vf"] = f"{self._nodes[node].cards[card].name}#{int.from_bytes(number)}"
                row |= {"kind": link["linkinfo"]["info_kind"], "mtu": link["mtu"]}
                row["address"] = next((info["local"] for info in link["addr_info"]), None)
        sent, carried = _sent(name), self._carried[name]
        return row | {key: sent[device] + carried[device] for key, device in _NETWORKS.items()}
