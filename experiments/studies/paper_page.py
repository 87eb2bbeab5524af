"""The one page of ``study paper``: HTML that needs no other file and no network."""

import base64
import io
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from html import escape

from hbdlab import __version__
from hbdlab.experiments.studies.study import Row, Study

_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; max-width: 72rem; margin: 2rem auto; padding: 0 1rem; color: #222 }
table { border-collapse: collapse; font-size: 14px; font-variant-numeric: tabular-nums }
th, td { text-align: left; vertical-align: top; padding: .35rem .7rem; border-bottom: 1px solid #ddd }
.ours { white-space: pre }
.reproduced { background: #dcf1e6 } .partly { background: #fdf0cf } .not { background: #f9ddd0 }
img { display: block; width: 100%; max-width: 52rem; margin: 1rem 0 }
pre { background: #f4f4f4; padding: .5rem; white-space: pre-wrap }
.wide { overflow-x: auto }
"""
_CREDIT = (
    "The claims are from InfiniteHBD (arXiv 2502.03885, SIGCOMM 2025). The public fault trace is its authors' "
    "(github.com/stepfun-ai/InfiniteHBD-Trace, Apache-2.0). Claims about the optics, such as the switching time, "
    "are inputs to hbdlab and are not tested here."
)


def render_page(
    rows: Sequence[Row], caveats: Sequence[str], studies: Mapping[str, Study], commands: Mapping[str, str]
) -> str:
    tally = ", ".join(f"{verdict}: {count}" for verdict, count in Counter(row["verdict"] for row in rows).items())
    title = "The InfiniteHBD paper beside hbdlab"
    return "\n".join(
        [
            f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{title}</title>',
            f'<meta name="viewport" content="width=device-width"><style>{_STYLE}</style><h1>{title}</h1>',
            f"<p>{len(rows)} claims ({tally}). No model was adjusted to meet a claim.</p>",
            _list(caveats),
            _table(["Claim", "Published", "Ours", "Verdict", "Why"], map(_claim, rows)),
            *(_section(name, study, commands[name]) for name, study in studies.items()),
            f"<hr><p>{_CREDIT} Made by hbdlab {__version__}.</p></html>\n",
        ]
    )


def _claim(row: Row) -> str:
    claim, published, ours, verdict, reason = (
        escape(row[key]) for key in ("claim", "published", "ours", "verdict", "reason")
    )
    return (
        f'<td><a href="#{row["study"]}">{claim}</a><td>{published}<td class="ours">{ours.replace("; ", "<br>")}'
        f'<td class="{verdict}">{verdict}<td>{reason}'
    )


def _section(name: str, study: Study, command: str) -> str:
    image = io.BytesIO()
    study.plot().savefig(image, format="png", dpi=150)
    encoded = base64.b64encode(image.getvalue()).decode()
    lines = ("".join(f"<td>{escape(cell)}" for cell in line) for line in study.table())
    return (
        f'<h2 id="{name}">{escape(study.title)}</h2><pre>{escape(command)}</pre>'
        f'<img alt="A plot of the table below" src="data:image/png;base64,{encoded}">'
        f"<details><summary>Table and notes; the files are in {name}/</summary>"
        f"{_table([column.heading for column in study.columns], lines)}{_list(study.notes)}</details>"
    )


def _table(headings: Iterable[str], lines: Iterable[str]) -> str:
    head = "".join(f"<th>{escape(heading)}" for heading in headings)
    return f'<div class="wide"><table><tr>{head}{"".join(f"<tr>{line}" for line in lines)}</table></div>'


def _list(texts: Iterable[str]) -> str:
    return f"<ul>{''.join(f'<li>{escape(text)}' for text in texts)}</ul>"
