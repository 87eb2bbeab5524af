"""The TP groups that exist right now: proved by probes, and traced through the switches' circuits."""

import asyncio
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from hbdlab.emulator.packet.circuits.probes import Probes
from hbdlab.topologies.damage import Damage
from hbdlab.topologies.hbd.khop import KHopRing
from hbdlab.topologies.hbd.tracing import GpuRing, follow, trace_whole_rings
from hbdlab.topologies.nodes import GpuPort, Group

_SETTLE_S = 0.002
"""A ring is handed to the job once it has lasted this long, because a controller's first plan may not be its last."""


@dataclass(eq=False)
class LiveRing:
    """One life of a ring. If it breaks and closes again, it is another."""

    ring: GpuRing
    ends: list[GpuPort]
    """Its GPUs' ports that lead to a switch, and not to copper."""
    unproved: set[GpuPort]
    lit_at: float = 0.0
    """When a probe crossed the last of its circuits."""

    @property
    def nodes(self) -> Group:
        return self.ring.nodes


class Rings:
    def __init__(
        self, ring: KHopRing, tp: int | None, changed: Callable[[list[LiveRing], list[LiveRing]], None]
    ) -> None:
        """``changed`` takes the rings that broke and those that formed. With no ``tp`` they may be of any size."""
        self._ring, self._tp, self._changed = ring, tp, changed
        self.circuits: dict[int, Mapping[int, int]] = {}
        """Every switch's state, as the switch last reported it."""
        self.groups: list[LiveRing] = []
        self._damage = Damage()
        self._far_ends: dict[GpuPort, GpuPort] = {}
        """Each link that the switches light both ways, under both its ends."""
        self._crossed_at: dict[GpuPort, float] = {}
        """When a probe from each such end reached the other."""
        self._ring_at: dict[GpuPort, LiveRing] = {}
        self._untraced: set[int] = set()
        self._probes = Probes(ring, self._crossed)

    def close(self) -> None:
        self._probes.close()

    def switched(self, circuits: Mapping[int, Mapping[int, int]]) -> None:
        self.circuits.update(circuits)
        self._relink(circuits.keys())

    def damaged(self, damage: Damage) -> None:
        before, self._damage = self._damage, damage
        self._relink((before.nodes ^ damage.nodes).union(*before.fibres ^ damage.fibres))

    def _relink(self, nodes: Iterable[int]) -> None:
        """Each new link is probed at once, so that only the last switch's are left when a ring closes."""
        ports = [GpuPort(node, gpu, side) for node in nodes for gpu, side in self._ring.port_of]
        changed = {near: far for near in ports if (far := self._far_end(near)) != self._far_ends.get(near)}
        self._unlink([end for near in changed if near in self._far_ends for end in (near, self._far_ends[near])])
        new = dict(way for near, far in changed.items() if far for way in ((near, far), (far, near)))
        if not new:
            return
        self._far_ends |= new
        self._probes.send(new.items())
        if not self._untraced:
            asyncio.get_running_loop().call_soon(self._trace)  # after any other switch's news that is waiting
        self._untraced.update(near.node for near in new)

    def _trace(self) -> None:
        nodes, self._untraced = self._untraced, set()
        for ring in trace_whole_rings(self._ring, self.circuits, self._damage, nodes):
            ends = [end for link in ring.links for end in link if end in self._far_ends]
            if self._tp in (None, len(ring.links)) and ends[0] not in self._ring_at:
                live = LiveRing(ring, ends, unproved={end for end in ends if end not in self._crossed_at})
                self._ring_at |= dict.fromkeys(ends, live)
                if not live.unproved:
                    self._lit(live)

    def _far_end(self, near: GpuPort) -> GpuPort | None:
        far = follow(self._ring, self.circuits, self._damage, near)
        return far if far and follow(self._ring, self.circuits, self._damage, far) == near else None

    def _unlink(self, ends: list[GpuPort]) -> None:
        gone = {self._ring_at[end] for end in ends if end in self._ring_at}
        for end in ends:
            self._far_ends.pop(end, None)
            self._crossed_at.pop(end, None)
            self._probes.forget(end)
        for live in gone:
            for end in live.ends:
                del self._ring_at[end]
        if gone and (broken := [live for live in self.groups if live in gone]):
            self.groups = [live for live in self.groups if live not in gone]
            self._changed(broken, [])

    def _crossed(self, near: GpuPort, at: float) -> None:
        self._crossed_at[near] = at
        if live := self._ring_at.get(near):
            live.unproved.remove(near)
            if not live.unproved:
                self._lit(live)

    def _lit(self, live: LiveRing) -> None:
        live.lit_at = max(self._crossed_at[end] for end in live.ends)
        asyncio.get_running_loop().call_later(_SETTLE_S, self._publish, live)

    def _publish(self, live: LiveRing) -> None:
        if self._ring_at.get(live.ends[0]) is live:
            self.groups = sorted([*self.groups, live], key=lambda group: group.nodes)
            self._changed([], [live])
