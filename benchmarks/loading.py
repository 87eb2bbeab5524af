"""The loaders on both engines, as the table in docs/reference/data.md. Usage: loading.py [NAME]...

Each case is the data-loading example with some settings. It needs a machine on which packet labs run, left idle.
"""

import sys

from figures import report

from hbdlab.experiments.run.runner import run

TOLERANCE = 0.10
CASES = {
    **{loader: [f"data.loader={loader}"] for loader in ("download", "per-file", "concurrent", "shards")},
    **{f"striped-{servers}": [f"data.servers={servers}"] for servers in (2, 3, 4)},
    "node-fails": ["job.steps=10", "faults=[{at: 1.6s, fail: n1}]"],
    "server-restarts": ["data.faults=[{at: 0.8s, fail: s1}, {at: 2s, repair: s1}]"],
    "thin-uplinks": ["cluster.oversubscription=8", "job.placement=packed"],
    "thin-uplinks-short-dp": ["cluster.oversubscription=8", "job.placement=packed", "job.dp_bytes=32KiB"],
    "full-ports": ["data.rate=400Gbps", "data.samples=3840", "data.shard_samples=960"],
}
FIGURES = {"samples_per_s": "{:.1f}", "wait_share": "{:.0%}", "dp_slowdown": "{:.2f}"}


def main(names):
    if unknown := set(names) - CASES.keys():
        sys.exit(f"there is no case {unknown.pop()}; use {', '.join(CASES)}")
    print("| Case | Samples/s: packet | flow | GPUs wait: packet | flow | DP time over alone: packet | flow |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    errors, doubts = [], []
    for name in names or CASES:
        packet, flow = (run("data-loading", engine=engine, settings=CASES[name]) for engine in ("packet", "flow"))
        values = [(form, result["data"][key]) for key, form in FIGURES.items() for result in (packet, flow)]
        cells = ["" if value is None else form.format(value) for form, value in values]
        print(f"| {' | '.join([name, *cells])} |", flush=True)
        errors.append(abs(flow["data"]["samples_per_s"] / packet["data"]["samples_per_s"] - 1))
        doubts += [] if packet["valid"] else [f"{name}: {warning}" for warning in packet["warnings"]]
    print(*doubts, sep="\n")
    report(
        f"loading, flow against packets, {len(errors)} cases",
        f"samples a second within {max(errors):.1%}, {len(doubts)} doubts about the packet runs",
        target=f"within {TOLERANCE:.0%}",
        met=max(errors) <= TOLERANCE and not doubts,
    )


if __name__ == "__main__":
    main(sys.argv[1:])
