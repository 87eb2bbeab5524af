"""One run of a sweep, as plain data that any process or machine can carry out."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from statistics import median
from typing import Any

from hbdlab import __version__
from hbdlab.core.errors import HbdlabError, MachineError

Task = dict[str, Any]
"""``scenario``, the ``options`` of ``run``, the digests of the ``files`` that they name, and the ``version``."""
Outcome = dict[str, Any]
"""``figures``, ``valid`` and ``warnings``; or ``error`` and its exit ``status``."""

_NOT_FIGURES = ("format", "scenario", "startup_s", "lab", "error")


def make_task(scenario: Mapping[str, Any], options: Mapping[str, Any]) -> Task:
    files = {str(path): _digest(path) for path in _files([scenario, options])}
    return {"scenario": scenario, "options": options, "files": files, "version": __version__}


def fingerprint(document: Any) -> str:
    return hashlib.sha256(json.dumps(document, sort_keys=True).encode()).hexdigest()[:16]


def failure(error: HbdlabError) -> Outcome:
    return {"error": str(error), "status": error.exit_status}


def carry_out(task: Task) -> Outcome:
    from hbdlab.experiments.run.runner import run

    try:
        _check_this_machine(task)
        result = run(task["scenario"], **task["options"])
    except HbdlabError as error:
        return failure(error)
    except Exception as error:  # whatever went wrong here, the other runs go on
        return failure(HbdlabError(f"{type(error).__name__}: {error}"))
    return {"figures": figures_of(result), "valid": result["valid"], "warnings": result["warnings"]}


def figures_of(result: Mapping[str, Any]) -> dict[str, float | None]:
    """Every number in a result under its dotted key, and one for each of its lists."""
    dp, recoveries = result["dp"], result["recoveries"]
    figures = {"step_s": result["step_s"], "groups": len(result["groups"])}
    figures |= _numbers({key: value for key, value in result.items() if key not in _NOT_FIGURES})
    figures["dp.cross_tor_share"] = dp["cross_tor_bytes"] / dp["bytes"] if dp["bytes"] else None
    figures["recoveries"] = len(recoveries)
    figures["unrecovered"] = sum(recovery["outage_ms"] is None for recovery in recoveries)
    for key in ("detect_ms", "rewire_ms", "outage_ms", "resume_ms"):
        times = [recovery[key] for recovery in recoveries if recovery[key] is not None]
        figures[key] = median(times) if times else None
    for row in (result.get("goodput") or {}).get("rows", [])[1:]:
        figures[f"goodput.{row['architecture']}"] = row["goodput"]
    return figures | {"slowdown": result["scenario"]["slowdown"]}


def _numbers(section: Mapping[str, Any], prefix: str = "") -> dict[str, float | None]:
    found: dict[str, float | None] = {}
    for key, value in section.items():
        if isinstance(value, Mapping):
            found |= _numbers(value, f"{prefix}{key}.")
        elif value is None or (isinstance(value, int | float) and not isinstance(value, bool)):
            found[prefix + key] = value
    return found


def _check_this_machine(task: Task) -> None:
    if task["version"] != __version__:
        raise MachineError(f"a worker has hbdlab {__version__}, not {task['version']}; install the same on all")
    for name, digest in task["files"].items():
        if _digest(Path(name)) != digest:
            raise MachineError(f"{name} has changed since the sweep began, or a worker lacks it; put it at that path")


def _files(document: Any) -> Iterator[Path]:
    """A loaded scenario names its files by absolute paths, a plug-in with its function after a colon."""
    if isinstance(document, Mapping | list | tuple):
        for value in document.values() if isinstance(document, Mapping) else document:
            yield from _files(value)
    elif isinstance(document, str) and ("/" in document or "\\" in document):
        path = Path(re.sub(r":\w+$", "", document))
        if path.is_absolute() and _digest(path):
            yield path


def _digest(path: Path) -> str | None:
    try:
        status = path.stat()
        return _read_digest(path, status.st_mtime_ns, status.st_size) if path.is_file() else None
    except (OSError, ValueError):
        return None


@lru_cache(maxsize=256)
def _read_digest(path: Path, modified_ns: int, size: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
