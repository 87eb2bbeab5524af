"""An event as a line of events.jsonl, and typed again from one.

Only the launcher and the readers of a log import this, so the processes that emit events do without Pydantic.
"""

import json
from collections.abc import Callable
from functools import cache
from typing import Any

from pydantic import ConfigDict, TypeAdapter
from pydantic_core import from_json

from hbdlab.emulator.events import Compared, Event, LinkLoads, SectionFigures, SizeTimed

_ENCODER = json.JSONEncoder(separators=(",", ":"), check_circular=False)
_WITH_UNTYPED_FIELDS = (Compared, SectionFigures, SizeTimed)


def line_of(event: Event) -> str:
    """The event's line in events.jsonl."""
    return _ENCODER.encode(event.record()) + "\n"


def event_of(line: str) -> Event | None:
    """The event on a line of events.jsonl. Raises ValueError if the line is damaged.

    A later hbdlab may log more. So an unknown event gives None, and an unknown field is passed over.
    """
    try:
        # Pydantic's parser takes a third of the time, and refuses half a surrogate pair, which a file's name may hold.
        fields = json.loads(line) if "\\ud" in line else from_json(line)
        check = event_checks().get(fields["event"])
    except (KeyError, TypeError, RecursionError) as error:
        raise ValueError("not an event") from error
    if check is None:
        return None
    event = check(fields)
    if isinstance(event, _WITH_UNTYPED_FIELDS):
        json.dumps(fields, allow_nan=False)  # it refuses any number that is not finite
    elif isinstance(event, LinkLoads) and set(map(len, event.bytes.values())) - {2}:
        raise ValueError("a link has two directions")
    return event


@cache
def event_checks() -> dict[str, Callable[[object], Event]]:
    """By an event's name, what checks its fields and builds it."""
    return {kind.event: _check_of(kind) for kind in Event.__subclasses__()}


def _check_of(kind: Any) -> Callable[[object], Event]:
    # Pydantic takes no settings for a dataclass itself, and hands those of a union down to it.
    return TypeAdapter(kind | None, config=ConfigDict(allow_inf_nan=False)).validator.validate_python
