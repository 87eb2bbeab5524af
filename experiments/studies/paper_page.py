"""The one page of ``study paper``: HTML that needs no other file and no network."""

import base64
import io
from collections import Counter
from collections.abc import Mapping, Sequence

from hbdlab import __version__
from hbdlab.core.markup import Html, bullets, join, lines, table, tag, whole_page
from hbdlab.experiments.studies.study import Row, Study

_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; max-width: 72rem; margin: 2rem auto; padding: 0 1rem; color: #222 }
table { border-collapse: collapse; font-size: 14px; font-variant-numeric: tabular-nums }
th, td { text-align: left; vertical-align: top; padding: .35rem .7rem; border-bottom: 1px solid #ddd }
tbody th { font-weight: normal }
.ours { white-space: pre }
td:has(.reproduced) { background: #dcf1e6 }
td:has(.partly) { background: #fdf0cf }
td:has(.not) { background: #f9ddd0 }
img { display: block; width: 100%; max-width: 52rem; margin: 1rem 0 }
pre { background: #f4f4f4; padding: .5rem; white-space: pre-wrap }
.scrolls { overflow-x: auto }
"""
_CREDIT = (
    "The claims are from InfiniteHBD (arXiv 2502.03885, SIGCOMM 2025). The public fault trace is its authors' "
    "(github.com/stepfun-ai/InfiniteHBD-Trace, Apache-2.0). Claims about the optics, such as the switching time, "
    "are inputs to hbdlab and are not tested here."
)


def render_page(
    rows: Sequence[Row], caveats: Sequence[str], studies: Mapping[str, Study], commands: Mapping[str, str]
) -> str:
    verdicts = Counter(row["verdict"] for row in rows)
    counts = ", ".join(f"{verdict}: {count}" for verdict, count in verdicts.items())
    title = "The InfiniteHBD paper beside hbdlab"
    return whole_page(
        title,
        _STYLE,
        tag("h1", title),
        tag("p", f"{len(rows)} claims ({counts}). No model was adjusted to meet a claim."),
        bullets(caveats),
        table("Claims", ["Claim", "Published", "Ours", "Verdict", "Why"], [_claim(row) for row in rows], most=None),
        *(_section(name, study, commands[name]) for name, study in studies.items()),
        tag("hr"),
        tag("p", f"{_CREDIT} Made by hbdlab {__version__}."),
    )


def _claim(row: Row) -> list[str]:
    return [
        tag("a", row["claim"], href=f"#{row['study']}"),
        row["published"],
        tag("span", lines(row["ours"].split("; ")), class_="ours"),
        tag("span", row["verdict"], class_=row["verdict"]),
        row["reason"],
    ]


def _section(name: str, study: Study, command: str) -> Html:
    image = io.BytesIO()
    study.plot().savefig(image, format="png", dpi=150)
    encoded = base64.b64encode(image.getvalue()).decode()
    headings = [column.heading for column in study.columns]
    details = tag(
        "details",
        tag("summary", f"Table and notes; the files are in {name}/"),
        table(study.title, headings, list(study.table()), most=None),
        bullets(study.notes),
    )
    plot = tag("img", alt="A plot of the table below", src=f"data:image/png;base64,{encoded}")
    return join([tag("h2", study.title, id=name), tag("pre", command), plot, details])
