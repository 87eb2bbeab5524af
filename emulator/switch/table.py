"""One switch's flow table, which holds only what an optical switch can do.

A flow may output only within its input's bundle, and never from a lane to a lane. So light that enters a fibre
ends at a GPU on the next node, and no set of flows, however wrong, can make a loop.
"""

from collections.abc import Iterable
from math import inf
from typing import NamedTuple

from hbdlab.emulator.switch import flowmod
from hbdlab.emulator.switch.flowmod import FlowMod
from hbdlab.emulator.switch.match import Match
from hbdlab.emulator.switch.wire import ALL_TABLES, ANY, CONTROLLER, PORT_NAMES, Error, Refused
from hbdlab.topologies.hbd.khop import KHopRing

MAX_FLOWS = 1024
EVERYTHING = Match()


class Flow(NamedTuple):
    match: Match
    priority: int
    output: int | None
    instructions: bytes = b""
    cookie: int = 0
    flags: int = 0
    added: float = 0.0
    timeouts: tuple[int, int] = (0, 0)
    """Idle and hard, in seconds; 0 is none."""

    @property
    def expires_at(self) -> float:
        """The switch sees no packets, so an entry is idle from the start."""
        return self.added + min(filter(None, self.timeouts), default=inf)


def circuits_of(flows: Iterable[Flow], ports: Iterable[int]) -> dict[int, int]:
    """Where the flows send the light of each port.

    Entries that look into packets are ignored, since light has no headers. OpenFlow leaves a tie in priority open;
    here the entry that names the port wins.
    """
    best: dict[int | None, Flow] = {}
    for flow in flows:
        port, headers = flow.match
        if not headers and (port not in best or flow.priority > best[port].priority):
            best[port] = flow
    wildcard_priority = best[None].priority if None in best else 0
    circuits = {}
    for port in ports:
        winner = best.get(port)
        if winner is None or winner.priority < wildcard_priority:
            continue
        if winner.output and winner.output < CONTROLLER:  # neither a drop nor a reserved port
            circuits[port] = winner.output
    return circuits


class FlowTable:
    def __init__(self, ring: KHopRing, node: int) -> None:
        self.ports = ring.ports(node)
        self._gpu_ports = ring.gpu_at
        self._bundle_of = {
            port: bundle.number
            for bundle in ring.bundles
            for port in (*bundle.gpu_ports, *(lane for path in bundle.paths for lane in path.ports))
            if port in self.ports
        }
        self._flows: dict[tuple[Match, int], Flow] = {}
        self.next_expiry = inf
        """No flow expires before this."""

    def __len__(self) -> int:
        return len(self._flows)

    def clear(self) -> None:
        self._flows.clear()

    def circuits(self) -> dict[int, int]:
        return circuits_of(self._flows.values(), self.ports)

    def expire(self, now: float) -> list[Flow]:
        """Remove the flows whose time is up, and return them."""
        expired = [self._flows.pop(key) for key, flow in list(self._flows.items()) if flow.expires_at <= now]
        self.next_expiry = min((flow.expires_at for flow in self._flows.values()), default=inf)
        return expired

    def select(
        self, match: Match, cookie: int, cookie_mask: int, out_port: int, out_group: int, priority: int | None = None
    ) -> list[Flow]:
        """The flows that a request names. With a ``priority`` the request is strict."""
        if out_group != ANY:
            return []
        if priority is not None:
            exact = self._flows.get((match, priority))
            flows = [exact] if exact else []
        elif match.headers:
            flows = [flow for flow in self._flows.values() if match.covers(flow.match)]
        else:  # the usual delete, so it is kept quick
            port = match.in_port
            flows = [flow for (held, _), flow in self._flows.items() if port is None or held[0] == port]
        if not cookie_mask and out_port == ANY:
            return flows
        return [flow for flow in flows if not (flow.cookie ^ cookie) & cookie_mask and out_port in (ANY, flow.output)]

    def apply(self, mod: FlowMod, now: float) -> list[Flow]:
        """Carry out a flow-mod, wholly or not at all, and return the flows that it deleted."""
        deleting = mod.command >= flowmod.DELETE
        if mod.table and not (deleting and mod.table == ALL_TABLES):
            raise Refused(Error.OFPFMFC_BAD_TABLE_ID, "this switch has one table, number 0")
        if mod.flags & ~flowmod.KNOWN_FLAGS:
            raise Refused(Error.OFPFMFC_BAD_FLAGS, f"OpenFlow 1.3 has no flow-mod flags {mod.flags:#x}")
        if mod.buffer != ANY and not deleting:
            raise Refused(Error.OFPBRC_BUFFER_UNKNOWN, "this switch buffers no packets; use OFP_NO_BUFFER")
        if mod.command == flowmod.ADD:
            self._add(mod, now)
            return []
        priority = mod.priority if mod.command in (flowmod.MODIFY_STRICT, flowmod.DELETE_STRICT) else None
        if deleting:
            flows = self.select(mod.match, mod.cookie, mod.cookie_mask, mod.out_port, mod.out_group, priority)
            return [self._flows.pop((flow.match, flow.priority)) for flow in flows]
        if mod.output is not None and mod.output != CONTROLLER:  # even if no flow matches
            self._require_port(mod.output)
        flows = self.select(mod.match, mod.cookie, mod.cookie_mask, ANY, ANY, priority)
        for flow in flows:
            self._admit(flow.match, flow.priority, mod.output, flow.timeouts)
        for flow in flows:
            self._flows[flow.match, flow.priority] = flow._replace(output=mod.output, instructions=mod.instructions)
        return []

    def _add(self, mod: FlowMod, now: float) -> None:
        key, timeouts = (mod.match, mod.priority), (mod.idle_timeout, mod.hard_timeout)
        self._admit(mod.match, mod.priority, mod.output, timeouts)
        if mod.flags & flowmod.CHECK_OVERLAP and any(
            flow.priority == mod.priority and flow.match.overlaps(mod.match) for flow in self._flows.values()
        ):
            raise Refused(Error.OFPFMFC_OVERLAP, "it overlaps a flow of the same priority")
        if key not in self._flows and len(self._flows) >= MAX_FLOWS:
            raise Refused(Error.OFPFMFC_TABLE_FULL, f"the table holds {MAX_FLOWS} flows; delete old ones")
        self._flows[key] = added = Flow(*key, mod.output, mod.instructions, mod.cookie, mod.flags, now, timeouts)
        if any(timeouts):
            self.next_expiry = min(self.next_expiry, added.expires_at)

    def _require_port(self, output: int) -> None:
        if output not in self._bundle_of:
            name = PORT_NAMES.get(output, output)
            raise Refused(Error.OFPBAC_BAD_OUT_PORT, f"{name} is not one of this switch's optical ports")

    def _admit(self, match: Match, priority: int, output: int | None, timeouts: tuple[int, int]) -> None:
        """Refuse a flow that light cannot follow. A drop and the usual table-miss entry are harmless."""
        if output is None or (output == CONTROLLER and priority == 0 and match == EVERYTHING):
            return
        port, bundles = match.in_port, self._bundle_of
        self._require_port(output)
        if match.headers:
            raise Refused(Error.OFPBMC_BAD_FIELD, "an optical switch cannot see headers; match in_port alone")
        if port is None:
            raise Refused(Error.OFPBMC_BAD_WILDCARDS, "a circuit must match in_port")
        if port not in bundles:
            raise Refused(Error.OFPBMC_BAD_VALUE, f"this switch has no port {port}")
        if port == output:
            raise Refused(Error.OFPBAC_BAD_OUT_PORT, f"port {port} cannot be joined to itself")
        if bundles[port] != bundles[output]:
            raise Refused(Error.OFPBAC_BAD_OUT_PORT, f"ports {port} and {output} are in different bundles")
        if port not in self._gpu_ports and output not in self._gpu_ports:
            raise Refused(Error.OFPBAC_BAD_OUT_PORT, f"ports {port} and {output} are both lanes; one must be a GPU's")
        if any(timeouts):
            raise Refused(Error.OFPFMFC_BAD_TIMEOUT, "a circuit stays until it is deleted; use no timeout")
