"""A result, read back from result.json. The file may be damaged, or from a later hbdlab that added keys."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import cache
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import Field, StrictInt, TypeAdapter, ValidationError

from hbdlab.core.errors import InputError
from hbdlab.core.files import read_text
from hbdlab.experiments.result.model import FORMAT, JobFigures, RunResult, checks_sums
from hbdlab.experiments.scenario import Scenario, load_scenario
from hbdlab.experiments.scenario.plan_keys import PlanKeys
from hbdlab.experiments.scenario.text import MAX_RESULT_BYTES

RESULT_NAME = "result.json"
_OWN_KEYS = {each.name for each in fields(RunResult)} - {"sections", "tp_before", "tp_after"}
_CURE = "copy it again, or remove it, and hbdlab report rebuilds it from events.jsonl"
_HARMLESS_JOB_KEYS = (
    *PlanKeys.model_fields,
    *("steps", "collective", "tp_bytes", "dp_bytes", "compute"),
    *("checkpoint_interval", "restart_time"),
    *("name", "priority", "start", "resize"),
    "command",  # only its text is read, which tells that the job has no set number of steps
)
_JOBS_OWN_KEYS = {each.name for each in fields(JobFigures)} - {"sections"}
_Figures = TypeVar("_Figures", RunResult, JobFigures)


@dataclass
class _StoredJob:
    steps: StrictInt = 0
    groups: StrictInt = 0


@dataclass
class _StoredScenario:
    """What readers rely on in a result's scenario. Its other keys may hold anything."""

    job: _StoredJob
    faults: list[dict[str, Any]] = field(default_factory=list)


@dataclass
class _StoredJobs:
    jobs: Annotated[list[_StoredJob], Field(min_length=1)]
    faults: list[dict[str, Any]] = field(default_factory=list)


def _check_scenario(document: Any, path: Path) -> None:
    several = isinstance(document, dict) and "jobs" in document
    _checked(_StoredJobs if several else _StoredScenario, document, path, "scenario")


def load_result(path: Path) -> RunResult:
    document = _read_document(path)
    _check_scenario(document["scenario"], path)
    own = {key: value for key, value in document.items() if key in _OWN_KEYS}
    sections = {key: value for key, value in document.items() if key not in _OWN_KEYS and key != "format"}
    if isinstance(own.get("jobs"), list):
        own["jobs"] = [_with_sections(job) if isinstance(job, dict) else job for job in own["jobs"]]
    result: RunResult = _checked(RunResult, own, path)
    result = replace(result, sections=sections)
    return result if checks_sums(result.engine) else _with_sums_unchecked(result)


def _with_sections(job: dict[str, Any]) -> dict[str, Any]:
    return job | {"sections": {key: value for key, value in job.items() if key not in _JOBS_OWN_KEYS}}


def _harmless_job(job: dict[str, Any], source: Path) -> dict[str, Any]:
    if not isinstance(model := job.get("model", {}), dict) or "base" in model:  # either would name a file
        raise InputError(f"{source} is damaged at scenario.job.model (it must hold the model's keys); {_CURE}")
    return {key: value for key, value in job.items() if key in _HARMLESS_JOB_KEYS}


def harmless_scenario(document: dict[str, Any], source: Path) -> Scenario:
    """Of a stored scenario, the hardware and the job's shape.

    The rest may name a trace or code of the user's, which reading a run must neither need nor run.
    """
    _check_scenario(document, source)
    work: dict[str, Any]
    if "jobs" in document:
        work = {"jobs": [_harmless_job(job, source) for job in document["jobs"]]}
    else:
        work = {"job": _harmless_job(document["job"], source)}
    try:
        return load_scenario({key: document.get(key) for key in ("cluster", "slowdown", "seed")} | work)
    except InputError as error:
        raise InputError(f"{source}: {error}") from None


def _read_document(path: Path) -> dict[str, Any]:
    try:
        document = json.loads(read_text(path, MAX_RESULT_BYTES))
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not whole JSON ({error}); {_CURE}") from None
    if not isinstance(document, dict) or not isinstance(document.get("scenario"), dict) or "engine" not in document:
        raise InputError(f"{path} is not the result of a run; name the output folder of hbdlab run")
    if (found := document.get("format")) != FORMAT:
        raise InputError(f"{path} has format {found!r}, and this hbdlab reads {FORMAT}; upgrade hbdlab")
    return document


@cache
def _check_of(kind: type) -> Callable[[object], Any]:
    return TypeAdapter(kind).validate_python


def prepare_to_load() -> None:
    """The first result takes far longer to load than any other, unless this came before."""
    _check_of(RunResult)


def _checked(kind: type, value: object, path: Path, *under: str) -> Any:
    try:
        return _check_of(kind)(value)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, (*under, *first["loc"])))
        raise InputError(f"{path} is damaged at {key} ({first['msg'].lower()}); {_CURE}") from None


def _with_sums_unchecked(result: RunResult) -> RunResult:
    """The file has 0 for ``wrong`` even where nothing was checked."""
    return replace(
        _with_phases_unchecked(result),
        sizes=[replace(row, wrong=None) for row in result.sizes],
        jobs=list(map(_with_phases_unchecked, result.jobs)),
    )


def _with_phases_unchecked(figures: _Figures) -> _Figures:
    return replace(figures, tp=replace(figures.tp, wrong=None), dp=replace(figures.dp, wrong=None))
