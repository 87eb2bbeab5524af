"""Where the switches forward once the routes have converged: along every shortest surviving path.

When no path straight up and down is left between two ToRs, the shortest one dips through a third ToR, as it does
under a link-state protocol. So any two ToRs that ``Dcn.stranded`` counts as connected reach each other.
"""

import zlib
from dataclasses import dataclass
from functools import cached_property

from hbdlab.topologies.dcn.base import Dcn, Uplink, tor_name

HASH_FIELDS = 0x27
"""What ECMP hashes, as Linux's ``fib_multipath_hash_fields``: both addresses, the protocol and the destination port.

The source port is left out, so that a connection which is made again takes the path that it had.
"""
TP_PORT = 5001
DP_PORT = 5002

NextHops = dict[str, tuple[str, ...]]
"""For one destination, each switch's equal-cost neighbours, in the order of ``Dcn.links``."""


def hash_seed(seed: int, switch: str) -> int:
    """Each switch hashes with a seed of its own, or every tier would make the same choice. It is never 0."""
    return zlib.crc32(f"{seed} {switch}".encode()) >> 1 | 1


@dataclass(frozen=True)
class Routes:
    """The routes that avoid these switches and links."""

    dcn: Dcn
    dead: frozenset[str] = frozenset()
    cut: frozenset[Uplink] = frozenset()

    def next_hops_to(self, tor: int) -> NextHops:
        """The next hops towards one ToR. That ToR and the switches that cannot reach it are left out."""
        neighbours, target = self._neighbours, tor_name(tor)
        if target in self.dead:
            return {}
        reached, distance = [target], {target: 0}
        for switch in reached:  # grows as the search spreads
            for other in neighbours[switch]:
                if other not in distance:
                    distance[other] = distance[switch] + 1
                    reached.append(other)
        return {
            switch: tuple(other for other in neighbours[switch] if distance[other] < distance[switch])
            for switch in reached[1:]
        }

    def tables(self) -> dict[str, dict[int, tuple[str, ...]]]:
        """Every living switch's routing table: its next hops towards each other ToR that it can reach."""
        tables: dict[str, dict[int, tuple[str, ...]]] = {switch: {} for switch in self._neighbours}
        for tor in range(self.dcn.tors):
            for switch, hops in self.next_hops_to(tor).items():
                tables[switch][tor] = hops
        return tables

    @cached_property
    def _neighbours(self) -> dict[str, list[str]]:
        """For each living switch, the switches at the far end of its working links."""
        neighbours: dict[str, list[str]] = {switch: [] for switch in self.dcn.switches if switch not in self.dead}
        for lower, upper in self.dcn.links():
            if lower in neighbours and upper in neighbours and (lower, upper) not in self.cut:
                neighbours[lower].append(upper)
                neighbours[upper].append(lower)
        return neighbours
