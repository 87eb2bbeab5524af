import pytest

from hbdlab.emulator.workloads.graph import Collective, Compute, Workload
from hbdlab.emulator.workloads.tp_dp import tp_dp_step


@pytest.mark.parametrize(
    ("operations", "message"),
    [
        ((Compute("a", 1), Compute("a", 2)), "two operations are named a"),
        ((Compute("a", 1, after=("b",)), Compute("b", 1, after=("a",))), "a waits for b, which does not come before"),
        ((Collective("a", "dp", "all-to-all", 4),), "only all-reduce on the DP rings"),
    ],
)
def test_a_graph_that_could_not_run_is_refused(operations, message):
    with pytest.raises(ValueError, match=message):
        Workload(operations)


def test_collectives_alone_keep_their_kind_and_lose_the_compute():
    assert tp_dp_step(1.0, "all-gather", 64, 32).alone("tp", "dp", size_bytes=4).operations == (
        Collective("tp", "tp", "all-gather", 4),
        Collective("dp", "dp", "all-reduce", 4, after=("tp",)),
    )
