"""The runs that the soak and the kills abuse. Each is small, with short steps and room for a few faults."""

import sys
from pathlib import Path
from typing import Any

_PROGRAM = [sys.executable, "-S", str(Path(__file__).resolve().with_name("ring_program.py"))]
_DETECTOR = {"heartbeat": "40ms", "timeout": "200ms"}


def kinds_of_run(steps: int) -> dict[str, dict[str, Any]]:
    """Scenarios by name. A step takes about 0.1 s."""
    job = {"steps": steps, "compute": "50ms", "tp_bytes": "64KiB", "dp_bytes": "32KiB", "patience": "20ms"}
    pair = job | {"tp": 8, "groups": 2, "dp": 2}
    program = {"tp": 8, "groups": 1, "command": [*_PROGRAM, steps], "progress": r"step (\d+)", "max_restarts": 10**6}

    def scenario(cluster: dict[str, Any], **sections: Any) -> dict[str, Any]:
        return {"cluster": {"tors_per_pod": 2, "dcn_rate": "6.4Tbps"} | cluster, "slowdown": 256_000, **sections}

    return {
        "khop": scenario({"nodes": 12}, job=job | {"tp": 12, "groups": 3, "dp": 3}, detector=_DETECTOR),
        "sip-ring": scenario({"nodes": 8, "fabric": "sip-ring"}, job=pair | {"restart_time": "20ms"}),
        "switch": scenario(
            {"nodes": 8, "fabric": "switch", "domain": 16, "dcn": "rail"},
            job=pair | {"collective": "all-to-all", "state_bytes": "32KiB"},
            detector=_DETECTOR,
        ),
        "fat-tree": scenario({"nodes": 8, "fabric": "fat-tree"}, job=pair | {"collective": "all-gather"}),
        "jobs": scenario(
            {"nodes": 12},
            jobs=[
                pair | {"name": "high", "priority": 1},
                pair | {"name": "low", "tp": 4, "resize": [{"at": "500ms", "tp": 8}]},
                pair | {"name": "late", "tp": 4, "start": "300ms", "collective": "reduce-scatter"},
            ],
        ),
        "program": scenario({"nodes": 6}, job=program, detector=_DETECTOR),
    }
