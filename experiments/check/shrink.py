"""Cut a failing sequence down until no event can be left out, or made simpler, and it still fails the same way."""

from collections.abc import Callable, Iterator, Sequence
from itertools import combinations

from hbdlab.experiments.check.script import ActiveFaults, CheckStep, burst, tidied

Attempt = Callable[[list[CheckStep]], list[CheckStep] | None]
"""Plays steps from a fresh start. If they fail in the way sought, it gives them up to the one that failed."""

_FEW = 5
"""Of up to this many events, every subset is tried."""


def shrink(
    steps: Sequence[CheckStep], attempt: Attempt, out_of_time: Callable[[], bool]
) -> tuple[list[CheckStep], bool]:
    """The shortest failing steps found, and whether there was time to try all that might be shorter."""
    best = tidied(steps)
    tried = {tuple(best)}
    while True:
        for candidate in map(tidied, _candidates(best)):
            if tuple(candidate) in tried or _weight(candidate) >= _weight(best):
                continue
            if out_of_time():
                return best, False
            tried.add(tuple(candidate))
            if (failing := attempt(candidate)) is not None:
                best = failing
                break
        else:
            return best, True


def _weight(steps: Sequence[CheckStep]) -> tuple[int, int, int]:
    """Events, then those that share a step with another, then those that are timed."""
    timed = sum(bool(event.gap_s or event.mid_rewire) for step in steps for event in step)
    return len(_places(steps)), sum(len(step) - 1 for step in steps if step), timed


def _places(steps: Sequence[CheckStep]) -> list[tuple[int, int]]:
    """Where each event is. A step of watching counts as one."""
    return [(index, rank) for index, step in enumerate(steps) for rank in range(len(step) or 1)]


def _only(steps: Sequence[CheckStep], places: Sequence[tuple[int, int]]) -> list[CheckStep]:
    kept: dict[int, CheckStep] = {}
    for index, rank in places:
        kept[index] = kept.get(index, ()) + steps[index][rank : rank + 1]
    return list(kept.values())


def _candidates(steps: list[CheckStep]) -> Iterator[list[CheckStep]]:
    """The likeliest and shortest first, because each costs a start of the controller."""
    tail = 1
    while tail < len(steps):  # most bugs need only what is broken now, and the last few steps
        yield [*map(burst, ActiveFaults().after_steps(steps[:-tail]).faults), *steps[-tail:]]
        tail *= 2
    places = _places(steps)
    if len(places) <= _FEW:
        for count in range(1, len(places)):
            yield from (_only(steps, kept) for kept in combinations(places, count))
    chunk = len(places) // 2
    while chunk:
        for start in range(0, len(places), chunk):
            yield _only(steps, places[:start] + places[start + chunk :])
        chunk //= 2
    for index, step in enumerate(steps):
        before, after = steps[:index], steps[index + 1 :]
        for rank in range(1, len(step)):
            yield [*before, step[:rank], step[rank:], *after]
        yield [*before, burst(*(event.fault for event in step)), *after]
