"""Fault traces: which server was down when. Times are days from the start of the trace."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from hbdlab.core.errors import InputError, suggest
from hbdlab.core.files import read_text
from hbdlab.core.saved_tables import Record, Table, clean, column_name, read_csv
from hbdlab.experiments.traces.times import event_days

SYNTHETIC = "synthetic"
"""The ``fault_type`` of generated faults, by which a saved trace keeps its label."""
_LIMIT_BYTES = 256 * 2**20
_REQUIRED = ("node_id", "event_time", "event_type")
_EVENT_TYPES = ("fault_start", "fault_end")


class TraceFault(NamedTuple):
    server: str
    start_day: float
    end_day: float
    kind: str = ""


@dataclass(frozen=True)
class Trace:
    faults: tuple[TraceFault, ...]
    """In order of their start. They may overlap on one server, and may have no length."""
    days: float
    name: str
    servers: int | None = None
    """The size of the fleet, where the trace knows it. A file names only the servers that failed."""
    synthetic: bool = False
    notes: tuple[str, ...] = ()
    """What had to be assumed to read it."""

    @property
    def names_nodes(self) -> bool:
        """Whether every id is a place on the ring."""
        return all(ring_place(fault.server) is not None for fault in self.faults)

    def fleet(self, stated: int | None) -> int:
        """The number of servers that the trace covers, given what the user ``stated``."""
        seen = len({fault.server for fault in self.faults})
        if stated is not None and stated < seen:
            raise InputError(f"{self.name} names {seen} servers, more than the {stated} stated; state at least {seen}")
        places = [place + 1 for fault in self.faults if (place := ring_place(fault.server)) is not None]
        return stated or self.servers or max(seen, *places, 1)

    def caveats(self, stated: int | None) -> list[str]:
        """What a reader of any figure from this trace must know."""
        notes = list(self.notes)
        if self.synthetic:
            notes.append("The trace is synthetic: generated from the public trace's statistics, not measured.")
        if stated is None and self.servers is None:
            notes.append(
                f"The fleet is taken to be {self.fleet(None)} servers. A trace leaves out those that never failed, "
                "so this may overstate the fault ratio; give the true number with --trace-nodes."
            )
        return notes


def ring_place(server: str) -> int | None:
    """The place on the ring that an id like ``n12`` asks for."""
    match = re.fullmatch(r"[nN]([0-9]{1,9})", server)
    return int(match[1]) if match else None


def read_trace(path: Path, start: str | None = None) -> Trace:
    """Read the public JSON format, or CSV with the same columns. ``start`` is the date or the number of day 0."""
    text = read_text(path, _LIMIT_BYTES)
    is_json = re.match(r'\s*(\[\s*[\[{\]]|\{\s*["}])', text) or path.suffix.lower() == ".json"
    table = _json_table(text, path) if is_json else read_csv(text, path, _REQUIRED, ("fault_type",))
    if not table.records:
        raise InputError(f"{path} has no events; a trace needs at least one fault_start")
    for record in table.records:
        for name in _REQUIRED:
            if not record.cells.get(name):
                raise InputError(f"{record.where}: {name} is missing; fill it in, or delete the row")
    days, notes = event_days(table, start)
    if max(days) == 0:
        raise InputError(f"{path} covers no time: every event is at day 0; add the events that end its faults")
    faults, unended = _pair(zip(days, table.records, strict=True), max(days))
    if unended:
        notes.append(
            f"Faults with no fault_end ({len(unended)}, the first on {unended[0].server} from day "
            f"{unended[0].start_day:g}) last until the last event of the trace."
        )
    synthetic = all(fault.kind == SYNTHETIC for fault in faults)
    return Trace(faults, max(days), path.name, synthetic=synthetic, notes=tuple(notes))


def _json_table(text: str, path: Path) -> Table:
    try:
        events = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}") from None
    if not isinstance(events, list):
        raise InputError(f"{path} must hold a list of events, each with {', '.join(_REQUIRED)}")
    records = []
    for number, event in enumerate(events, 1):
        if not isinstance(event, dict):
            raise InputError(f"{path}, row {number}: an event is an object with {', '.join(_REQUIRED)}")
        given = {column_name(key): value for key, value in event.items()}
        cells = {name: _json_cell(given.get(column_name(name))) for name in (*_REQUIRED, "fault_type")}
        records.append(Record(f"{path}, row {number}", cells))
    return Table(records)


def _json_cell(value: Any) -> str:
    if isinstance(value, dict):
        return " / ".join(str(value[key]) for key in sorted(value))
    return "" if value is None else clean(str(value))


def _is_end(record: Record) -> bool:
    word = column_name(record.cells["event_type"]).removeprefix("fault")
    if word not in ("start", "end"):
        given = record.cells["event_type"]
        raise InputError(f"{record.where}: event_type {given!r} is unknown; {suggest(given, _EVENT_TYPES)}")
    return word == "end"


def _pair(events: Iterable[tuple[float, Record]], last_day: float) -> tuple[tuple[TraceFault, ...], list[TraceFault]]:
    """Match each end with the oldest open fault on its server, so that the optional fault_type changes no figure."""
    # At one instant starts go first, so a fault of no length is read alike in any order of the rows.
    ordered = sorted(((day, _is_end(record), record) for day, record in events), key=lambda event: event[:2])
    open_faults: dict[str, list[TraceFault]] = defaultdict(list)
    faults = []
    for day, is_end, record in ordered:
        given, kind = record.cells["node_id"], record.cells.get("fault_type", "")
        server = given.casefold() if (place := ring_place(given)) is None else f"n{place}"
        waiting = open_faults[server]
        if not is_end:
            waiting.append(TraceFault(server, day, last_day, kind))
        elif waiting:
            faults.append(waiting.pop(0)._replace(end_day=day))
        else:
            raise InputError(
                f"{record.where}: this fault_end of {given} has no fault_start before it; add one, or delete the row"
            )
    unended = sorted((fault for waiting in open_faults.values() for fault in waiting), key=_in_order)
    return tuple(sorted(faults + unended, key=_in_order)), unended


def _in_order(fault: TraceFault) -> tuple[float, TraceFault]:
    return fault.start_day, fault
