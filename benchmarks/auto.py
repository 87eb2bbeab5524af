"""How near ``slowdown: auto`` comes to the least slowdown that is valid here, as in docs/reference/slowdown.md.

Each job runs with auto, and then with half of that until a run is not valid. It needs an idle machine.
"""

from figures import report

import hbdlab

JOBS = {
    "16 nodes, TP-8, 4 MiB": ({"nodes": 16}, {"tp": 8, "tp_bytes": "4MiB"}),
    "16 nodes, TP-16, 256 KiB": ({"nodes": 16}, {"tp": 16, "tp_bytes": "256KiB"}),
    "32 nodes, TP-16, 1 MiB": ({"nodes": 32}, {"tp": 16, "tp_bytes": "1MiB"}),
    "48 nodes, TP-32, 2 MiB": ({"nodes": 48}, {"tp": 32, "tp_bytes": "2MiB"}),
    "18 nodes of nvl-36, TP-12, 2 MiB": ({"nodes": 18, "fabric": "nvl-36"}, {"tp": 12, "tp_bytes": "2MiB"}),
}


def is_valid(scenario, slowdown):
    try:
        return hbdlab.run(scenario | {"slowdown": slowdown})["valid"]
    except hbdlab.InputError:  # refused as hopeless
        return False


def main():
    caution, valid = [], []
    for name, (cluster, job) in JOBS.items():
        scenario = {"cluster": cluster, "job": job | {"steps": 4}}
        result = hbdlab.run(scenario)
        chosen = least = result["scenario"]["slowdown"]
        while is_valid(scenario, least / 2):
            least /= 2
        caution.append(chosen / least)
        valid.append(result["valid"])
        print(f"{name}: auto took {chosen:,}, valid: {result['valid']}; the least valid is {least:,.0f}", flush=True)
    report(
        f"auto over the least valid slowdown, {len(JOBS)} jobs",
        f"{min(caution):g} to {max(caution):g} times, and valid in {sum(valid)}",
        target="at most 2 times, all valid",
        met=max(caution) <= 2 and all(valid),
    )


if __name__ == "__main__":
    main()
