"""A step as a graph of operations."""

from dataclasses import dataclass, replace
from typing import Literal

from hbdlab.emulator.workloads.collectives import CollectiveKind

Role = Literal["tp", "dp"]
"""Who takes part in a collective: each TP group by itself, over the HBD; or the DP rings, over the DCN."""


@dataclass(frozen=True)
class Compute:
    name: str
    seconds: float
    after: tuple[str, ...] = ()
    """The operations that must have ended before this one begins."""


@dataclass(frozen=True)
class Collective:
    name: str
    role: Role
    kind: CollectiveKind
    size_bytes: int
    after: tuple[str, ...] = ()
    first_hops: int | None = None
    """TP stops after so many hops round its ring. Only a packet lab's rehearsal does."""


Operation = Compute | Collective


@dataclass(frozen=True)
class Workload:
    """Operations that do not wait for one another run at once.

    Collectives of one role never do. They run in the order given, as on one NCCL communicator.
    """

    operations: tuple[Operation, ...]
    """Each comes after those that it waits for."""

    def __post_init__(self) -> None:
        earlier: set[str] = set()
        for operation in self.operations:
            if operation.name in earlier:
                raise ValueError(f"two operations are named {operation.name}")
            if unknown := set(operation.after) - earlier:
                raise ValueError(f"{operation.name} waits for {min(unknown)}, which does not come before it")
            if isinstance(operation, Collective) and operation.role == "dp" and operation.kind != "all-reduce":
                raise ValueError(f"{operation.name}: the engines run only all-reduce on the DP rings")
            earlier.add(operation.name)

    def prerequisites(self) -> dict[Operation, set[str]]:
        """What each operation waits for, the previous collective of its role included."""
        waits = {operation: set(operation.after) for operation in self.operations}
        latest: dict[Role, str] = {}
        for collective in self.collectives():
            if collective.role in latest:
                waits[collective].add(latest[collective.role])
            latest[collective.role] = collective.name
        return waits

    @property
    def compute_s(self) -> float:
        return sum(each.seconds for each in self.operations if isinstance(each, Compute))

    def collectives(self, role: Role | None = None) -> list[Collective]:
        return [each for each in self.operations if isinstance(each, Collective) and role in (None, each.role)]

    def alone(self, *roles: Role, size_bytes: int | None = None) -> "Workload":
        """The first collective of each role, one after the other and with no compute; at another size if given."""
        chosen: list[Collective] = []
        for role in roles:
            for first in self.collectives(role)[:1]:
                after = (chosen[-1].name,) if chosen else ()
                chosen.append(replace(first, size_bytes=size_bytes or first.size_bytes, after=after))
        return Workload(tuple(chosen))
