"""What each kind of a lab's processes holds."""

import os
import re
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from processes import kib


class Footprint(NamedTuple):
    processes: int
    mib: float
    """Resident, and not backed by a file."""
    descriptors: int


def kind_of(pid: int, name: str) -> str:
    """Its name without a number or a GPU. A user's program has only its interpreter's."""
    with suppress(OSError):
        if b"ring_program.py" in Path(f"/proc/{pid}/cmdline").read_bytes():
            return "program"
    return re.sub(r"-(\d+|n\d+g\d+)$", "", name)


def footprints(names: Mapping[int, str]) -> dict[str, Footprint]:
    """``names`` has each process's, by its id."""
    each = defaultdict(list)
    for pid, name in names.items():
        with suppress(OSError):  # it has ended
            descriptors = len(os.listdir(f"/proc/{pid}/fd"))
            each[kind_of(pid, name)].append(Footprint(1, kib(f"/proc/{pid}/status", "RssAnon") / 1024, descriptors))
    return {kind: Footprint(*map(sum, zip(*members, strict=True))) for kind, members in each.items()}
