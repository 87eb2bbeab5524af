"""A ring as text: a column for each node, and a row of lines under them for the light and the cuts."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hbdlab.experiments.check.invariants import Snapshot
from hbdlab.topologies.nodes import fibre

_LEGEND = {
    "o": "o lit",
    ".": ". dark",
    "X": "X dead",
    "*": "* illegal bundle",
    "!": "! runs no ranks",
    "?": "? no channel",
    "=": "+===+ lit path",
    "-": "+---> lit at one end",
    "~": "~~x~~ cut fibre",
}
_MOST_NODES = 18


class _Stroke(NamedTuple):
    """A fibre as it is drawn: from ``node`` to the one ``hop`` further on."""

    node: int
    hop: int
    left: str
    filling: str
    middle: str
    right: str

    def text(self, pitch: int) -> str:
        length = self.hop * pitch
        marks = [self.left, *self.filling * (length - 1), self.right]
        marks[length // 2] = self.middle
        return "".join(marks)


def draw(snapshot: Snapshot, focus: Sequence[int] = ()) -> list[str]:
    """A long ring is shown only round the first node of ``focus``."""
    ring = snapshot.cluster.ring
    shown = min(ring.nodes, _MOST_NODES)
    first = focus[0] - shown // 2 if focus and shown < ring.nodes else 0
    if not ring.closed:
        first = max(0, min(first, ring.nodes - shown))
    nodes = [(first + column) % ring.nodes for column in range(shown)]
    pitch = max(5, len(str(ring.nodes)) + 3)
    width = pitch * shown
    rows: list[dict[int, str]] = []
    for stroke in _strokes(snapshot):
        start = (stroke.node - first) % ring.nodes * pitch + 2
        cells = {(start + at) % (ring.nodes * pitch): mark for at, mark in enumerate(stroke.text(pitch))}
        _add_to_first_free_row(rows, cells)
    lines = [
        "".join(f" n{node}".ljust(pitch) for node in nodes),
        "".join(f"  {_mark(snapshot, node)}".ljust(pitch) for node in nodes),
        *("".join(row.get(at, " ") for at in range(width)) for row in rows),
    ]
    return [line.rstrip() for line in lines if line.strip()]


def _add_to_first_free_row(rows: list[dict[int, str]], cells: dict[int, str]) -> None:
    """Two strokes share a cell only where one lit path runs on into the next."""
    for row in rows:
        if all(row[at] == cells[at] == "+" for at in row.keys() & cells.keys()):
            row.update(cells)
            return
    rows.append(cells)


def legend(lines: Sequence[str]) -> str:
    """What the marks in these drawings mean."""
    return "   ".join(meaning for mark, meaning in _LEGEND.items() if any(mark in line for line in lines))


def _mark(snapshot: Snapshot, node: int) -> str:
    if node in snapshot.health.dead:
        return "X"
    mark = "o" if snapshot.state.get(node) else "."
    if any(isinstance(setting, str) for setting in snapshot.bundles.get(node, ())):
        mark += "*"
    if node in snapshot.damage.nodes:
        mark += "!"
    if node in snapshot.health.disconnected:
        mark += "?"
    return mark


def _strokes(snapshot: Snapshot) -> Iterator[_Stroke]:
    ring, towards = snapshot.cluster.ring, snapshot.towards
    for node in range(ring.nodes):
        for hop in sorted(hop for hop in ring.paths if hop > 0):
            other = ring.neighbour(node, hop)
            if other is None:
                continue
            onward = other in towards.get(node, ())
            back = node in towards.get(other, ())
            if onward and back:
                yield _Stroke(node, hop, "+", "=", "=", "+")
            elif onward:
                yield _Stroke(node, hop, "+", "-", "-", ">")
            elif back:
                yield _Stroke(node, hop, "<", "-", "-", "+")
            if fibre(node, other) in snapshot.health.cut:
                yield _Stroke(node, hop, "~", "~", "x", "~")
