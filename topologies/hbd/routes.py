"""Which way round its ring one GPU reaches another, relayed by those between."""

from collections.abc import Iterable, Mapping

from hbdlab.topologies.damage import Damage
from hbdlab.topologies.hbd.khop import KHopRing
from hbdlab.topologies.hbd.tracing import SwitchState, follow
from hbdlab.topologies.nodes import Gpu, GpuPort

RingTable = dict[Gpu, int]
"""For each GPU within reach, the side to leave by."""


def lit_links(ring: KHopRing, state: SwitchState, damage: Damage) -> dict[GpuPort, GpuPort]:
    """For each port with light both ways, the port at the other end."""
    ports = [GpuPort(*gpu, side) for gpu in ring.gpus() for side in (0, 1)]
    light = {port: follow(ring, state, damage, port) for port in ports}
    return {near: far for near, far in light.items() if far and light[far] == near}


def ring_tables(gpus: Iterable[Gpu], links: Mapping[GpuPort, GpuPort]) -> dict[Gpu, RingTable]:
    """Every GPU's shorter way to the others of its ring, or of its line if the ring is open."""
    tables: dict[Gpu, RingTable] = {}
    for gpu in gpus:
        table = tables[gpu] = {}
        walks = [(side, GpuPort(*gpu, side)) for side in (1, 0)]
        for side, near in walks:  # grows: the two ways round take a step in turn
            far = links.get(near)
            if far and far[:2] != gpu and far[:2] not in table:
                table[far[:2]] = side
                walks.append((side, far._replace(side=1 - far.side)))
    return tables
