"""What a job wants, and what it does with it."""

from dataclasses import dataclass

from hbdlab.emulator.workloads.graph import Workload
from hbdlab.topologies.cluster import Demand


@dataclass(frozen=True)
class Job:
    demand: Demand
    workload: Workload
    steps: int
    patience_s: float
    """How long a step waits for a broken group to come back before it goes on without it."""
