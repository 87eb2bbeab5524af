"""The collectives, and how many bytes each puts on a ring. Sizes and bus bandwidth follow nccl-tests."""

from typing import Literal

Collective = Literal["all-reduce", "all-gather", "reduce-scatter", "all-to-all"]


def bus_factor(collective: Collective, ranks: int) -> float:
    """Bus bandwidth over algorithm bandwidth (size / time)."""
    return (2 if collective == "all-reduce" else 1) * (ranks - 1) / ranks


def port_bytes(collective: Collective, ranks: int, size: float) -> float:
    """What each of a GPU's two HBD ports sends in one collective on ``size`` bytes."""
    if collective == "all-to-all":
        # Each block takes the shorter way round, relayed by every GPU between. The farthest goes half each way.
        return size / ranks * (ranks**2 // 4) / 2
    return size * bus_factor(collective, ranks) / 2


def stages(collective: Collective, ranks: int) -> int:
    """How many links in a row the last byte crosses."""
    if collective == "all-to-all":
        return ranks // 2
    return (2 if collective == "all-reduce" else 1) * (ranks - 1)
