"""A run, read back from its output folder."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path
from typing import Any

from hbdlab.core.errors import InputError
from hbdlab.emulator.events import Event, Injected, LinkLoads, Noted, Recovered, RingsChanged, Started, Steps, Warned
from hbdlab.experiments.result.log import LOG_NAME, LogReader, SomeEvent
from hbdlab.experiments.result.model import RunResult
from hbdlab.experiments.result.stored import RESULT_NAME, load_result
from hbdlab.experiments.scenario import Scenario, load_scenario
from hbdlab.topologies.cluster import Cluster

_SHOWN_ONE_BY_ONE = (Started, Injected, Recovered, RingsChanged, Noted, Warned)


@dataclass
class LogOutline:
    """What one pass over the log leaves in memory."""

    landmarks: list[Event] = field(default_factory=list)
    """The events that the page shows one by one, in order of time."""
    last_link_loads: LinkLoads | None = None
    steps: int = 0
    end_s: float = 0.0
    unreadable_lines: int = 0


@dataclass(frozen=True)
class SavedRun:
    folder: Path
    result: RunResult
    cluster: Cluster
    node_dcn_bps: float
    """The DCN rate of all of a node's GPUs, after the slowdown."""
    log: LogOutline

    def events(self, kind: type[SomeEvent]) -> list[SomeEvent]:
        """The events of a kind that the page shows one by one, in order of time."""
        assert kind in _SHOWN_ONE_BY_ONE, "there may be too many to list; stream them"
        return [event for event in self.log.landmarks if isinstance(event, kind)]

    def stream(self, kind: type[SomeEvent]) -> Iterator[SomeEvent]:
        """The events of any kind, read from the file again, in the order of the log."""
        return LogReader(self.folder / LOG_NAME).only(kind)


def read_run(path: Path) -> SavedRun:
    """``path`` is a run's folder, or one of the files in it."""
    own_file = path.name in (RESULT_NAME, LOG_NAME, "report.html") and path.is_file()
    folder = (path.parent if own_file else path).resolve()
    if not (folder / RESULT_NAME).is_file():
        raise InputError(_not_a_run(path))
    if not (folder / LOG_NAME).is_file():
        raise InputError(f"{folder} has no events.jsonl, which the report is drawn from; copy the run's whole folder")
    result = load_result(folder / RESULT_NAME)
    try:
        scenario = _hardware_only(result.scenario)
    except InputError as error:
        raise InputError(f"{folder / RESULT_NAME}: {error}") from None
    slowdown = 1.0 if scenario.slowdown == "auto" else scenario.slowdown
    node_dcn_bps = scenario.cluster.dcn_rate * scenario.cluster.gpus_per_node / slowdown
    return SavedRun(folder, result, scenario.hardware(), node_dcn_bps, _outline(folder / LOG_NAME))


def _not_a_run(path: Path) -> str:
    if not path.is_dir():
        return f"{path} is not a folder; name the output folder of hbdlab run, such as one under results/"
    if results := list(path.glob(f"*/{RESULT_NAME}")):
        newest = max(results, key=lambda result: result.stat().st_mtime).parent
        return f"{path} holds runs and is not one itself; name one of them, such as {newest}"
    if (path / LOG_NAME).exists():
        return f"{path} has no result.json, so its run is still going or was killed; wait for it, or run it again"
    return f"{path} has no result.json; name the output folder of hbdlab run"


def _hardware_only(document: dict[str, Any]) -> Scenario:
    """The rest of a scenario may name a trace or code of the user's, which a report must neither need nor run."""
    job = document.get("job")
    cabled_for = {"tp": job.get("tp")} if isinstance(job, dict) else {}  # fixed rings and tiles fit one size of group
    return load_scenario({"cluster": document.get("cluster"), "slowdown": document.get("slowdown"), "job": cabled_for})


def _outline(path: Path) -> LogOutline:
    outline = LogOutline()
    reader = LogReader(path)
    for event in reader:
        outline.end_s = max(outline.end_s, event.t)
        if isinstance(event, _SHOWN_ONE_BY_ONE):
            outline.landmarks.append(event)
        elif isinstance(event, Steps):
            outline.steps += event.count
        elif isinstance(event, LinkLoads) and event.t >= (outline.last_link_loads or event).t:
            outline.last_link_loads = event
    outline.landmarks.sort(key=attrgetter("t"))
    outline.unreadable_lines = reader.damaged_lines
    return outline
