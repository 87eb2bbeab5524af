"""Which way round its ring one GPU reaches another, relayed by those between."""

from hbdlab.topologies.damage import Damage
from hbdlab.topologies.hbd.khop import KHopRing
from hbdlab.topologies.hbd.tracing import SwitchState, follow
from hbdlab.topologies.nodes import Gpu, GpuPort

RingTable = dict[Gpu, int]
"""For each GPU within reach, the side to leave by."""


def ring_tables(ring: KHopRing, state: SwitchState, damage: Damage) -> dict[Gpu, RingTable]:
    """Every GPU's shorter way to the others of its ring, or of its line if the ring is open."""
    gpus = ring.gpus()
    light = {port: follow(ring, state, damage, port) for gpu in gpus for port in (GpuPort(*gpu, 0), GpuPort(*gpu, 1))}
    tables: dict[Gpu, RingTable] = {}
    for gpu in gpus:
        table = tables[gpu] = {}
        walks = [(side, GpuPort(*gpu, side)) for side in (1, 0)]
        for side, near in walks:  # grows: the two ways round take a step in turn
            far = light[near]
            if far and light[far] == near and far[:2] != gpu and far[:2] not in table:
                table[far[:2]] = side
                walks.append((side, far._replace(side=1 - far.side)))
    return tables
