"""Scenarios: from a file, a bundled example or a mapping, with ``--set`` applied."""

import os
import re
from collections.abc import Iterable, Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any

from hbdlab.core.errors import InputError
from hbdlab.experiments.examples import find_scenario
from hbdlab.experiments.scenario.faults import fault_document
from hbdlab.experiments.scenario.model import Scenario, to_spec
from hbdlab.experiments.scenario.section import validated
from hbdlab.experiments.scenario.text import parse_documents, read_document

__all__ = ["Scenario", "fault_document", "load_scenario", "to_spec"]


def load_scenario(source: str | Path | Mapping[str, Any] | Scenario, settings: Iterable[str] = ()) -> Scenario:
    """Read and check a scenario. Each of ``settings`` is ``KEY=VALUE``, such as ``cluster.k=3``."""
    folder = Path.cwd()
    if isinstance(source, Scenario):
        document = source.document()
    elif isinstance(source, Mapping):
        document = deepcopy(dict(source))
    else:
        path = find_scenario(source)
        document, folder = read_document(path), path.resolve().parent
        if not isinstance(document, dict):
            raise InputError(f"{path} is not a scenario; it needs keys such as cluster: {{nodes: 8}}")
        if "format" in document and isinstance(document.get("scenario"), dict):  # a result.json
            document = document["scenario"]
    for setting in settings:
        key, equals, text = setting.partition("=")
        if not equals or not key.strip():
            raise InputError(f"--set {setting}: there is no key and value; write it like cluster.k=3")
        value = next(iter(parse_documents(text, f"--set {key}")), None)
        steps = re.findall(r"[^.\[\]\s]+", key)
        document = _with(document, steps, _from_here(value, steps), key)
    return validated(Scenario, document, folder)


def _from_here(value: Any, steps: list[Any]) -> Any:
    """A file that is named on the command line lies where the user stands, not beside the scenario."""
    if isinstance(value, dict):
        return {key: _from_here(item, [*steps, key]) for key, item in value.items()}
    if isinstance(value, list):
        return [_from_here(item, steps) for item in value]
    if isinstance(value, str) and steps[-1:] in (["policies"], ["apply"]) and os.path.isdir(value):
        return str(Path(value).resolve())
    match = re.fullmatch(r"(.{1,200}\.\w+)(:\w+)?", value) if isinstance(value, str) else None
    return f"{Path(match[1]).resolve()}{match[2] or ''}" if match and (match[2] or Path(match[1]).is_file()) else value


def _with(section: Any, path: list[str], value: Any, key: str) -> Any:
    if not path:
        return value
    head, *rest = path
    if isinstance(section, list) and head.isdecimal() and int(head) < len(section):
        return [_with(item, rest, value, key) if index == int(head) else item for index, item in enumerate(section)]
    if section is None or isinstance(section, dict):
        return (section or {}) | {head: _with((section or {}).get(head), rest, value, key)}
    raise InputError(f"--set {key}: there is no {head!r} to set at that place; check the key")
