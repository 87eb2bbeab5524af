"""The random scenarios on which the engines are compared. docs/reference/agreement.md lists what is drawn.

Each is a few seconds long, with links so slow that a lab needs a small part of one core. The flow engine sets that
scale. Nothing here looks at a packet run.
"""

import random
from dataclasses import replace
from typing import Any

from fault_draws import draw_fault, undoing

import hbdlab
from hbdlab.experiments.run.runner import Run, RunOptions
from hbdlab.experiments.scenario.faults import fault_document

Document = dict[str, Any]

_HEALTHY_RUN_S = 5.0
_FEWEST_STEPS = 5
_MOST_GPUS = 40
_KIB_FROM_A_GPU = 512, 768
_TP_S = 0.3, 0.5
_MOST_BPS = 250e6
"""Of all the GPUs together, during TP."""
_FABRICS = {"khop": 8, "sip-ring": 3, "fat-tree": 3, "switch": 3, "dgx": 2, "big-switch": 1}
_FAULTS = {
    "fail node": 12,
    "drain node": 1,
    "hang node": 2,
    "slow node": 1,
    "cut fibre": 2,
    "slow fibre": 2,
    "fail domain": 1,
    "slow domain": 1,
    "fail switch": 2,
    "slow switch": 1,
    "cut uplink": 1,
    "slow uplink": 1,
    "stop controller": 1,
    "restart controller": 1,
}


def run_once(scenario: Document, engine: str, watch=None) -> Document:
    """Without the rivals' rows, which are not compared."""
    run = Run(hbdlab.load_scenario(scenario), RunOptions(engine, rivals=False))
    return run.execute(None, watch).document()


def agreement_scenario(seed: int) -> Document:
    """One whose job can end. Those that are refused, or fail on flows, are drawn again."""
    draw = random.Random(seed)
    while True:
        try:
            scenario = _to_scale(draw, _healthy(draw) | {"seed": seed})
            scenario["job"] |= _cost_of_a_fault(draw, scenario["job"])
            scenario |= _faults(draw, scenario)
            run_once(scenario, "flow")
        except (hbdlab.InputError, hbdlab.ExperimentError):
            continue
        return scenario


def _healthy(draw: random.Random) -> Document:
    while True:
        gpus_per_node, tp = draw.choice([(4, 8), (4, 8), (4, 12), (4, 16), (8, 8), (8, 16)])
        groups = draw.choice([1, 2, 2, 3, 4, 4])
        nodes = groups * tp // gpus_per_node + draw.randint(0, 2)
        if nodes >= 4 and nodes * gpus_per_node <= _MOST_GPUS:
            break
    (fabric,) = draw.choices(list(_FABRICS), list(_FABRICS.values()))
    cluster = {
        "nodes": nodes,
        "gpus_per_node": gpus_per_node,
        "fabric": fabric,
        "dcn": draw.choice(["fat-tree", "fat-tree", "rail"]),
        "nodes_per_tor": draw.choice([2, 2, 4]),
        "tors_per_pod": draw.choice([2, 256]),
        "uplinks": draw.choice([1, 2, 2, 3]),
        "oversubscription": draw.choice([1, 1, 2, 4]),
        "hbd_rate": "6.4Tbps",
        "dcn_rate": draw.choice(["3.2Tbps", "6.4Tbps"]),
    }
    if fabric == "khop":
        cluster["k"] = draw.randint(1, 3)
    if fabric == "switch":
        cluster["domain"] = draw.choice([16, 24])
    job = {
        "tp": tp,
        "groups": groups,
        "dp": draw.choice([groups, *(dp for dp in range(1, groups + 1) if groups % dp == 0)]),
        "placement": draw.choice(["orchestrated", "packed", "random"]),
        "collective": draw.choice(["all-reduce", "all-gather", "reduce-scatter", "all-to-all"]),
        "dp_bytes": draw.choice(["96KiB", "128KiB"]),
        "compute": draw.choice([0, 0.05, 0.1]),
    }
    return {"cluster": cluster, "job": job}


def _to_scale(draw: random.Random, scenario: Document) -> Document:
    """Any collective sends about as much. More would load the host, and less would pass in the shaper's burst."""
    job = scenario["job"] | {"tp_bytes": 1 << 20, "steps": 1}
    tp = run_once(scenario | {"job": job}, "flow")["tp"]
    gpu_bytes = tp["bytes"] / (job["tp"] * job["groups"])
    job["tp_bytes"] = round(1024 * draw.uniform(*_KIB_FROM_A_GPU) * 1024 / gpu_bytes) * 1024
    tp = run_once(scenario | {"job": job}, "flow")["tp"]
    tp_s = max(draw.uniform(*_TP_S), 8 * tp["bytes"] / _MOST_BPS)
    scenario = scenario | {"job": job, "slowdown": round(tp_s / tp["time_s"])}
    step_s = run_once(scenario, "flow")["step_s"]
    return scenario | {"job": job | {"steps": max(_FEWEST_STEPS, round(_HEALTHY_RUN_S / step_s))}}


def _cost_of_a_fault(draw: random.Random, job: Document) -> Document:
    cost = {"patience": draw.choice(["100ms", "500ms", "forever"])}
    if draw.random() < 0.3:
        cost["checkpoint_interval"] = draw.choice(["500ms", "1s"])
        cost["checkpoint_time"] = draw.choice([0, "50ms"])
        cost["restart_time"] = draw.choice(["200ms", "500ms"])
    if job["dp"] > 1 and draw.random() < 0.3:
        cost["state_bytes"] = draw.choice(["128KiB", "256KiB"])
    return cost


def _faults(draw: random.Random, scenario: Document) -> Document:
    cluster, faults = hbdlab.load_scenario(scenario).hardware(), []
    for _ in range(draw.choice([0, 1, 1, 1, 2, 2, 3])):
        at_s = round(draw.uniform(0, 0.6 * _HEALTHY_RUN_S), 3)
        faults.append(fault := replace(draw_fault(draw, cluster, _FAULTS), at_s=at_s))
        if (cure := undoing(fault)) and draw.random() < 0.6:
            faults.append(replace(cure, at_s=round(at_s + draw.uniform(0.2, 1.5), 3)))
    sections = {"faults": [fault_document(fault) for fault in sorted(faults, key=lambda fault: fault.at_s)]}
    if any(fault.kind == "hang" for fault in faults) and draw.random() < 0.7:
        sections["detector"] = {}
    return sections
