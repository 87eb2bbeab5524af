"""HTML in which text stays text: everything is escaped unless these functions made it."""

from collections.abc import Iterable, Sequence
from html import escape

MAX_ROWS = 500
_WITHOUT_AN_END = ("br", "hr", "img", "meta")


class Html(str):
    """Markup that needs no more escaping."""


def join(parts: Iterable[str]) -> Html:
    return Html("".join(part if isinstance(part, Html) else escape(part) for part in parts))


def tag(name: str, /, *children: str, **attributes: str) -> Html:
    """``class_`` and ``aria_label`` stand for ``class`` and ``aria-label``."""
    pairs = "".join(f' {key.rstrip("_").replace("_", "-")}="{escape(value)}"' for key, value in attributes.items())
    if name in _WITHOUT_AN_END:
        return Html(f"<{name}{pairs}>")
    return Html(f"<{name}{pairs}>{join(children)}</{name}>")


def lines(texts: Iterable[str]) -> Html:
    return Html(tag("br").join(join([text]) for text in texts))


def bullets(texts: Iterable[str]) -> Html:
    return tag("ul", *(tag("li", text) for text in texts))


def table(label: str, columns: Sequence[str], rows: Sequence[Sequence[str]], most: int | None = MAX_ROWS) -> Html:
    """A table that scrolls, by keyboard too. The first cell of each row is its heading."""
    head = tag("thead", tag("tr", *(tag("th", column, scope="col") for column in columns)))
    shown = rows[:most]
    body = tag("tbody", *map(_row, shown))
    scroller = tag("div", tag("table", head, body), class_="scrolls", tabindex="0", role="region", aria_label=label)
    if len(shown) == len(rows):
        return scroller
    hint = tag("p", f"The first {len(shown)} of {len(rows):,} rows; result.json has all.", class_="hint")
    return join([scroller, hint])


def _row(cells: Sequence[str]) -> Html:
    heading, *others = cells
    return tag("tr", tag("th", heading, scope="row"), *(tag("td", cell) for cell in others))


def whole_page(title: str, style: str, *body: str) -> Html:
    """``style`` is CSS of our own, and is not escaped."""
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width"),
        tag("title", title),
        tag("style", Html(style)),
    )
    return Html(f"<!doctype html>{tag('html', head, tag('body', *body), lang='en')}\n")
