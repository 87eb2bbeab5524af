"""The collectives, and how many bytes each puts on a ring. Sizes and bus bandwidth follow nccl-tests."""

from typing import Literal

CollectiveKind = Literal["all-reduce", "all-gather", "reduce-scatter", "all-to-all"]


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


def sending_s(kind: CollectiveKind, ranks: int, size: float, hbd_bps: float) -> float:
    """The time that a TP collective's bytes need, when a GPU's two ports together have ``hbd_bps``."""
    return 8 * port_bytes(kind, ranks, size) / (hbd_bps / 2)
