"""Whether the controller has finished.

It never says so. It has settled once no circuit has changed for a while: a short while if it has lit all that is
expected of it, and a longer one if not, since it may be slow, or restarting. Those who wait differ only in how long.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

from hbdlab.controllers.arcs.capacity import capacity
from hbdlab.topologies.cluster import Cluster, Demand
from hbdlab.topologies.damage import Damage


@dataclass(frozen=True)
class Settling:
    quiet_s: float
    """How long no circuit must change, when all that is expected is lit."""
    silence_s: float = math.inf
    """The same when it is not."""

    def is_over(self, still_s: float, complete: Callable[[], bool]) -> bool:
        """``still_s`` has passed since the last fault or change of a circuit. ``complete`` may be slow to answer."""
        return still_s >= self.silence_s or (still_s >= self.quiet_s and complete())


def groups_that_fit(cluster: Cluster, demand: Demand, damage: Damage) -> int:
    """What the hardware allows. It tells only how long to wait for a controller, never what the job runs on."""
    size = demand.tp // cluster.hbd.gpus_per_node
    return min(demand.groups, capacity(cluster.ring, size, damage))
