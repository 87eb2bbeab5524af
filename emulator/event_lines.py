"""An event as a line of events.jsonl, and typed again from one."""

import json
import math
from collections.abc import Callable
from functools import cache

from hbdlab.emulator.events import Event, LinkLoads


def line_of(event: Event) -> str:
    """The event's line in events.jsonl."""
    return json.dumps(event.record(), separators=(",", ":")) + "\n"


def event_of(line: str) -> Event | None:
    """The event on a line of events.jsonl. Raises ValueError if the line is damaged.

    A later hbdlab may log more. So an unknown event gives None, and an unknown field is passed over.
    """
    try:
        fields = _DECODER.decode(line)
        check = event_checks().get(fields["event"])
    except (KeyError, TypeError, RecursionError) as error:
        raise ValueError("not an event") from error
    if check is None:
        return None
    event = check(fields)
    if isinstance(event, LinkLoads) and any(len(both_ways) != 2 for both_ways in event.bytes.values()):
        raise ValueError("a link has two directions")
    return event


@cache
def event_checks() -> dict[str, Callable[[object], Event]]:
    """By an event's name, what checks its fields and builds it."""
    from pydantic import TypeAdapter  # slow to import, and the processes that only emit events do without it

    return {kind.event: TypeAdapter(kind).validate_python for kind in Event.__subclasses__()}


def _finite(text: str) -> float:
    value = float(text)
    if not math.isfinite(value):
        raise ValueError(f"{text} is not a finite number")
    return value


_DECODER = json.JSONDecoder(parse_float=_finite, parse_constant=_finite)
