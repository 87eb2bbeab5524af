"""Fetching state: a node that joins a group first gets its shards from a DP partner, over the DCN."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain

from hbdlab.controllers.placement.dp_layout import matched_shards
from hbdlab.controllers.placement.dp_sets import DpSet, DpSets
from hbdlab.emulator.job.engine import Engine, Running
from hbdlab.emulator.job.groups import JobGroups
from hbdlab.topologies.nodes import Group


class StateFetch:
    """Who holds the job's state, and the transfers to those who lack it. A node serves one other at a time."""

    def __init__(self, groups: JobGroups, engine: Engine, size_bytes: int) -> None:
        self._groups, self._engine, self._size_bytes = groups, engine, size_bytes
        self._held_for: dict[int, Group] = {}
        """For each node with state that is up to date, the group whose shards those are."""
        self._lacking: dict[int, Group] = {}
        self._sources: dict[int, int] = {}
        """Of the transfers under way, by target."""
        self._transfers: Running | None = None
        self._changed = True
        self._out_of_date = set(groups if size_bytes else ())
        """The groups whose nodes ``_held_for`` may have wrong once a step has ended."""
        self._dp_set_of: dict[Group, DpSet] = {}
        self._unknown_to_the_sets = set(self._out_of_date)
        self.wrong = 0
        """Elements that arrived wrong, since the last step ended."""
        self.step_ended()

    @property
    def groups_fetching(self) -> int:
        return len(set(self._lacking.values()))

    def step_ended(self) -> None:
        """What any other node holds is now out of date."""
        if self._changed:
            for node in chain(*self._out_of_date):
                self._held_for.pop(node, None)
            self._held_for |= {node: group for group in self._out_of_date if group in self._groups for node in group}
            self._out_of_date.clear()
        self._changed, self.wrong = False, 0

    def lose(self, nodes: Iterable[int]) -> None:
        self._out_of_date.update(self._held_for.pop(node) for node in nodes if node in self._held_for)

    def groups_changed(self, broken: Collection[Group], formed: Collection[Group]) -> None:
        if not self._size_bytes:
            return
        self._changed = True
        self._out_of_date.update(broken, formed)
        self._unknown_to_the_sets ^= set(broken) ^ set(formed)
        gone = {node for group in broken for node in group}
        if not gone.isdisjoint([*self._sources, *self._sources.values()]):
            self.abort()
        self._lacking = {node: group for node, group in self._lacking.items() if node not in gone}
        for group in formed:
            self._take_over(group)

    def _take_over(self, group: Group) -> None:
        """A new group succeeds the old one that it has most nodes of. Its other nodes have joined it."""
        olds = Counter(self._held_for[node] for node in group if node in self._held_for)
        succeeds = max(olds, key=olds.__getitem__, default=None)
        for node in group:
            if succeeds and self._held_for.get(node) == succeeds:
                self._held_for[node] = group
            else:
                self._held_for.pop(node, None)
                self._lacking[node] = group

    def abort(self) -> None:
        if self._transfers:
            self._transfers.abort(self._groups)
        self._transfers, self._sources = None, {}

    def advance(self) -> bool:
        """Start what can start, and say whether every node of every group has its state."""
        if self._transfers and self._transfers.done:
            self.wrong += sum(timing.wrong for timing in self._transfers.timings())
            self._held_for |= {node: self._lacking.pop(node) for node in self._sources}
            self._transfers, self._sources = None, {}
        if self._lacking and not self._transfers:
            self._sources = self._choose_sources()
            if self._sources:
                pairs = [(source, target) for target, source in self._sources.items()]
                self._transfers = self._engine.send(pairs, self._size_bytes)
            else:  # the job is one node, and has nobody to ask
                self._held_for |= self._lacking
                self._lacking = {}
        return not self._lacking

    def _choose_sources(self) -> dict[int, int]:
        """Where no DP partner has the shards, they would come from storage. Any other node stands in for that."""
        ring_of = {node: ring for ring in self._dp_rings() for node in ring}
        others: list[int] = []
        sources: dict[int, int] = {}
        busy: set[int] = set()
        for target in sorted(self._lacking):
            partners = [node for node in ring_of.get(target, ()) if node not in self._lacking]
            if not partners and not others:
                others = sorted(chain(*sorted(self._groups)), key=self._lacking.__contains__)
            source = next((node for node in partners or others if node not in busy and node != target), None)
            if source is not None and target not in busy:
                sources[target] = source
                busy |= {source, target}
        return sources

    def _dp_rings(self) -> Iterator[tuple[int, ...]]:
        """At least those of the nodes that lack their state."""
        seating = self._groups.seating
        for shards in seating.shards if seating else self._sets_in_shard_order(set(self._lacking.values())):
            yield from zip(*shards, strict=True)

    @cached_property
    def _dp_sets(self) -> DpSets:
        return DpSets(self._groups.cluster.dcn.racks, self._groups.job.demand.dp)

    def _sets_in_shard_order(self, groups: Iterable[Group]) -> list[Sequence[Group]]:
        gone, new = self._dp_sets.toggle(self._unknown_to_the_sets)
        self._unknown_to_the_sets = set()
        for group in chain(*gone):
            del self._dp_set_of[group]
        self._dp_set_of |= {group: members for members in new for group in members}
        racks = self._groups.cluster.dcn.racks
        return [matched_shards(members, racks) for members in {self._dp_set_of[group] for group in groups}]
