"""Puts the page together: its markup, styles, scripts and data in one file."""

import json
from base64 import b64encode
from collections.abc import Sequence
from hashlib import sha256
from html import escape
from pathlib import Path
from string import Template
from typing import Any

from hbdlab.core.markup import join, tag
from hbdlab.experiments.report import series, summary, timeline
from hbdlab.experiments.report.figures import short
from hbdlab.experiments.report.saved import SavedRun

_SCRIPTS = ("dom.js", "replay.js", "ring.js", "overview.js", "tree.js", "throughput.js", "recovery.js", "player.js")


def render(runs: Sequence[SavedRun]) -> str:
    style = _source("report.css")
    script = '"use strict";\n' + "\n".join(map(_source, _SCRIPTS))
    names, flags = _names(runs), summary.flags(runs)
    data = json.dumps([_drawn(run, name) for run, name in zip(runs, names, strict=True)], separators=(",", ":"))
    return Template(_source("page.html")).substitute(
        # The browser itself then refuses any other script, and any request.
        policy=f"default-src 'none'; img-src data:; style-src {_digest(style)}; script-src {_digest(script)}",
        title=escape(" against ".join(names)),
        title_flags=escape("".join(f"{flag} \N{MIDDLE DOT} " for flag in flags)),
        flags=join(tag("strong", flag, class_="flag") for flag in flags),
        version=escape(str(runs[0].result.get("version", ""))),
        above=summary.above(runs),
        below=summary.below(runs),
        style=style,
        script=script,
        data=data.replace("<", r"\u003c"),  # no text can close the element that holds it
    )


def _source(name: str) -> str:
    return Path(__file__).with_name(name).read_text(encoding="utf-8")


def _digest(source: str) -> str:
    return f"'sha256-{b64encode(sha256(source.encode()).digest()).decode()}'"


def _names(runs: Sequence[SavedRun]) -> list[str]:
    names = [run.folder.name for run in runs]
    return names if len(set(names)) == len(names) else ["/".join(run.folder.parts[-2:]) for run in runs]


def _drawn(run: SavedRun, name: str) -> dict[str, Any]:
    """All that the scripts need of a run."""
    ring, tree, faults = run.cluster.ring, run.cluster.tree, timeline.incidents(run)
    # As on the flow engine itself: it starts a real controller only for one of the user's, or for a lost channel.
    scripted = run.result.get("controller") == "builtin" and all(fault["kind"] != "disconnect" for fault in faults)
    return {
        "name": name,
        "modelledMessages": run.result["engine"] == "flow" and scripted,
        "engine": run.result["engine"],
        "ring": {"nodes": ring.nodes, "closed": ring.closed, "hops": sorted(hop for hop in ring.paths if hop > 0)},
        "tree": {"tors": tree.tors, "pods": tree.pods, "torsPerPod": tree.tors_per_pod, "uplinks": tree.uplinks},
        "faults": [
            {
                "t": fault["t"],
                "name": short(fault["fault"]),
                "target": next(iter(fault["targets"]), ""),
                "phases": fault["recovery"]
                and {kind: fault["recovery"][key] for key, (kind, _) in timeline.PHASES.items()},
            }
            for fault in faults
        ],
        "moments": [moment.document() for moment in timeline.moments(run, faults)],
        "throughput": series.throughput(run),
        "groups": series.group_counts(run),
        "links": series.link_loads(run),
        "messages": series.messages(run),
    }
