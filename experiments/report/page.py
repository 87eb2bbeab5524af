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
from hbdlab.topologies.hbd.khop import KHopRing

_SCRIPTS = ("dom.js", "replay.js", "ring.js", "overview.js", "tree.js", "throughput.js", "recovery.js", "player.js")


def render(runs: Sequence[SavedRun]) -> str:
    style = _source("report.css")
    script = '"use strict";\n' + "\n".join(map(_source, _SCRIPTS))
    names = _names(runs)
    flags = summary.flags(runs)
    data = json.dumps([_drawn(run, name) for run, name in zip(runs, names, strict=True)], separators=(",", ":"))
    return Template(_source("page.html")).substitute(
        # The browser itself then refuses any other script, and any request.
        policy=f"default-src 'none'; img-src data:; style-src {_digest(style)}; script-src {_digest(script)}",
        title=escape(" against ".join(names)),
        title_flags=escape("".join(f"{flag} \N{MIDDLE DOT} " for flag in flags)),
        flags=join(tag("strong", flag, class_="flag") for flag in flags),
        version=escape(runs[0].result.version),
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
    hbd = run.cluster.hbd
    ring: dict[str, Any] = {"nodes": hbd.nodes, "closed": True, "hops": []}
    if isinstance(hbd, KHopRing):
        ring |= {"closed": hbd.closed, "hops": sorted(hop for hop in hbd.paths if hop > 0)}
    tree = run.cluster.tree
    incidents = timeline.incidents(run)
    # As on the flow engine itself: it starts a real controller only for one of the user's, or for a lost channel.
    lost_a_channel = any(incident.fault.kind == "disconnect" for incident in incidents)
    real_controller = run.result.engine != "flow" or run.result.controller != "builtin" or lost_a_channel
    return {
        "name": name,
        "modelledMessages": not real_controller,
        "engine": run.result.engine,
        "ring": ring,
        "tree": {"tors": tree.tors, "pods": tree.pods, "torsPerPod": tree.tors_per_pod, "uplinks": tree.uplinks},
        "faults": [_drawn_fault(incident) for incident in incidents],
        "moments": [moment.document() for moment in timeline.moments(run, incidents)],
        "throughput": series.throughput(run),
        "groups": series.group_counts(run),
        "links": series.link_loads(run),
        "messages": series.messages(run),
    }


def _drawn_fault(incident: timeline.FaultIncident) -> dict[str, Any]:
    fault = incident.fault
    return {
        "t": fault.t,
        "name": short(fault.fault),
        "target": fault.targets[0] if fault.targets else "",
        "phases": incident.phases_ms() if incident.recovery else None,
    }
