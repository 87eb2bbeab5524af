"""Where the job's time went, which leads the page."""

from hbdlab.core.markup import Html, join, table, tag
from hbdlab.experiments.report.figures import quantity, sortable
from hbdlab.experiments.report.widgets import hint
from hbdlab.experiments.result.model import LOSSES, GoodputFigures, GoodputRow

NOT_ACCOUNTED = "This result has no goodput. Run its scenario again to see where the time went."


def losses_of(figures: GoodputFigures | GoodputRow) -> dict[str, float]:
    """By the keys of ``LOSSES``. A result of 0.1.0 gives them only in its first row."""
    if isinstance(figures, GoodputFigures) and figures.no_group is None and figures.rows:
        return losses_of(figures.rows[0])
    return {cause: share for cause in LOSSES if (share := getattr(figures, cause)) is not None}


def time_bar(share: float, losses: dict[str, float]) -> Html:
    """In SVG, whose widths are attributes: the page's policy allows no inline style."""
    pieces = []
    left = 0.0
    for cause, width in ({"kept": share} | losses).items():
        title = tag("title", f"{LOSSES.get(cause, 'work that was kept')}: {quantity(width, 'share')}")
        pieces.append(tag("rect", title, x=f"{left:.3%}", width=f"{max(0, width):.3%}", height="100%", class_=cause))
        left += width
    return tag("svg", *pieces, class_="time-bar", aria_hidden="true")


def swatch(cause: str) -> Html:
    return tag("i", class_=f"swatch {cause}")


def goodput_split(goodput: GoodputFigures | None) -> Html:
    if not goodput:
        return hint(NOT_ACCOUNTED)
    losses = losses_of(goodput)
    rows = [
        tag(
            "tr",
            tag("th", swatch(cause), LOSSES[cause], scope="row"),
            tag("td", quantity(share, "share")),
            tag("td", quantity(share * goodput.span_s, "s")),
            class_="" if share else "nothing",
        )
        for cause, share in losses.items()
    ]
    share = tag("strong", quantity(goodput.share, "share"))
    lead = tag("p", share, f" of {quantity(goodput.span_s, 's')}", class_="lead")
    return join([lead, time_bar(goodput.share, losses), tag("table", *rows, class_="losses", aria_label="Lost time")])


def rivals(goodput: GoodputFigures) -> Html:
    """The same job and faults on each architecture, and what is to be said about these figures."""
    notes = map(hint, goodput.notes)
    if not goodput.rows:
        return join(notes)
    causes = [join([swatch(cause), words.capitalize()]) for cause, words in LOSSES.items()]
    rows = [
        [
            row.architecture,
            sortable(row.speed_beside(goodput.rows[0])),
            join([time_bar(row.goodput, losses_of(row)), sortable(row.goodput, "share")]),
            *(sortable(share, "share") for share in losses_of(row).values()),
            sortable(row.restarts),
            sortable(row.healthy_step_s, "s"),
        ]
        for row in goodput.rows
    ]
    columns = ["Architecture", "Speed", "Goodput", *causes, "Restarts", "Healthy step"]
    speed = hint("Speed is kept work a second, over this run's.")
    return join([table("Goodput of each architecture", columns, rows), speed, *notes])
