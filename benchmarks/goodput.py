"""Goodput on packets against the flow engine, as the table in docs/reference/goodput.md. Usage: goodput.py [NAME]...

Each scenario runs once on each engine, with nothing changed. It needs a machine on which packet labs run, left idle.
"""

import sys

from figures import report

import hbdlab

TOLERANCE = 0.05
COMMON = {
    "cluster": {"nodes": 8, "tors_per_pod": 2, "hbd_rate": "25Mbps", "dcn_rate": "6.25Mbps"},
    "slowdown": 1,
    "job": {"tp": 12, "groups": 2, "dp": 2, "steps": 8, "compute": "100ms", "tp_bytes": "1MiB", "dp_bytes": "128KiB"},
}
N1_DIES = "faults=[{at: 2.2s, fail: n1}]"
N1_RETURNS = "faults=[{at: 2.2s, fail: n1}, {at: 4s, repair: n1}]"
RESTARTS = "job.checkpoint_interval=2s", "job.restart_time=1s"
SCENARIOS = {
    "healthy": ("no fault", []),
    "bypass": ("a node dies", [N1_DIES]),
    "early": ("a node dies in the first step", ["faults=[{at: 0.3s, fail: n1}]"]),
    "no-spare": ("the job goes on without a group", ["cluster.nodes=6", N1_DIES]),
    "synchronous": ("it waits for the repair", ["cluster.nodes=6", "job.patience=forever", N1_RETURNS]),
    "rollback": ("checkpoints of 200 ms, and a restart", [*RESTARTS, "job.checkpoint_time=200ms", N1_DIES]),
    "state": ("the spare fetches 1 MiB a GPU", ["job.state_bytes=1MiB", N1_DIES]),
    "slow-fibre": ("a fibre slows to 40%", ["job.placement=packed", "faults=[{at: 2.2s, slow: [n0, n1], to: 40%}]"]),
    "dead-tor": ("a ToR dies with two nodes", ["faults=[{at: 2.2s, fail: tor1}]", "cluster.k=3"]),
    "random": ("three nodes die and return", ["cluster.k=3", "random_faults={count: 3, over: 5s, repair_after: 1s}"]),
    "sip-ring": ("a fixed ring waits for the repair", ["cluster.fabric=sip-ring", *RESTARTS, N1_RETURNS]),
    "switch": (
        "a domain's switch dies and returns",
        ["cluster.fabric=switch", "cluster.domain=16", "faults=[{at: 2.2s, fail: hbd0}, {at: 4s, repair: hbd0}]"],
    ),
    "fat-tree": ("TP over the DCN; a node dies", ["cluster.fabric=fat-tree", "job.tp_bytes=256KiB", N1_DIES]),
    "rail": ("a Rail-Optimized DCN; a node dies", ["cluster.dcn=rail", "job.placement=packed", N1_DIES]),
}


def main(names):
    if unknown := set(names) - SCENARIOS.keys():
        sys.exit(f"there is no scenario {unknown.pop()}; use {', '.join(SCENARIOS)}")
    print("| Scenario | What happens | Packets | Flows | Difference | Verdicts |")
    print("|---|---|--:|--:|--:|---|")
    errors, agreed, doubts = [], [], []
    for name in names or SCENARIOS:
        words, settings = SCENARIOS[name]
        packet, flow = results = [hbdlab.run(COMMON, engine=engine, settings=settings) for engine in ("packet", "flow")]
        on_packets, on_flows = (result["goodput"]["share"] for result in results)
        verdicts = [[(each["fault"], each["ended_by"]) for each in result["recoveries"]] for result in (packet, flow)]
        errors.append(on_packets / on_flows - 1)
        agreed.append(verdicts[0] == verdicts[1])
        doubts += [] if packet["valid"] else [f"{name}: {warning}" for warning in packet["warnings"]]
        cells = name, words, f"{on_packets:.1%}", f"{on_flows:.1%}", f"{errors[-1]:+.1%}"
        print(f"| {' | '.join(cells)} | {'same' if agreed[-1] else 'DIFFERENT'} |", flush=True)
    worst = max(map(abs, errors))
    print(*doubts, sep="\n")
    report(
        f"goodput on packets against flows, {len(errors)} scenarios",
        f"within {worst:.1%}, same verdicts in {sum(agreed)}, {len(doubts)} doubts about the packet runs",
        target=f"within {TOLERANCE:.0%}, same verdicts",
        met=worst <= TOLERANCE and all(agreed) and not doubts,
    )


if __name__ == "__main__":
    main(sys.argv[1:])
