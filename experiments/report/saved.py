"""A run, read back from its output folder."""

import json
import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from hbdlab.core.errors import InputError
from hbdlab.core.files import read_text
from hbdlab.emulator.events import Event, LinkLoads, Record
from hbdlab.experiments.result.summary import FORMAT, by_name
from hbdlab.experiments.scenario import Scenario, load_scenario
from hbdlab.topologies.cluster import Cluster

_MAX_BYTES = 1 << 30


class _Shape(BaseModel):
    """What the report relies on in result.json. Other keys may hold anything."""

    model_config = ConfigDict(strict=True, allow_inf_nan=False, defer_build=True)


class _Phase(_Shape):
    busbw_bps: float | None = None
    ideal_bps: float | None = None
    bytes: float = 0
    cross_tor_bytes: float = 0


class _Recovery(_Shape):
    fault: str
    at_s: float
    outage_ms: float | None = None


class _Job(_Shape):
    steps: int = 0
    groups: int = 0


class _Scenario(_Shape):
    job: _Job
    faults: list[dict[str, Any]] = []


class _Goodput(_Shape):
    share: float | None = None


class _Result(_Shape):
    engine: str
    scenario: _Scenario
    valid: bool
    warnings: list[str]
    status: str = "done"
    error: str | None = None
    duration_s: float
    steps_done: int
    groups: list[Any]
    tp: _Phase
    dp: _Phase
    recoveries: list[_Recovery]
    goodput: _Goodput | None = None


@dataclass(frozen=True)
class SavedRun:
    folder: Path
    result: dict[str, Any]
    cluster: Cluster
    node_dcn_bps: float
    """The DCN rate of all of a node's GPUs, after the slowdown."""
    log: dict[str, list[Record]]
    """The events of each name, in order of time."""
    unreadable_lines: int

    def events(self, name: str) -> list[Record]:
        return self.log.get(name, [])

    @cached_property
    def end_s(self) -> float:
        return float(max([0.0, *(events[-1]["t"] for events in self.log.values())]))


def read_run(path: Path) -> SavedRun:
    """``path`` is a run's folder, or one of the files in it."""
    own_file = path.name in ("result.json", "events.jsonl", "report.html") and path.is_file()
    folder = (path.parent if own_file else path).resolve()
    if not (folder / "result.json").is_file():
        raise InputError(_not_a_run(path))
    if not (folder / "events.jsonl").is_file():
        raise InputError(f"{folder} has no events.jsonl, which the report is drawn from; copy the run's whole folder")
    result = _read_result(folder / "result.json")
    try:
        scenario = _hardware_only(result["scenario"])
    except InputError as error:
        raise InputError(f"{folder / 'result.json'}: {error}") from None
    slowdown = 1.0 if scenario.slowdown == "auto" else scenario.slowdown
    node_dcn_bps = scenario.cluster.dcn_rate * scenario.cluster.gpus_per_node / slowdown
    return SavedRun(folder, result, scenario.hardware(), node_dcn_bps, *_read_log(folder / "events.jsonl"))


def _not_a_run(path: Path) -> str:
    if not path.is_dir():
        return f"{path} is not a folder; name the output folder of hbdlab run, such as one under results/"
    if runs := list(path.glob("*/result.json")):
        newest = max(runs, key=lambda result: result.stat().st_mtime).parent
        return f"{path} holds runs and is not one itself; name one of them, such as {newest}"
    if (path / "events.jsonl").exists():
        return f"{path} has no result.json, so its run is still going or was killed; wait for it, or run it again"
    return f"{path} has no result.json; name the output folder of hbdlab run"


def _read_result(path: Path) -> dict[str, Any]:
    try:
        result = json.loads(read_text(path, _MAX_BYTES))
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not whole JSON ({error}); copy it again, or run the scenario again") from None
    if not isinstance(result, dict) or not isinstance(result.get("scenario"), dict) or "engine" not in result:
        raise InputError(f"{path} is not the result of a run; name the output folder of hbdlab run")
    if result.get("format") != FORMAT:
        raise InputError(f"{path} has format {result.get('format')!r}, and this hbdlab reads {FORMAT}; upgrade hbdlab")
    try:
        _Result.model_validate(result)
    except ValidationError as error:
        key, problem = ".".join(map(str, error.errors()[0]["loc"])), error.errors()[0]["msg"].lower()
        raise InputError(f"{path} is damaged at {key} ({problem}); copy it again, or run the scenario again") from None
    return result


def _hardware_only(document: dict[str, Any]) -> Scenario:
    """The rest of a scenario may name a trace or code of the user's, which a report must neither need nor run."""
    cluster = document.get("cluster")
    tp = cluster.get("gpus_per_node", 4) if isinstance(cluster, dict) else 4
    return load_scenario({"cluster": cluster, "slowdown": document.get("slowdown"), "job": {"tp": tp}})


def _read_log(path: Path) -> tuple[dict[str, list[Record]], int]:
    """The events, and the number of lines that are none. Events of a later hbdlab are passed over."""
    kinds: dict[str, TypeAdapter[Event]] = {kind.event: TypeAdapter(kind) for kind in Event.__subclasses__()}
    records, unreadable = [], 0
    for line in filter(str.strip, read_text(path, _MAX_BYTES).split("\n")):
        try:
            fields = json.loads(line, parse_float=_finite, parse_constant=_finite)
            if fields["event"] in kinds:
                records.append(_whole(kinds[fields["event"]].validate_python(fields)).record())
        except (ValueError, KeyError, TypeError, RecursionError):
            unreadable += 1
    return dict(by_name(records)), unreadable


def _finite(text: str) -> float:
    if not math.isfinite(value := float(text)):
        raise ValueError(text)
    return value


def _whole(event: Event) -> Event:
    if isinstance(event, LinkLoads) and any(len(both_ways) != 2 for both_ways in event.bytes.values()):
        raise ValueError(event.event)
    return event
