"""A placement with its DP layout and its scores: what ``hbdlab place`` shows and the cross-ToR study samples."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, pairwise
from pathlib import PurePath
from typing import Any

from hbdlab.controllers.arcs.capacity import capacity
from hbdlab.controllers.placement import PLACEMENTS, place
from hbdlab.controllers.placement.dp_layout import DpLayout, cross_tor_share, dp_layout
from hbdlab.topologies.cluster import Cluster, Demand
from hbdlab.topologies.damage import Damage
from hbdlab.topologies.nodes import Group, node_name


@dataclass(frozen=True)
class Placement:
    cluster: Cluster
    demand: Demand
    damage: Damage
    groups: tuple[Group, ...]

    @property
    def name(self) -> str:
        """The algorithm's name; a plug-in's is shown without its folder."""
        return PurePath(self.demand.placement).name

    @property
    def size(self) -> int:
        """The nodes in a group."""
        return self.demand.tp // self.cluster.ring.gpus_per_node

    @cached_property
    def layout(self) -> DpLayout:
        return dp_layout(self.cluster, self.groups, self.demand.dp)

    @cached_property
    def cross_tor_dp_share(self) -> float:
        return cross_tor_share(self.cluster.tree, self.layout)

    @property
    def idle_ratio(self) -> float:
        """The healthy GPUs in no group, over all GPUs."""
        return self._left_by(len(self.groups))

    @cached_property
    def waste_ratio(self) -> float:
        """The healthy GPUs that no group can use, over all GPUs. Room that the job did not ask for is not waste."""
        if len(self.groups) < self.demand.groups:
            return self.idle_ratio
        return self._left_by(max(len(self.groups), capacity(self.cluster.ring, self.size, self.damage)))

    def _left_by(self, groups: int) -> float:
        nodes = self.cluster.ring.nodes
        return (nodes - len(self.damage.nodes) - groups * self.size) / nodes

    def rank_order(self) -> list[int]:
        """The job's nodes as a launcher numbers them: by DP set, then by group round its ring, then by shard."""
        return [node for members in self.layout.sets for member in members for node in self.layout.shards[member]]

    def crossing_nodes(self) -> set[int]:
        """The nodes whose DP hop leaves their ToR."""
        tor_of = self.cluster.tree.tor_of
        hops = (hop for ring in self.layout.rings() for hop in pairwise((*ring, ring[0])))
        return {sender for sender, receiver in hops if tor_of(sender) != tor_of(receiver)}

    def headline(self) -> str:
        traffic = (
            f"{self.cross_tor_dp_share:.1%} of DP traffic crosses ToRs" if self.layout.rings() else "no DP traffic"
        )
        groups = f"{len(self.groups):,} of {self.demand.groups:,} groups of TP-{self.demand.tp}"
        return f"{self.name}: {groups}, {self.waste_ratio:.1%} waste, {traffic}"

    def scores(self) -> dict[str, Any]:
        return {
            "placement": self.name,
            "groups_placed": len(self.groups),
            "groups_wanted": self.demand.groups,
            "waste_ratio": self.waste_ratio,
            "idle_ratio": self.idle_ratio,
            "cross_tor_dp_share": self.cross_tor_dp_share,
        }

    def document(self) -> dict[str, Any]:
        return {
            "format": 1,
            **self.scores(),
            "faulty": [node_name(node) for node in sorted(self.damage.nodes)],
            "cut": [list(map(node_name, ends)) for ends in sorted(self.damage.fibres)],
            "groups": [list(map(node_name, group)) for group in self.groups],
            "dp_sets": [list(members) for members in self.layout.sets],
            "shards": [list(map(node_name, holders)) for holders in self.layout.shards],
        }


def plan(cluster: Cluster, demand: Demand, damage: Damage) -> Placement:
    """What the controller lights when it starts on a dark cluster with this damage."""
    ring, cuts = cluster.ring, Counter(chain(*damage.fibres))
    # The controller cannot tell a node whose every fibre is cut from a dead one.
    dark = {node for node in cuts if cuts[node] == sum(ring.neighbour(node, hop) is not None for hop in ring.paths)}
    groups = place(cluster, demand, replace(damage, nodes=damage.nodes | dark))
    return Placement(cluster, demand, damage, tuple(sorted(groups)))


def beside_built_ins(chosen: Placement) -> list[Placement]:
    """Every built-in placement of the same job, and last ``chosen`` if it is a plug-in."""
    own = chosen.demand.placement
    return [
        chosen if name == own else plan(chosen.cluster, replace(chosen.demand, placement=name), chosen.damage)
        for name in dict.fromkeys([*PLACEMENTS, own])
    ]
