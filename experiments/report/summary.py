"""The parts of the page that do not move with the slider."""

from collections.abc import Iterator, Sequence
from math import isclose
from typing import Any

import yaml

from hbdlab.core.markup import MAX_ROWS, Html, join, table, tag
from hbdlab.experiments.report.figures import ABSENT, Figure, flattened, headline, in_words, quantity, short, title_of
from hbdlab.experiments.report.saved import SavedRun
from hbdlab.experiments.report.sections import records, section

LETTERS = "AB"
_SHOWN_ELSEWHERE = ("scenario", "tp", "dp", "initial_groups", "groups", "recoveries", "warnings")
_RECOVERY_COLUMNS = {
    "at_s": "At",
    "detect_ms": "Detected",
    "rewire_ms": "Rewired",
    "outage_ms": "Restored (outage)",
    "resume_ms": "Resumed",
    "groups_touched": "Groups touched",
}


def above(runs: Sequence[SavedRun]) -> Html:
    """What the runs were, whether to believe them, and how they came out."""
    lines = [tag("p", _letter(runs, index), _setting(run), class_="setting") for index, run in enumerate(runs)]
    alerts = [
        tag("p", _letter(runs, index), tag("strong", f"{title}. "), text, class_=style)
        for index, run in enumerate(runs)
        for style, found in (("alert grave", _failings(run)), ("alert", _warnings(run)))
        for title, text in found
    ]
    return join([*lines, *alerts, _tiles(runs[0]) if len(runs) == 1 else _comparison(*runs)])


def flags(runs: Sequence[SavedRun]) -> list[str]:
    """Each run's failings in a word or two, for the places that are always in sight."""
    letters = [f"{letter}: " if len(runs) > 1 else "" for letter in LETTERS]
    return [letter + title for letter, run in zip(letters, runs, strict=False) for title, _ in _failings(run)]


def below(runs: Sequence[SavedRun]) -> Html:
    return join(
        tag("div", *(_card(_letter(runs, index), *part) for part in _details(run, index)), class_="details")
        for index, run in enumerate(runs)
    )


def _letter(runs: Sequence[SavedRun], index: int) -> str:
    return tag("span", LETTERS[index], class_="letter") if len(runs) > 1 else ""


def _card(letter: str, title: str, content: Html) -> Html:
    return tag("section", tag("h2", letter, title), content, class_="card")


def _setting(run: SavedRun) -> str:
    ring, keys = run.cluster.ring, dict(flattened(run.result["scenario"]))
    datapath, slowdown = dict(flattened(run.result)).get("lab.datapath"), keys.get("slowdown", 1)
    parts = [
        f"{run.result['engine']} engine" + (f", {datapath} datapath" if datapath else ""),
        f"{ring.nodes:,} nodes \N{MULTIPLICATION SIGN} {ring.gpus_per_node} GPUs, K={ring.k}",
        f"TP-{keys.get('job.tp')} {keys.get('job.collective', 'all-reduce')}, DP-{keys.get('job.dp', 1)}",
        f"{keys.get('job.placement')} placement",
        *([] if (controller := run.result.get("controller", "builtin")) == "builtin" else [f"controller {controller}"]),
        "full rates" if slowdown == 1 else f"rates slowed {in_words('', slowdown)} times",
    ]
    return " \N{MIDDLE DOT} ".join(parts)


def _failings(run: SavedRun) -> Iterator[tuple[str, str]]:
    result = dict(flattened(run.result))
    done, asked = result.get("steps_done", 0), result.get("scenario.job.steps", 0)
    progress = f"{done:,} of {asked:,} steps were done, and the figures cover only those."
    if result.get("valid") is False:
        yield "Not valid", "These rates and times are not the modelled network's. Do not quote them."
    if result.get("status") == "interrupted":
        yield "Interrupted", progress
    elif result.get("status") == "failed":
        reason = result.get("error") or "no reason was recorded"
        yield "Failed", f"{reason[0].upper()}{reason[1:]}. {progress if done < asked else ''}"
    elif done < asked:
        yield "Unfinished", progress
    if run.unreadable_lines:
        yield "Damaged log", f"{run.unreadable_lines:,} line(s) of events.jsonl could not be read and are left out."
    elif (logged := sum(steps["count"] for steps in run.events("steps"))) != done:
        yield "Damaged log", f"events.jsonl holds {logged:,} steps, and result.json counts {done:,}."


def _warnings(run: SavedRun) -> Iterator[tuple[str, str]]:
    warnings = run.result.get("warnings", [])
    yield from (("Warning", warning) for warning in warnings[:10])
    if len(warnings) > 10:
        yield "Warning", f"result.json has {len(warnings) - 10:,} more."


def _tiles(run: SavedRun) -> Html:
    tiles = (
        tag("div", tag("dt", figure.label), tag("dd", str(figure)), tag("dd", figure.remark, class_="hint"))
        for figure in headline(run)
    )
    return tag("dl", *tiles, class_="tiles")


def _comparison(one: SavedRun, other: SavedRun) -> Html:
    figures = []
    headlines = [{figure.label: figure for figure in headline(run)} for run in (one, other)]
    for label in max(headlines, key=len):
        a, b = (found.get(label, Figure(label, None)) for found in headlines)
        cells = (join([str(figure), " ", tag("span", figure.remark, class_="hint")]) for figure in (a, b))
        figures.append([label, *cells, _change(a.value, b.value, a.unit)])
    a_keys, b_keys = (_settings(run) for run in (one, other))
    differences = [
        [key, *(in_words("", keys.get(key)) for keys in (a_keys, b_keys))]
        for key in a_keys | b_keys
        if a_keys.get(key) != b_keys.get(key)
    ]
    differ = table("Settings", ["Key", *LETTERS], differences) if differences else tag("p", "None.", class_="hint")
    results = table("Results", ["Figure", *LETTERS, "B against A"], figures)
    return tag("div", _card("", "Results", results), _card("", "Settings that differ", differ), class_="columns")


def _settings(run: SavedRun) -> dict[str, Any]:
    result = dict(flattened(run.result))
    keys: dict[str, Any] = {key: result.get(key) for key in ("engine", "lab.datapath", "controller", "version")}
    keys |= flattened(run.result["scenario"])
    faults = keys.pop("faults", [])
    return keys | {"faults": [" ".join(f"{key} {in_words('', x)}" for key, x in entry.items()) for entry in faults]}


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
    if recoveries := run.result.get("recoveries"):
        rows = [_recovery(recovery, index) for recovery in recoveries]
        yield "Recoveries", table("Recoveries", ["Fault", *_RECOVERY_COLUMNS.values()], rows)
    for name, value in run.result.items():
        in_heading = name == "lab" and isinstance(value, dict) and value.keys() == {"datapath"}
        if name not in _SHOWN_ELSEWHERE and not in_heading and isinstance(value, dict | list) and value:
            yield title_of(name), section(name, value)
    if phases := [
        {"phase": key.upper()} | run.result[key] for key in ("tp", "dp") if run.result.get(key, {}).get("bytes")
    ]:
        yield "Collectives", records("Collectives", phases)
    scenario = {
        key: [*value[:MAX_ROWS], f"and {len(value) - MAX_ROWS:,} more, in result.json"]
        if isinstance(value, list) and len(value) > MAX_ROWS
        else value
        for key, value in run.result["scenario"].items()
    }
    text = yaml.safe_dump(scenario, sort_keys=False, default_flow_style=None, allow_unicode=True, width=100)
    yield "Scenario", tag("pre", text, class_="scrolls", tabindex="0")


def _recovery(recovery: dict[str, Any], index: int) -> list[str]:
    # Hundreds of these would trap the Tab key, and the keyboard has P and N for the same.
    place = {"data_run": str(index), "data_at": str(recovery["at_s"]), "tabindex": "-1"}
    cells = ("never" if recovery.get(key) is None else in_words(key, recovery[key]) for key in _RECOVERY_COLUMNS)
    return [tag("button", short(recovery["fault"]), type="button", class_="jump", **place), *cells]
