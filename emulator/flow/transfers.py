"""The transfers that are under way, and which of them share links."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from hbdlab.core.arrays import Floats
from hbdlab.emulator.flow.sharing import Paths

_WIDE = 256
_FEW = 32
"""Listing the links of a transfer with over ``_WIDE`` crossings costs more than solving it together with so few."""


@dataclass(eq=False)
class FluidTransfer:
    """Flows that start together. It is done when the last of them has ended."""

    paths: Paths
    sizes: Floats
    left: Floats
    """Up to date once the transfer is done or cancelled."""
    ended_at: Floats
    """When each flow ended; infinite for those that have not. Kept only if it is ``timed``."""
    timed: bool
    done: bool


class TransferIndex:
    """It gives transfers in the order in which they were added, so that sums are rounded alike in every run."""

    def __init__(self) -> None:
        self._numbers: dict[FluidTransfer, int] = {}
        self._added = 0
        self._unlisted: set[FluidTransfer] = set()
        """Their links are listed only when somebody asks."""
        self._links: dict[FluidTransfer, set[int]] = {}
        self._users: dict[int, set[FluidTransfer]] = {}

    def __len__(self) -> int:
        return len(self._numbers)

    def __iter__(self) -> Iterator[FluidTransfer]:
        return iter(self._numbers)

    def __contains__(self, transfer: object) -> bool:
        return transfer in self._numbers

    def add(self, transfer: FluidTransfer) -> None:
        self._numbers[transfer] = self._added
        self._added += 1
        self._unlisted.add(transfer)

    def remove(self, transfer: FluidTransfer) -> None:
        del self._numbers[transfer]
        self._unlisted.discard(transfer)
        self._forget_links(transfer)

    def rerouted(self, transfer: FluidTransfer) -> None:
        self._forget_links(transfer)
        self._unlisted.add(transfer)

    def meeting(self, transfer: FluidTransfer) -> list[FluidTransfer]:
        """It, and at least all that share a link with it, directly or through others."""
        if len(self) == 1 or (len(self) <= _FEW and any(each.paths.link.size > _WIDE for each in self._unlisted)):
            return list(self)
        if self._unlisted:
            self._list_links(self._unlisted)
            self._unlisted = set()
        found, links_seen = {transfer}, set[int]()
        links = self._links[transfer]
        while links:
            links_seen |= links
            new = set[FluidTransfer]().union(*map(self._users.__getitem__, links)) - found
            found |= new
            links = set[int]().union(*map(self._links.__getitem__, new)) - links_seen
        return sorted(found, key=self._numbers.__getitem__)

    def _list_links(self, transfers: Iterable[FluidTransfer]) -> None:
        for transfer in transfers:
            self._links[transfer] = set(transfer.paths.link.tolist())
            for link in self._links[transfer]:
                self._users.setdefault(link, set()).add(transfer)

    def _forget_links(self, transfer: FluidTransfer) -> None:
        for link in self._links.pop(transfer, ()):
            self._users[link].remove(transfer)
            if not self._users[link]:
                del self._users[link]
