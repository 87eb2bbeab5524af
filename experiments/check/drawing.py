"""A ring as text: a column for each node, and a row of lines under them for the light and the cuts."""

from collections.abc import Iterator, Sequence

from hbdlab.experiments.check.invariants import Snapshot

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
    for node, hop, ends, filling in _lines(snapshot):
        length = hop * pitch
        text = ends[0] + filling[0] * (length - 1) + ends[1]
        text = text[: length // 2] + filling[-1] + text[length // 2 + 1 :]
        start = (node - first) % ring.nodes * pitch + 2
        cells = {(start + at) % (ring.nodes * pitch): mark for at, mark in enumerate(text)}
        # Two lines share a row, and a cell, only where one lit path runs on into the next.
        free = (row for row in rows if all(row[at] == cells[at] == "+" for at in row.keys() & cells.keys()))
        if (row := next(free, None)) is None:
            rows.append(row := {})
        row.update(cells)
    lines = [
        "".join(f" n{node}".ljust(pitch) for node in nodes),
        "".join(f"  {_mark(snapshot, node)}".ljust(pitch) for node in nodes),
        *("".join(row.get(at, " ") for at in range(width)) for row in rows),
    ]
    return [line.rstrip() for line in lines if line.strip()]


def legend(lines: Sequence[str]) -> str:
    """What the marks in these drawings mean."""
    return "   ".join(meaning for mark, meaning in _LEGEND.items() if any(mark in line for line in lines))


def _mark(snapshot: Snapshot, node: int) -> str:
    if node in snapshot.health.dead:
        return "X"
    light = "o" if snapshot.state.get(node) else "."
    light += "*" * any(isinstance(setting, str) for setting in snapshot.bundles.get(node, ()))
    return light + "!" * (node in snapshot.damage.nodes) + "?" * (node in snapshot.health.disconnected)


def _lines(snapshot: Snapshot) -> Iterator[tuple[int, int, str, str]]:
    """Each line's first node, its hop, its two ends, and what fills it and then marks its middle."""
    ring, towards = snapshot.cluster.ring, snapshot.towards
    for node in range(ring.nodes):
        for hop in sorted(hop for hop in ring.paths if hop > 0):
            if (other := ring.neighbour(node, hop)) is None:
                continue
            onward, back = other in towards.get(node, ()), node in towards.get(other, ())
            if onward or back:
                yield node, hop, "<+"[onward] + ">+"[back], "=" if onward and back else "-"
            if (min(node, other), max(node, other)) in snapshot.health.cut:
                yield node, hop, "~~", "~x"
