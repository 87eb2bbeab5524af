"""Large packet labs all-reduce and fail over. Usage: largest.py OTHER/bin/python

1,024 GPUs run on this checkout and on 0.1.0, in turn. Then 4,096 run here, which 0.1.0 refuses.
"""

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from figures import report
from processes import run_measured


def fail_over(nodes: int, python: str = sys.executable) -> tuple[dict, float]:
    """The result, and the memory in GiB."""
    groups = nodes // 8 - 1
    scenario = {
        "cluster": {"nodes": nodes, "tors_per_pod": 16},
        "job": {"tp": 32, "groups": groups, "dp": 2, "steps": 1, "tp_bytes": "1MiB", "placement": "packed"},
        "faults": [{"at": "2s", "fail": "n1"}],
    }
    with TemporaryDirectory() as folder:
        result, seconds, gib = run_measured(scenario, Path(folder), python=python)
    tp, [recovery] = result["tp"], result["recoveries"]
    assert (len(result["groups"]), result["steps_done"], tp["wrong"]) == (groups, 1, 0)
    figures = [
        f"{gib:.2f} GiB, a start of {result['startup_s']:.1f} s and {seconds:.0f} s in all",
        f"{tp['busbw_bps'] / tp['ideal_bps']:.1%} of {tp['ideal_bps'] / 1e6:.2f} Mbit/s a GPU",
        f"outage {recovery['outage_ms']:.1f} ms",
        f"valid: {result['valid']}",
    ]
    report(f"{4 * nodes:,} GPUs, {python}", "; ".join(figures))
    time.sleep(10)  # the kernel frees namespaces after their last process has gone
    return result, gib


def main(other: str) -> None:
    (ours, our_gib), (theirs, their_gib) = fail_over(256), fail_over(256, other)
    share, gain = our_gib / their_gib, theirs["startup_s"] / ours["startup_s"]
    most = 1.3 / 5.3
    report("memory of 1,024 GPUs", f"{share:.3f} times", baseline=other, target=f"{most:.3f}", met=share <= most)
    report("their start", f"{gain:.1f} times faster", baseline=other, target="2.5 times", met=gain >= 2.5)
    largest, _ = fail_over(1024)
    report("4,096 GPUs fail over", "valid" if largest["valid"] else "not valid", target="valid", met=largest["valid"])


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[1:] else sys.exit(__doc__)
