"""The architectures that a study compares: the built-in ones, and a researcher's own, checked for legality."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from operator import index
from pathlib import Path
from typing import Any

import numpy as np

from hbdlab.core.errors import InputError, suggest
from hbdlab.core.plugins import load_function, split_reference
from hbdlab.topologies.hbd.rivals import ARCHITECTURES, Architecture, Counts, FaultStates, Reach


@dataclass(frozen=True)
class PlugIn:
    """A function ``(nodes, gpus_per_node, tp, faulty)`` that returns TP groups, each a list of nodes."""

    name: str
    function: Callable[..., Any]

    def groups(self, states: FaultStates, tp: int) -> Counts:
        faulty = [frozenset(np.flatnonzero(state).tolist()) for state in states.faulty]
        counts = {nodes: self._count(states.nodes, states.gpus_per_node, tp, nodes) for nodes in dict.fromkeys(faulty)}
        return np.array([counts[nodes] for nodes in faulty], np.int64)

    def reach(self, nodes: int, gpus_per_node: int, tp: int) -> Reach:
        return Reach(None, None, None)

    def _count(self, nodes: int, gpus_per_node: int, tp: int, faulty: frozenset[int]) -> int:
        answer = self.function(nodes, gpus_per_node, tp, faulty)
        try:
            groups = [list(map(index, group)) for group in answer]
        except TypeError:
            raise InputError(
                f"{self.name} returned {repr(answer)[:60]}; return a list of groups, each a list of node numbers"
            ) from None
        if problem := _illegal(groups, nodes, tp // gpus_per_node, faulty):
            case = f"{nodes} nodes, TP-{tp}, faulty nodes {sorted(faulty)[:12]}{'...' * (len(faulty) > 12)}"
            raise InputError(f"{self.name} returned illegal groups ({case}): {problem}")
        return len(groups)


def _illegal(groups: Sequence[Sequence[int]], nodes: int, size: int, faulty: frozenset[int]) -> str | None:
    for group in groups:
        if len(group) != size:
            return f"a group has {len(group)} nodes; give each exactly {size}"
    used = set[int]().union(*groups)
    if used and (min(used) < 0 or max(used) >= nodes):
        return f"there is no node {min(used) if min(used) < 0 else max(used)}; use 0 to {nodes - 1}"
    if len(used) < size * len(groups):
        [(node, _)] = Counter(node for group in groups for node in group).most_common(1)
        return f"node {node} is used twice; put each node in one group at most"
    if used & faulty:
        return f"node {min(used & faulty)} is faulty; leave it out"
    return None


def choose(names: Sequence[str], default: Iterable[str] = ARCHITECTURES) -> list[Architecture]:
    """Built-in names narrow the ``default`` list, and each ``my.py:function`` is added to it."""
    references = [name for name in dict.fromkeys(names) if ":" in name or name.lower().endswith(".py")]
    built_in = dict.fromkeys(name.lower() for name in names if name not in references)
    for name in built_in:
        if name not in ARCHITECTURES:
            raise InputError(f"there is no architecture {name!r}; {suggest(name, [*ARCHITECTURES, 'my.py:function'])}")
    chosen = [ARCHITECTURES[name] for name in built_in or default]
    for reference in references:
        name = split_reference(reference, Path.cwd())[1]
        if name in {*ARCHITECTURES, *(architecture.name for architecture in chosen)}:
            raise InputError(f"{reference}: another architecture is called {name}; rename the function")
        chosen.append(PlugIn(name, load_function(reference, Path.cwd())))
    return chosen


def check_sizes(nodes: int, gpus_per_node: int, tps: Iterable[int]) -> None:
    for tp in tps:
        if tp % gpus_per_node:
            below = max(tp // gpus_per_node, 1) * gpus_per_node
            raise InputError(
                f"--tp: {tp} is not a multiple of --gpus-per-node ({gpus_per_node}); "
                f"use {below} or {below + gpus_per_node}"
            )
        if tp > nodes * gpus_per_node:
            raise InputError(
                f"--tp: {tp} is more than the cluster's {nodes * gpus_per_node} GPUs; lower it, or raise --nodes"
            )
