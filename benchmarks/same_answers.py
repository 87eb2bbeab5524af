"""The flow engine's answers on seeded random scenarios, held against those of another version of hbdlab.

    OTHER/bin/python benchmarks/same_answers.py record answers.jsonl [COUNT]
    .venv/bin/python benchmarks/same_answers.py compare answers.jsonl

It uses only the public API, so any release can record. Of a recovery only the fault is compared, since 0.1.0 ended
one before the groups were back. Jobs with restarts differ from 0.1.0, which ran none, and so do generated faults that
meet listed ones.
"""

import json
import math
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import hbdlab

_OF_THE_HOST = ("version", "startup_s")
_ROUNDING = 1e-9
"""Sums of floats depend on their order, and counts of bytes are rounded from such sums."""


def answer(scenario: dict[str, Any]) -> dict[str, Any]:
    """The result, and when each fault struck and each group came and went."""
    events: list[dict[str, Any]] = []
    try:
        result = hbdlab.run(scenario, engine="flow", watch=events.append)
    except hbdlab.ExperimentError as error:
        result = error.result
    for key in (*_OF_THE_HOST, "scenario"):
        del result[key]
    result["recoveries"] = [{key: each[key] for key in ("fault", "at_s")} for each in result["recoveries"]]
    return result | {name: [event for event in events if event["event"] == name] for name in ("fault", "rings")}


def differences(new: Any, old: Any, key: str = "") -> Iterator[str]:
    """Keys that only the new answer has are no difference."""
    if isinstance(old, dict) and isinstance(new, dict):
        for name, value in old.items():
            yield from differences(new.get(name, "absent"), value, f"{key}.{name}")
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(new, old, strict=True)):
            yield from differences(*pair, f"{key}[{index}]")
    elif not _same(new, old, key):
        yield f"{key}: {new!r:.200}, and it was {old!r:.200}"


def _same(new: Any, old: Any, key: str) -> bool:
    if isinstance(old, float) and isinstance(new, float | int):
        return math.isclose(new, old, rel_tol=_ROUNDING, abs_tol=_ROUNDING)
    if key.endswith("bytes") and isinstance(old, int) and isinstance(new, int):
        return abs(new - old) <= 1
    return new == old


def record(file: Path, count: int) -> None:
    from random_scenarios import random_scenario

    with file.open("w") as lines:
        for scenario in map(random_scenario, range(count)):
            print(json.dumps({"scenario": scenario, "answer": answer(scenario)}, separators=(",", ":")), file=lines)


def compare(file: Path) -> int:
    recorded = [json.loads(line) for line in file.read_text().splitlines()]
    differing = 0
    for entry in recorded:
        found = list(differences(answer(entry["scenario"]), entry["answer"]))
        differing += bool(found)
        for line in found[:3]:
            print(f"seed {entry['scenario']['seed']}: {line}")
    print(f"{len(recorded) - differing} of {len(recorded)} scenarios give the same answer")
    return bool(differing)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["record", name, *count]:
            record(Path(name), int(count[0]) if count else 200)
        case ["compare", name]:
            sys.exit(compare(Path(name)))
        case _:
            sys.exit(__doc__)
