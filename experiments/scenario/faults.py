"""The entries of a scenario's ``faults`` list."""

from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, Field, SerializerFunctionWrapHandler, model_serializer, model_validator

from hbdlab.core.errors import InputError
from hbdlab.core.units import format_time
from hbdlab.experiments.scenario.section import KeyedError, Section, Share, Time, Word, at_key, listed
from hbdlab.topologies.cluster import Cluster
from hbdlab.topologies.faults import Fault, FaultKind
from hbdlab.topologies.nodes import fibre, node_name

_KINDS: tuple[FaultKind, ...] = get_args(FaultKind)


def _names(given: Any) -> Any:
    names = listed(given)
    if not names:
        raise InputError("the list is empty; name a node, such as n1")
    cleaned = [str(name).strip().lower() for name in names]
    return cleaned if len(cleaned) > 1 else cleaned[0]


Names = Annotated[str | tuple[str, ...], BeforeValidator(_names)]


class FaultEntry(Section):
    at: Time
    fail: Names | None = None
    repair: Names | None = None
    cut: Names | None = None
    mend: Names | None = None
    slow: Names | None = None
    drain: Names | None = None
    undrain: Names | None = None
    disconnect: Names | None = None
    reconnect: Names | None = None
    lag: Names | None = None
    duplicate: Names | None = None
    restart: Annotated[Literal["controller"], Word] | None = None
    to: Annotated[Share, Field(gt=0)] | None = None
    by: Time | None = None

    @model_validator(mode="after")
    def _one_action(self) -> Self:
        actions = [kind for kind in _KINDS if getattr(self, kind) is not None]
        if len(actions) > 1:
            raise InputError(f"{' and '.join(actions)} share one entry; give each its own, with the same time")
        if not actions:
            raise InputError(f"nothing happens at this time; add one of {', '.join(_KINDS)}")
        for kind, key, example in (("slow", "to", "50%"), ("lag", "by", "50ms")):
            if kind in actions and getattr(self, key) is None:
                raise KeyedError(key, f"{kind} needs this key; add {key}: {example}")
            if kind not in actions and getattr(self, key) is not None:
                raise KeyedError(key, f"only {kind} takes this key; remove it")
        return self

    @model_serializer(mode="wrap")
    def _only_its_action(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {key: value for key, value in serialize(self).items() if value is not None}

    def resolve(self, cluster: Cluster) -> Fault:
        kind = next(kind for kind in _KINDS if getattr(self, kind) is not None)
        if kind == "restart":
            return Fault(self.at, kind)
        given = getattr(self, kind)
        value = self.to or self.by or 0.0
        names = [given] if isinstance(given, str) else list(dict.fromkeys(given))
        with at_key(kind):
            of_the_tree = [name for name in names if name.startswith(("tor", "agg", "core"))]
            switches = tuple(map(cluster.dcn.switch, of_the_tree))
            nodes = tuple(cluster.hbd.node(name) for name in names if name not in of_the_tree)
            if kind == "slow" and len(names) == 1 and switches:
                return Fault(self.at, kind, switches=switches, value=value)
            if kind in ("cut", "mend", "slow"):
                if len(names) != 2 or len(nodes) == 1:
                    raise InputError("a link has two ends; write two nodes, [n4, n5], or two switches, [tor0, agg1]")
                if switches:
                    return Fault(self.at, kind, uplink=cluster.dcn.link(*switches), value=value)
                _check_fibre(cluster, *nodes)
                return Fault(self.at, kind, fibre=fibre(*nodes), value=value)
            if switches and kind not in ("fail", "repair"):
                raise InputError(f"{switches[0]} is a Fat-Tree switch; name a node, such as n1")
            return Fault(self.at, kind, nodes, switches, value=value)


def _check_fibre(cluster: Cluster, one: int, other: int) -> None:
    ring = cluster.ring
    if ring.hop_between(one, other) is None:
        reach = sorted(far for hop in ring.paths if (far := ring.neighbour(one, hop)) is not None)
        raise InputError(f"no fibre joins n{one} and n{other}; n{one} reaches {', '.join(map(node_name, reach))}")


def fault_document(fault: Fault) -> dict[str, Any]:
    """The entry of a ``faults`` list that gives this fault."""
    targets = fault.targets
    entry: dict[str, Any] = {"at": format_time(fault.at_s), fault.kind: targets if len(targets) > 1 else targets[0]}
    if fault.kind == "slow":
        entry["to"] = fault.value
    if fault.kind == "lag":
        entry["by"] = format_time(fault.value)
    return entry
