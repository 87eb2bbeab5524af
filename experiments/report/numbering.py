"""The numbers, and so the colours, by which the report knows a run's groups."""

from collections.abc import Iterable
from heapq import heappop, heappush


class GroupNumbers:
    """The log names a group only by its nodes. A new one takes the number of the lost one most like it."""

    def __init__(self) -> None:
        self._running: dict[frozenset[int], int] = {}
        self._last_in: dict[int, int] = {}
        """By node, the number of the last group that it was in."""
        self._waiting: set[int] = set()
        """The numbers of lost groups."""
        self._lowest_waiting: list[int] = []
        """The same as a heap, which may still hold numbers that were taken since."""

    def apply(self, broken: Iterable[list[int]], formed: Iterable[list[int]]) -> dict[int, list[int] | None]:
        changes: dict[int, list[int] | None] = {}
        for nodes in broken:
            if (number := self._running.pop(frozenset(nodes), None)) is not None:
                self._waiting.add(number)
                heappush(self._lowest_waiting, number)
                changes[number] = None
        # Those with the strongest claim choose first.
        for nodes in sorted(formed, key=lambda nodes: (-max(self._claims(nodes).values(), default=0), min(nodes))):
            number = self._take(nodes)
            self._running[frozenset(nodes)] = number
            self._last_in |= dict.fromkeys(nodes, number)
            changes[number] = nodes
        return changes

    def _claims(self, nodes: list[int]) -> dict[int, int]:
        """How many of the nodes were in each lost group. A ``Counter`` takes longer to make than this does to run."""
        claims: dict[int, int] = {}
        for node in nodes:
            if (number := self._last_in.get(node, -1)) in self._waiting:
                claims[number] = claims.get(number, 0) + 1
        return claims

    def _take(self, nodes: list[int]) -> int:
        if not self._waiting:
            return len(self._running)
        claims = self._claims(nodes)
        number = max(claims, key=claims.__getitem__, default=-1)
        while number not in self._waiting:
            number = heappop(self._lowest_waiting)
        self._waiting.remove(number)
        return number
