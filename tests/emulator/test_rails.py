"""A job on a Rail-Optimized DCN, on both engines.

Eight nodes make two racks, the even nodes and the odd. Rail i is a pod of its own: tor(2i), tor(2i+1) and agg(i).
"""

import json

import pytest

import hbdlab

SCENARIO = {
    "cluster": {"nodes": 8, "dcn": "rail", "nodes_per_tor": 1, "tors_per_pod": 2, "uplinks": 1, "dcn_rate": "6.4Tbps"},
    "slowdown": 2_000_000,
    "job": {"tp": 4, "groups": 2, "dp": 2, "placement": "packed", "steps": 1, "tp_bytes": 40_000, "dp_bytes": 400_000},
}
DP_S = 1.0
"""400 kB at 400 kB/s. The bus factor of two ranks is 1."""
ENGINES = ["flow", pytest.param("packet", marks=pytest.mark.packets)]


def run(engine, folder, *settings, **sections):
    """Its events by kind."""
    hbdlab.run(hbdlab.load_scenario(SCENARIO | sections, settings), engine=engine, out=folder / "out")
    events = {}
    for event in map(json.loads, (folder / "out/events.jsonl").read_text().splitlines()):
        events.setdefault(event["kind"], []).append(event)
    return events
