"""The flow engine against the packet engine, as the table in docs/reference/flow.md. Usage: agreement.py [NAME]...

Each scenario runs once on each engine, with nothing changed. It needs a machine on which packet labs run, left idle.
"""

import sys

from figures import report

from hbdlab.experiments.run.runner import run

TOLERANCE, AIM = 0.10, 0.05
COMMON = {
    # Slow links and small buffers, because the time that ranks take to fill and check theirs is the host's.
    "cluster": {"nodes": 8, "tors_per_pod": 2, "hbd_rate": "25Mbps", "dcn_rate": "6.25Mbps"},
    "slowdown": 1,
    "job": {"tp": 8, "groups": 2, "steps": 4, "tp_bytes": "1MiB", "dp_bytes": "256KiB"},
}
SCENARIOS = {
    "all-reduce": ("two TP-8 groups", []),
    "all-gather": ("one TP-32 group", ["job.collective=all-gather", "job.tp=32", "job.groups=1", "job.tp_bytes=2MiB"]),
    "reduce-scatter": (
        "8 GPUs a node, 200 ms of compute",
        ["job.collective=reduce-scatter", "cluster.gpus_per_node=8", "cluster.nodes=4", "job.compute=200ms"],
    ),
    "all-to-all": ("TP-16, relayed", ["job.collective=all-to-all", "job.tp=16", "job.groups=1"]),
    "local-dp": ("four groups, DP under the ToRs", ["job.groups=4", "job.dp=2"]),
    "ecmp": ("DP-4 across pods, with collisions", ["job.groups=4", "job.dp=4", "job.placement=random", "job.steps=3"]),
    "oversubscribed": (
        "DP across ToRs at 4:1",
        ["job.dp=2", "job.placement=packed", "cluster.oversubscription=4", "job.steps=3"],
    ),
    "bypass": ("TP-12 with DP; a node dies", ["job.tp=12", "job.dp=2", "faults=[{at: 1.3s, fail: n1}]"]),
    "slow-fibre": (
        "a fibre slows to 40%",
        ["job.placement=packed", "faults=[{at: 0.8s, slow: [n0, n1], to: 40%}]"],
    ),
    "no-spare": (
        "K=1; a group waits for a repair",
        [
            "cluster={nodes: 4, k: 1, hbd_rate: 25Mbps}",
            "job.steps=6",
            "faults=[{at: 0.8s, fail: n1}, {at: 2s, repair: n1}]",
        ],
    ),
    "wiring": (
        "bundles [[-1, -4], [1, 4]]; a fibre is cut",
        [
            *("cluster.nodes=10", "cluster.bundles=[[-1, -4], [1, 4]]", "job.placement=packed"),
            "faults=[{at: 0.8s, cut: [n0, n1]}]",
        ],
    ),
    "random-faults": (
        "K=3; three nodes die and return",
        ["cluster.k=3", "job.steps=6", "random_faults={count: 3, over: 3s, repair_after: 1s}"],
    ),
    "dead-agg": (
        "an aggregation switch dies under DP",
        ["job.dp=2", "job.placement=packed", "faults=[{at: 1.3s, fail: agg0}]"],
    ),
    "dead-tor": ("a ToR dies; both groups bypass it", ["job.tp=12", "job.dp=2", "faults=[{at: 1.3s, fail: tor1}]"]),
}


def measure(engine, settings):
    """The result, the mean step time, and the bytes on each link of the Fat-Tree."""
    loads = {}

    def watch(record):
        if record["event"] == "links":
            loads.update(record["bytes"])

    result = run(COMMON, engine=engine, settings=settings, watch=watch)
    return result, result["duration_s"] / result["steps_done"], loads


def misplaced_share(one, other):
    """The share of the bytes between switches that the two engines put on different links."""
    pairs = [pair for link in one | other for pair in zip(one.get(link, (0, 0)), other.get(link, (0, 0)), strict=True)]
    totals = [sum(side) for side in zip(*pairs, strict=True)]
    return sum(abs(a / totals[0] - b / totals[1]) for a, b in pairs) / 2 if one and other else None


def main(names):
    if unknown := set(names) - SCENARIOS.keys():
        sys.exit(f"there is no scenario {unknown.pop()}; use {', '.join(SCENARIOS)}")
    print("| Scenario | What it has | Packet step | Flow step | Difference | Final groups | Bytes on other uplinks |")
    print("|---|---|--:|--:|--:|---|--:|")
    errors, agreed, doubts = [], [], []
    for name in names or SCENARIOS:
        words, settings = SCENARIOS[name]
        (packet, packet_s, packet_loads), (flow, flow_s, flow_loads) = (
            measure(e, settings) for e in ("packet", "flow")
        )
        errors.append(flow_s / packet_s - 1)
        agreed.append(flow["groups"] == packet["groups"])
        doubts += [] if packet["valid"] else [f"{name}: {warning}" for warning in packet["warnings"]]
        misplaced = misplaced_share(packet_loads, flow_loads)
        cells = name, words, f"{packet_s * 1e3:.0f} ms", f"{flow_s * 1e3:.0f} ms", f"{errors[-1]:+.1%}"
        cells += "same" if agreed[-1] else "DIFFERENT", "" if misplaced is None else f"{misplaced:.1%}"
        print(f"| {' | '.join(cells)} |", flush=True)
    worst = max(map(abs, errors))
    print(*doubts, sep="\n")
    report(
        f"flow against packets, {len(errors)} scenarios",
        f"step time within {worst:.1%}, {sum(abs(error) <= AIM for error in errors)} within {AIM:.0%}, "
        f"same groups in {sum(agreed)}, {len(doubts)} doubts about the packet runs",
        target=f"within {TOLERANCE:.0%}, same groups",
        met=worst <= TOLERANCE and all(agreed) and not doubts,
    )


if __name__ == "__main__":
    main(sys.argv[1:])
