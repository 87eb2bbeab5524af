"""Tables as lines of text that fit a terminal, without ever breaking a word or a number."""

import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest

_NUMBER = re.compile(r"[-+$±<]?\d|[-/]*$|never$")
_NARROWEST_TEXT = 20


@dataclass
class _TextColumn:
    """A line break in the heading stays. Numbers go to the right and stay whole; text goes to the left and may wrap."""

    heading: str
    cells: list[str]

    def __post_init__(self) -> None:
        self.numeric = all(_NUMBER.match(cell) for cell in self.cells)
        self.content = max(map(len, self.cells), default=0)
        self.width = max(self.content, *map(len, self.heading.split("\n")))

    def least(self, *, wrap_text: bool) -> int:
        """The width that it needs if its heading wraps, and perhaps its text too."""
        wraps = wrap_text and not self.numeric
        words = " ".join([self.heading, *self.cells] if wraps else [self.heading]).split()
        longest_word = max(map(len, words), default=0)
        content = min(self.content, _NARROWEST_TEXT) if wraps else self.content
        return max(content, longest_word)

    def lines(self, text: str) -> list[str]:
        lines = []
        for line in text.split("\n"):
            fits = len(line) <= self.width
            lines += [line] if fits else textwrap.wrap(line, self.width, break_long_words=False, break_on_hyphens=False)
        return lines

    def pad(self, line: str) -> str:
        return line.rjust(self.width) if self.numeric else line.ljust(self.width)


def table_lines(headings: Sequence[str], rows: Iterable[Sequence[object]], width: int, keys: int = 1) -> Iterator[str]:
    """Headings wrap first, and then text. Columns that still do not fit follow below, beside the first ``keys``."""
    cells = [["-" if cell is None else str(cell) for cell in row] for row in rows]
    columns = [_TextColumn(heading, [row[index] for row in cells]) for index, heading in enumerate(headings)]
    parts = [columns[:keys]]
    for column in columns[keys:]:
        needed = sum(each.least(wrap_text=True) for each in [*parts[-1], column]) + len(parts[-1])
        if needed > width and len(parts[-1]) > keys:
            parts.append([_TextColumn(key.heading, key.cells) for key in columns[:keys]])
        parts[-1].append(column)
    for index, part in enumerate(parts):
        if index:
            yield ""
        yield from _drawn(part, " " * _fit(part, width))


def _fit(columns: Sequence[_TextColumn], width: int) -> int:
    """Narrow the columns as little as will do, and return the gap between them."""
    for wrap_text, gap in (False, 2), (True, 2), (True, 1):  # from the best look to the narrowest
        room = width - gap * (len(columns) - 1)
        least = [column.least(wrap_text=wrap_text) for column in columns]
        if sum(least) <= room:
            break
    excess = sum(column.width for column in columns) - max(room, sum(least))
    for _ in range(excess):
        slack = [column.width - needed for column, needed in zip(columns, least, strict=True)]
        columns[slack.index(max(slack))].width -= 1
    return gap


def _drawn(columns: Sequence[_TextColumn], gap: str) -> Iterator[str]:
    def joined(lines: Sequence[str]) -> str:
        return gap.join(column.pad(line) for column, line in zip(columns, lines, strict=True)).rstrip()

    # Headings stand on the rule, so the short ones are padded above.
    upwards = zip_longest(*(column.lines(column.heading)[::-1] for column in columns), fillvalue="")
    yield from map(joined, reversed(list(upwards)))
    yield gap.join("-" * column.width for column in columns)
    for row in zip(*(column.cells for column in columns), strict=True):
        yield from map(joined, zip_longest(*map(_TextColumn.lines, columns, row), fillvalue=""))
