"""HTML in which text stays text: everything is escaped unless these functions made it."""

from collections.abc import Iterable, Sequence
from html import escape

MAX_ROWS = 500


class Html(str):
    """Markup that needs no more escaping."""


def join(parts: Iterable[str]) -> Html:
    return Html("".join(part if isinstance(part, Html) else escape(part) for part in parts))


def tag(name: str, *children: str, **attributes: str) -> Html:
    """``class_`` and ``aria_label`` stand for ``class`` and ``aria-label``."""
    pairs = "".join(f' {key.rstrip("_").replace("_", "-")}="{escape(value)}"' for key, value in attributes.items())
    return Html(f"<{name}{pairs}>{join(children)}</{name}>")


def table(label: str, columns: Sequence[str], rows: Sequence[Sequence[str]]) -> Html:
    """A table that scrolls, by keyboard too. The first cell of each row is its heading."""
    head = tag("thead", tag("tr", *(tag("th", column, scope="col") for column in columns)))
    body = [
        tag("tr", tag("th", row[0], scope="row"), *(tag("td", cell) for cell in row[1:])) for row in rows[:MAX_ROWS]
    ]
    grid = tag("table", head, tag("tbody", *body))
    scroller = tag("div", grid, class_="scrolls", tabindex="0", role="region", aria_label=label)
    if len(rows) <= MAX_ROWS:
        return scroller
    return join(
        [scroller, tag("p", f"The first {MAX_ROWS} of {len(rows):,} rows; result.json has all.", class_="hint")]
    )
