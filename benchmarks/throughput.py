"""The most all-reduce traffic that 16 nodes carry at 90% of ideal, beside bare sockets on the same kind of path."""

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


def most_bps(start_bps: float) -> float:
    """What is carried at the highest rate that is 90% used. Double or halve to bracket it, and bisect three times."""
    good, bad, carried, rate, bisections = 0.0, 0.0, 0.0, start_bps, 0
    while bisections <= 3:
        if (share := ranks_share(rate)) >= 0.9:
            good, carried = rate, share * rate
        else:
            bad = rate
        bisections += bool(good and bad)
        rate = (good * bad) ** 0.5 or 2 * good or bad / 2
    return carried


def main() -> None:
    ours_bps = most_bps(20e9)
    bare_bps = max(bare_sockets.carried_bps(times * ours_bps) for times in (1.5, 2, 3))
    measured = f"{ours_bps / 1e9:.1f} Gbit/s, {ours_bps / bare_bps:.0%}"
    baseline = f"bare sockets {bare_bps / 1e9:.1f} Gbit/s"
    report("traffic at 90% of ideal", measured, baseline=baseline, target="50%", met=ours_bps >= bare_bps / 2)


if __name__ == "__main__":
    main()
