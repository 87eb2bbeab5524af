from collections import defaultdict
from dataclasses import replace

import pytest

from hbdlab.emulator.flow.simulation import run_flow
from hbdlab.experiments.scenario import load_scenario, to_spec

SCENARIO = {
    # Each HBD port and each DCN port sends 1 MB a second.
    "cluster": {"nodes": 8, "hbd_rate": "2MB/s", "dcn_rate": "1MB/s"},
    # So TP takes 0.875 s and, with dp=2 and no contention, DP takes 0.5 s.
    "job": {"tp": 8, "groups": 2, "placement": "packed", "steps": 3, "tp_bytes": "1MB", "dp_bytes": "500kB"},
    "timing": {"detection": "10ms", "switching": "5ms"},
}


class Log(defaultdict):
    """A run's events by name."""

    def add(self, event):
        self[event.event].append(event)

    @property
    def ends(self):
        return self["steps"][-1].t

    @property
    def groups(self):
        groups = set()
        for change in self["rings"]:
            groups = groups - set(map(" ".join, change.broken)) | set(map(" ".join, change.formed))
        return groups


@pytest.fixture
def log():
    return Log(list)


@pytest.fixture
def flow(tmp_path, log):
    """Run the small scenario above with some settings and faults, and give its events."""

    def run(*settings, faults=(), **changes):
        log.clear()
        spec = to_spec(load_scenario(SCENARIO | {"faults": list(faults)}, settings), 1)
        run_flow(replace(spec, **changes), log.add, tmp_path)
        return log

    return run
