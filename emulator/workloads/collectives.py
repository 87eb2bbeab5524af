"""The collectives, and how many bytes each puts on a ring. Sizes and bus bandwidth follow nccl-tests."""

from typing import Literal, NamedTuple

CollectiveKind = Literal["all-reduce", "all-gather", "reduce-scatter", "all-to-all"]
LINKS_THROUGH_A_SWITCH = 2


def bus_factor(kind: CollectiveKind, ranks: int) -> float:
    """Bus bandwidth over algorithm bandwidth (size / time)."""
    return (2 if kind == "all-reduce" else 1) * (ranks - 1) / ranks


def port_bytes(kind: CollectiveKind, ranks: int, size: float) -> float:
    """What each of a GPU's two HBD ports sends in one collective on ``size`` bytes."""
    if kind == "all-to-all":
        # Each block takes the shorter way round, relayed by every GPU between. The farthest goes half each way.
        return size / ranks * (ranks**2 // 4) / 2
    return size * bus_factor(kind, ranks) / 2


def stages(kind: CollectiveKind, ranks: int) -> int:
    """How many links in a row the last byte crosses."""
    if kind == "all-to-all":
        return ranks // 2
    return (2 if kind == "all-reduce" else 1) * (ranks - 1)


class CollectiveCost(NamedTuple):
    """What a collective asks of the network."""

    rank_bytes: float
    """What each GPU sends."""
    links_in_a_row: int
    """That the last byte crosses."""

    def sending_s(self, gpu_bps: float) -> float:
        return 8 * self.rank_bytes / gpu_bps


def collective_cost(kind: CollectiveKind, ranks: int, size: float, *, relayed: bool) -> CollectiveCost:
    """On a two-way ring of GPUs if ``relayed``, and otherwise through one switch, where all-to-all goes directly."""
    if relayed:
        return CollectiveCost(2 * port_bytes(kind, ranks, size), stages(kind, ranks))
    hops = 1 if kind == "all-to-all" else stages(kind, ranks)
    return CollectiveCost(size * bus_factor(kind, ranks), hops * LINKS_THROUGH_A_SWITCH)
