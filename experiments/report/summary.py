"""The parts of the page that do not move with the slider."""

from collections.abc import Iterator, Sequence
from math import isclose
from typing import Any, NamedTuple

import yaml

from hbdlab.core.markup import MAX_ROWS, Html, join, table, tag
from hbdlab.experiments.report.figures import (
    ABSENT,
    HeadlineFigure,
    flattened,
    headline,
    in_words,
    quantity,
    short,
    title_of,
)
from hbdlab.experiments.report.saved import SavedRun
from hbdlab.experiments.report.sections import records, section
from hbdlab.experiments.result.model import RecoveryFigures
from hbdlab.topologies.hbd.khop import KHopRing

LETTERS = "AB"
_MOST_WARNINGS = 10
_SHOWN_ELSEWHERE = ("scenario", "tp", "dp", "initial_groups", "groups", "recoveries", "warnings")
_RECOVERY_COLUMNS = {
    "at_s": "At",
    "detect_ms": "Detected",
    "rewire_ms": "Rewired",
    "outage_ms": "Restored (outage)",
    "resume_ms": "Resumed",
    "groups_touched": "Groups touched",
}


class PageAlert(NamedTuple):
    title: str
    text: str


def above(runs: Sequence[SavedRun]) -> Html:
    """What the runs were, whether to believe them, and how they came out."""
    settings = []
    alerts = []
    for index, run in enumerate(runs):
        letter = _letter(runs, index)
        settings.append(tag("p", letter, _setting(run), class_="setting"))
        alerts += [_alert(letter, alert, "alert grave") for alert in _failings(run)]
        alerts += [_alert(letter, alert, "alert") for alert in _warnings(run)]
    figures = _tiles(runs[0]) if len(runs) == 1 else _comparison(*runs)
    return join([*settings, *alerts, figures])


def flags(runs: Sequence[SavedRun]) -> list[str]:
    """Each run's failings in a word or two, for the places that are always in sight."""
    found = []
    for letter, run in zip(LETTERS, runs, strict=False):
        prefix = f"{letter}: " if len(runs) > 1 else ""
        found += [prefix + alert.title for alert in _failings(run)]
    return found


def below(runs: Sequence[SavedRun]) -> Html:
    columns = []
    for index, run in enumerate(runs):
        cards = [_card(_letter(runs, index), title, content) for title, content in _details(run, index)]
        columns.append(tag("div", *cards, class_="details"))
    return join(columns)


def _alert(letter: str, alert: PageAlert, style: str) -> Html:
    return tag("p", letter, tag("strong", f"{alert.title}. "), alert.text, class_=style)


def _letter(runs: Sequence[SavedRun], index: int) -> str:
    return tag("span", LETTERS[index], class_="letter") if len(runs) > 1 else ""


def _card(letter: str, title: str, content: Html) -> Html:
    return tag("section", tag("h2", letter, title), content, class_="card")


def _setting(run: SavedRun) -> str:
    result = run.result
    hbd = run.cluster.hbd
    fabric = f"K={hbd.k}" if isinstance(hbd, KHopRing) else result.scenario["cluster"]["fabric"]
    job = result.job
    parts = [
        f"{result.engine} engine" + (f", {result.datapath} datapath" if result.datapath else ""),
        f"{hbd.nodes:,} nodes \N{MULTIPLICATION SIGN} {hbd.gpus_per_node} GPUs, {fabric}",
        f"TP-{job.get('tp')} {job.get('collective', 'all-reduce')}, DP-{job.get('dp', 1)}",
        f"{job.get('placement')} placement",
    ]
    if result.controller != "builtin":
        parts.append(f"controller {result.controller}")
    slowdown = result.scenario.get("slowdown", 1)
    parts.append("full rates" if slowdown == 1 else f"rates slowed {in_words('', slowdown)} times")
    return " \N{MIDDLE DOT} ".join(parts)


def _failings(run: SavedRun) -> Iterator[PageAlert]:
    result = run.result
    unfinished = result.steps_done < result.steps_asked
    progress = f"{result.steps_done:,} of {result.steps_asked:,} steps were done, and the figures cover only those."
    if not result.valid:
        yield PageAlert("Not valid", "These rates and times are not the modelled network's. Do not quote them.")
    if result.status == "interrupted":
        yield PageAlert("Interrupted", progress)
    elif result.status == "failed":
        reason = result.error or "no reason was recorded"
        yield PageAlert("Failed", f"{reason[0].upper()}{reason[1:]}. {progress if unfinished else ''}")
    elif unfinished:
        yield PageAlert("Unfinished", progress)
    if lines := run.log.unreadable_lines:
        yield PageAlert("Damaged log", f"{lines:,} line(s) of events.jsonl could not be read and are left out.")
    elif run.log.steps != result.steps_done:
        counts = f"events.jsonl holds {run.log.steps:,} steps, and result.json counts {result.steps_done:,}."
        yield PageAlert("Damaged log", counts)


def _warnings(run: SavedRun) -> Iterator[PageAlert]:
    warnings = run.result.warnings
    for warning in warnings[:_MOST_WARNINGS]:
        yield PageAlert("Warning", warning)
    if len(warnings) > _MOST_WARNINGS:
        yield PageAlert("Warning", f"result.json has {len(warnings) - _MOST_WARNINGS:,} more.")


def _tiles(run: SavedRun) -> Html:
    tiles = (
        tag("div", tag("dt", figure.label), tag("dd", str(figure)), tag("dd", figure.remark, class_="hint"))
        for figure in headline(run.result)
    )
    return tag("dl", *tiles, class_="tiles")


def _comparison(one: SavedRun, other: SavedRun) -> Html:
    results = _card("", "Results", _results_compared(one, other))
    settings = _card("", "Settings that differ", _settings_compared(one, other))
    return tag("div", results, settings, class_="columns")


def _results_compared(one: SavedRun, other: SavedRun) -> Html:
    a_figures = {figure.label: figure for figure in headline(one.result)}
    b_figures = {figure.label: figure for figure in headline(other.result)}
    rows = []
    for label in max(a_figures, b_figures, key=len):  # only one of them may have a goodput
        a = a_figures.get(label, HeadlineFigure(label, None))
        b = b_figures.get(label, HeadlineFigure(label, None))
        rows.append([label, _with_remark(a), _with_remark(b), _change(a.value, b.value, a.unit)])
    return table("Results", ["Figure", *LETTERS, "B against A"], rows)


def _with_remark(figure: HeadlineFigure) -> Html:
    return join([str(figure), " ", tag("span", figure.remark, class_="hint")])


def _settings_compared(one: SavedRun, other: SavedRun) -> Html:
    a = _settings(one)
    b = _settings(other)
    rows = [[key, in_words("", a.get(key)), in_words("", b.get(key))] for key in a | b if a.get(key) != b.get(key)]
    return table("Settings", ["Key", *LETTERS], rows) if rows else tag("p", "None.", class_="hint")


def _settings(run: SavedRun) -> dict[str, Any]:
    result = run.result
    settings: dict[str, Any] = {
        "engine": result.engine,
        "lab.datapath": result.datapath,
        "controller": result.controller,
        "version": result.version,
    }
    settings.update(flattened(result.scenario))
    faults = settings.pop("faults", [])
    settings["faults"] = [" ".join(f"{key} {in_words('', value)}" for key, value in entry.items()) for entry in faults]
    return settings


def _change(before: float | None, after: float | None, unit: str) -> str:
    if before is None or after is None:
        return ABSENT
    if isclose(before, after, rel_tol=1e-6):
        return "same"
    sign = "+" if after > before else "\N{MINUS SIGN}"
    if unit == "share":
        return f"{sign}{quantity(100 * abs(after - before))} points"
    if not before:
        return "up from 0"
    if after >= 2 * before:
        return f"{quantity(after / before)} times"
    return sign + quantity(abs(after / before - 1), "share")


def _details(run: SavedRun, index: int) -> Iterator[tuple[str, Html]]:
    """The title and the content of each card."""
    if run.result.recoveries:
        rows = [_recovery(recovery, index) for recovery in run.result.recoveries]
        yield "Recoveries", table("Recoveries", ["Fault", *_RECOVERY_COLUMNS.values()], rows)
    # These cards are laid out by the keys of result.json, so that a new part of the result needs no code here.
    document = run.result.document(unchecked=None)
    for name, value in document.items():
        in_heading = name == "lab" and isinstance(value, dict) and value.keys() == {"datapath"}
        if name not in _SHOWN_ELSEWHERE and not in_heading and isinstance(value, dict | list) and value:
            yield title_of(name), section(name, value)
    phases = [{"phase": key.upper()} | document[key] for key in ("tp", "dp") if document[key]["bytes"]]
    if phases:
        yield "Collectives", records("Collectives", phases)
    yield "Scenario", _scenario(run.result.scenario)


def _scenario(document: dict[str, Any]) -> Html:
    shown = dict(document)
    for key, value in document.items():
        if isinstance(value, list) and len(value) > MAX_ROWS:
            shown[key] = [*value[:MAX_ROWS], f"and {len(value) - MAX_ROWS:,} more, in result.json"]
    text = yaml.safe_dump(shown, sort_keys=False, default_flow_style=None, allow_unicode=True, width=100)
    return tag("pre", text, class_="scrolls", tabindex="0")


def _recovery(recovery: RecoveryFigures, index: int) -> list[str]:
    # Hundreds of these would trap the Tab key, and the keyboard has P and N for the same.
    place = {"data_run": str(index), "data_at": str(recovery.at_s), "tabindex": "-1"}
    cells: list[str] = [tag("button", short(recovery.fault), type="button", class_="jump", **place)]
    for key in _RECOVERY_COLUMNS:
        value = getattr(recovery, key)
        cells.append("never" if value is None else in_words(key, value))
    return cells
