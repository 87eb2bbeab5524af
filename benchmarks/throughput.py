"""The most all-reduce traffic that 16 nodes carry at 90% of ideal, beside bare sockets on the same kind of path."""

from collections.abc import Callable

import bare_sockets
from figures import report

import hbdlab

GPUS, TP = 64, 8


def ranks_share(total_bps: float) -> float:
    gpu_bps = total_bps / GPUS
    size = round(gpu_bps / 8 * 0.5) // 64 * 64  # a collective of about a second
    job = {"tp": TP, "steps": 3, "tp_bytes": size}
    tp = hbdlab.run({"cluster": {"nodes": 16}, "slowdown": 6.4e12 / gpu_bps, "job": job})["tp"]
    assert tp["wrong"] == 0
    share = tp["busbw_bps"] / tp["ideal_bps"]
    print(f"  the ranks at {total_bps / 1e9:.1f} Gbit/s: {share:.1%}", flush=True)
    return share


def most_bps(share_at: Callable[[float], float], start_bps: float) -> float:
    """The highest rate that is 90% used. Double or halve to bracket it, then bisect three times."""
    good, bad, rate = 0.0, 0.0, start_bps
    while not (good and bad):
        if share_at(rate) >= 0.9:
            good, rate = rate, 2 * rate
        else:
            bad, rate = rate, rate / 2
    for _ in range(3):
        rate = (good * bad) ** 0.5
        good, bad = (rate, bad) if share_at(rate) >= 0.9 else (good, rate)
    return good


def main() -> None:
    allowed_bps = most_bps(ranks_share, 20e9)
    ours_bps = 0.9 * allowed_bps  # all that is sure to have been carried
    bare_bps = max(bare_sockets.carried_bps(times * allowed_bps) for times in (1.5, 2, 3))
    measured = f"{ours_bps / 1e9:.1f} Gbit/s carried of {allowed_bps / 1e9:.1f} allowed, {ours_bps / bare_bps:.0%}"
    baseline = f"bare sockets {bare_bps / 1e9:.1f} Gbit/s"
    report("traffic at 90% of ideal", measured, baseline=baseline, target="50%", met=ours_bps >= bare_bps / 2)


if __name__ == "__main__":
    main()
