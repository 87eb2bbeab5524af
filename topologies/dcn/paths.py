"""The path that the routes and ECMP give each of many flows.

Walking the routing tables costs a search for every destination, which is too slow for a data centre. On a Fat-Tree
nearly every flow goes straight up and down, and arithmetic gives the same path.
"""

from collections.abc import Iterable
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hbdlab.core.arrays import Flags, Ints
from hbdlab.topologies.dcn.base import Dcn, Uplink, tor_name
from hbdlab.topologies.dcn.ecmp import Hashers, Headers
from hbdlab.topologies.dcn.fattree import FatTree
from hbdlab.topologies.dcn.routes import Routes, hash_seed

NO_WAY = -1
_STRAIGHT_WAYS = 4


class Crossings(NamedTuple):
    """Flow ``flow[i]`` crosses ``way[i]``."""

    flow: Ints
    way: Ints


class PathFinder:
    """A way is a cable in one direction. Of n cables, cable i is way i upwards and way n + i downwards.

    Way 2n leads nowhere: it is the whole path of a flow that has none.
    """

    def __init__(self, dcn: Dcn, seed: int) -> None:
        self._dcn, self._seed = dcn, seed
        self.cables = list(dcn.links())
        self._routes = Routes(dcn)
        self._routable: Flags = np.ones(len(self.cables), bool)

    def converge(self, routes: Routes) -> None:
        self._routes = routes
        self._routable = np.ones(len(self.cables), bool)
        self._routable[self.cables_of([*routes.dead, *routes.cut])] = False

    def cables_of(self, parts: Iterable[str | Uplink]) -> list[int]:
        """The numbers of these cables, and of those that end at these switches."""
        return [cable for part in parts for cable in self._cables_of[part]]

    def between(self, sources: Ints, targets: Ints, headers: Headers) -> list[Crossings]:
        """The ways that flows take from one ToR to another: first those of any that are walked, then tier by tier."""
        flows = np.flatnonzero(sources != targets)
        if not isinstance(self._dcn, FatTree):
            return [self.walk(flows, sources, targets, headers)]
        if self._routable.all():
            return self._straight(self._dcn, flows, sources, targets, headers, None)
        planes = self._open_planes(self._dcn, sources[flows], targets[flows])
        straight = planes.any(axis=1)
        return [
            self.walk(flows[~straight], sources, targets, headers),
            *self._straight(self._dcn, flows[straight], sources, targets, headers, planes[straight]),
        ]

    def table(self, sources: Ints, targets: Ints, headers: Headers) -> Ints:
        """The same as a row of ways for each flow. ``NO_WAY`` fills the rest, and begins only a row that has none."""
        parts = self.between(sources, targets, headers)
        walked = parts.pop(0) if len(parts) != _STRAIGHT_WAYS else Crossings(sources[:0], sources[:0])
        places = np.arange(walked.flow.size) - walked.flow.searchsorted(walked.flow)
        table = np.full((sources.size, max(_STRAIGHT_WAYS, places.max(initial=0) + 1)), NO_WAY)
        table[walked.flow, places] = walked.way
        for place, (flows, ways) in enumerate(parts):
            table[flows, place] = ways
        return table

    def walk(self, flows: Ints, sources: Ints, targets: Ints, headers: Headers) -> Crossings:
        """Follow the routing tables, switch by switch."""
        visited = {flow: [tor_name(sources[flow])] for flow in flows.tolist()}
        for target in np.unique(targets[flows]).tolist():
            next_hops = self._routes.next_hops_to(target)
            moving = flows[targets[flows] == target].tolist()
            while moving := [flow for flow in moving if visited[flow][-1] in next_hops]:
                here = [visited[flow][-1] for flow in moving]
                choices = np.array([len(next_hops[switch]) for switch in here])
                allowed = np.arange(choices.max()) < choices[:, None]
                switches = np.array([self._switch_numbers[switch] for switch in here])
                picks = self._hashers.choose(switches, headers[np.array(moving)], allowed)
                for flow, switch, pick in zip(moving, here, picks.tolist(), strict=True):
                    visited[flow].append(next_hops[switch][pick])
        nowhere = [2 * len(self.cables)]
        ways = [[self._ways[hop] for hop in pairwise(path)] or nowhere for path in visited.values()]
        lengths = np.array([len(path) for path in ways], np.int64)
        return Crossings(np.repeat(flows, lengths), np.array([way for path in ways for way in path], np.int64))

    def _straight(
        self, tree: FatTree, flows: Ints, sources: Ints, targets: Ints, headers: Headers, planes: Flags | None
    ) -> list[Crossings]:
        """Up through one of the open ``planes``, or with None any, and down again.

        Each switch but a core has ``uplinks`` cables up, and cables are numbered in the order of their lower ends.
        """
        sources, targets, headers = sources[flows], targets[flows], headers[flows]
        width, down = tree.uplinks, len(self.cables)
        plane = self._hashers.choose(sources, headers, width if planes is None else planes)
        rising, falling = _first_agg(tree, sources) + plane, _first_agg(tree, targets) + plane
        far = np.flatnonzero(rising != falling)
        rising, falling = rising[far], falling[far]
        works = self._routable.reshape(-1, width)
        core = self._hashers.choose(rising, headers[far], width if planes is None else works[rising] & works[falling])
        return [
            Crossings(flows, sources * width + plane),
            Crossings(flows[far], rising * width + core),
            Crossings(flows[far], down + falling * width + core),
            Crossings(flows, down + targets * width + plane),
        ]

    def _open_planes(self, tree: FatTree, sources: Ints, targets: Ints) -> Flags:
        """For each flow, the planes through which a path leads straight up and down."""
        works = self._routable.reshape(-1, tree.uplinks)
        planes: Flags = works[sources] & works[targets]
        rising, falling = _first_agg(tree, sources), _first_agg(tree, targets)
        far = np.flatnonzero(rising != falling)
        cores = np.packbits(works, axis=1)
        for plane in range(tree.uplinks):
            planes[far, plane] &= (cores[rising[far] + plane] & cores[falling[far] + plane]).any(axis=1)
        return planes

    @cached_property
    def _hashers(self) -> Hashers:
        return Hashers(np.array([hash_seed(self._seed, switch) for switch in self._dcn.switches]))

    @cached_property
    def _switch_numbers(self) -> dict[str, int]:
        return {switch: number for number, switch in enumerate(self._dcn.switches)}

    @cached_property
    def _ways(self) -> dict[tuple[str, str], int]:
        downwards = [(upper, lower) for lower, upper in self.cables]
        return {hop: way for way, hop in enumerate([*self.cables, *downwards])}

    @cached_property
    def _cables_of(self) -> dict[str | Uplink, list[int]]:
        numbers: dict[str | Uplink, list[int]] = {switch: [] for switch in self._dcn.switches}
        for number, cable in enumerate(self.cables):
            numbers[cable] = [number]
            for switch in cable:
                numbers[switch].append(number)
        return numbers


def _first_agg(tree: FatTree, tors: Ints) -> Ints:
    """The index, among all switches, of the first aggregation switch above each ToR."""
    return tree.tors + tree.pod_of(tors) * tree.uplinks
