"""Kill one process of a run at a random moment, many times. Usage: kills.py [TIMES]"""

import json
import os
import random
import signal
import socket
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

from figures import report
from processes import family, kib, start

SCENARIO = {
    "cluster": {"nodes": 6, "dcn_rate": "6.4Tbps"},
    "slowdown": 256_000,
    "job": {"tp": 8, "groups": 2, "dp": 2, "steps": 10, "tp_bytes": "256KiB", "placement": "packed"},
    "faults": [{"at": "400ms", "fail": "n1"}, {"at": "1s", "repair": "n1"}],
}
VICTIMS = ("launcher", "controller", "hbd-agent", "rank-", "hbd-forkserver", "hbd-lab", "hbd-init", "hbd-sandbox")


def trial(seed: int) -> tuple[str, str]:
    """The victim, and how the run ended. An ending that starts with WRONG breaks the promise."""
    chance, victim = random.Random(seed), VICTIMS[seed % len(VICTIMS)]
    with TemporaryDirectory() as folder:
        process = start(SCENARIO, Path(folder))
        pids: list[int] = []
        time.sleep(chance.uniform(0, 3.5))
        while not pids and process.poll() is None:
            names = family(process.pid) | {process.pid: "launcher"}
            pids = [pid for pid, name in names.items() if name.startswith(victim)]
            time.sleep(0 if pids else 0.01)
        try:
            os.kill(chance.choice(pids), signal.SIGKILL)
        except (IndexError, ProcessLookupError):  # it had ended; try another moment
            process.communicate()
            return trial(seed + 1000 * len(VICTIMS))
        errors = process.communicate(timeout=60)[1]
        deadline = time.monotonic() + 10
        while any(kib(f"/proc/{pid}/status", "VmRSS") for pid in names):
            if time.monotonic() > deadline:
                return victim, "WRONG: a process was left"
            time.sleep(0.02)
        return victim, ending(process.returncode, errors, Path(folder, "out"))


def ending(status: int, errors: str, out: Path) -> str:
    result = json.loads((out / "result.json").read_text()) if (out / "result.json").exists() else None
    for line in (out / "events.jsonl").read_text().splitlines() if (out / "events.jsonl").exists() else ():
        json.loads(line)
    if status == -signal.SIGKILL:
        return "whole files and no process left"
    if status == 0 and result and result["steps_done"] == 10:
        return "finished"
    if status == 1 and result and result["error"] in errors and "Traceback" not in errors:
        return "a clear error and the results so far"
    return f"WRONG: status {status}, {errors[-600:]}"


def main() -> None:
    times, interfaces = int(sys.argv[1]) if sys.argv[1:] else 100, socket.if_nameindex()
    with ThreadPoolExecutor(2) as pool:
        endings = Counter(pool.map(trial, range(times)))
    for (victim, how), count in sorted(endings.items()):
        print(f"  {victim:12} {count:3}  {how}")
    wrong = sum(count for (_, how), count in endings.items() if how.startswith("WRONG"))
    wrong += socket.if_nameindex() != interfaces
    report(f"{times} kills", f"{wrong} ended badly or left something", target="none", met=not wrong)


if __name__ == "__main__":
    main()
