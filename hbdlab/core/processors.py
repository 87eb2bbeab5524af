"""How much of the machine's processors this process may use."""

import math
import os
from contextlib import suppress
from pathlib import Path

_QUOTA = Path("/sys/fs/cgroup/cpu.max")


def cores() -> float:
    """Those that it may run on, or a container's quota if that is less. A quota need not be whole."""
    count: float = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):  # no control group, or no quota in it
        quota, period = _QUOTA.read_text().split()
        count = min(count, int(quota) / int(period))
    return count


def usual_jobs() -> int:
    """The default of ``--jobs``: one a core."""
    return math.ceil(cores())
