"""The plainest training step: compute, then TP's collective in every group, then DP's all-reduce across them."""

from hbdlab.emulator.workloads.collectives import CollectiveKind
from hbdlab.emulator.workloads.graph import Collective, Compute, Workload


def tp_dp_step(compute_s: float, tp_kind: CollectiveKind, tp_bytes: int, dp_bytes: int) -> Workload:
    return Workload(
        (
            Compute("compute", compute_s),
            Collective("tp", "tp", tp_kind, tp_bytes, after=("compute",)),
            Collective("dp", "dp", "all-reduce", dp_bytes, after=("tp",)),
        )
    )
