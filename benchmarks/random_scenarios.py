"""Seeded random scenarios over every section of a scenario, small enough for the flow engine to run in a moment."""

import random
from typing import Any

Document = dict[str, Any]

_COLLECTIVES = ("all-reduce", "all-gather", "reduce-scatter", "all-to-all")
_LOADERS = ("download", "per-file", "concurrent", "shards", "striped")
_PLACEMENTS = ("orchestrated", "packed", "random", "paper")


def random_scenario(seed: int) -> Document:
    draw = random.Random(seed)
    cluster = _cluster(draw)
    scenario = {"seed": seed, "slowdown": 64000, "cluster": cluster, "job": _job(draw, cluster)}
    scenario["faults"] = [entry for _ in range(draw.randint(0, 4)) for entry in _fault(draw, cluster)]
    for key, chance, section in (
        ("timing", 0.4, _timing),
        ("random_faults", 0.3, _random_faults),
        ("trace", 0.1, _trace),
        ("nics", 0.2, _nics),
        ("data", 0.2, _data),
    ):
        if draw.random() < chance:
            scenario[key] = section(draw)
    return scenario


def _cluster(draw: random.Random) -> Document:
    cluster = {
        "nodes": draw.choice([6, 8, 9, 12, 16, 24, 40]),
        "gpus_per_node": draw.choice([4, 4, 8]),
        "k": draw.randint(1, 4),
        "nodes_per_tor": draw.choice([1, 2, 2, 3]),
        "tors_per_pod": draw.choice([1, 2, 4, 256]),
        "uplinks": draw.randint(1, 3),
        "oversubscription": draw.choice([1, 1, 2, 4]),
        "hop_latency": draw.choice([0, 0, "300us"]),
    }
    if cluster["nodes"] >= 12 and draw.random() < 0.1:
        cluster |= {"k": 4, "bundles": [[-1, -4], [1, 4]]}
    return cluster


def _job(draw: random.Random, cluster: Document) -> Document:
    nodes_in_a_group = draw.randint(1, 3)
    room = cluster["nodes"] // nodes_in_a_group
    groups = max(1, room - draw.randint(0, 2))
    job = {
        "tp": nodes_in_a_group * cluster["gpus_per_node"],
        "groups": groups,
        "dp": draw.randint(1, min(4, groups)),
        "placement": draw.choice(_PLACEMENTS),
        "steps": draw.choice([3, 10, 25]),
        "collective": draw.choice(_COLLECTIVES),
        "tp_bytes": draw.choice(["256KiB", "1MiB", "2MiB"]),
        "dp_bytes": draw.choice(["32KiB", "128KiB"]),
        "compute": draw.choice([0, 0, "130ms"]),
        "patience": draw.choice([0, "100ms", "500ms", "3s"]),
    }
    if draw.random() < 0.15:
        job |= {"checkpoint_interval": "1s", "restart_time": "300ms"}
    return job


def _fault(draw: random.Random, cluster: Document) -> list[Document]:
    """A fault, and more often than not its undoing."""
    node = draw.randrange(cluster["nodes"] - 1)
    name, fibre = f"n{node}", [f"n{node}", f"n{node + 1}"]
    struck, undone = draw.choice(
        [
            ({"fail": name}, {"repair": name}),
            ({"fail": name}, {"repair": name}),
            ({"fail": fibre}, {"repair": fibre}),
            ({"cut": fibre}, {"mend": fibre}),
            ({"slow": fibre, "to": "30%"}, {"mend": fibre}),
            ({"drain": name}, {"undrain": name}),
            ({"fail": "tor1"}, {"repair": "tor1"}),
            ({"fail": "agg0"}, {"repair": "agg0"}),
            ({"cut": ["tor0", "agg0"]}, {"mend": ["tor0", "agg0"]}),
            ({"slow": "agg0", "to": "20%"}, {"repair": "agg0"}),
            ({"slow": "tor0", "to": "50%"}, {"repair": "tor0"}),
            ({"lag": name, "by": "40ms"}, {"lag": name, "by": 0}),
            ({"restart": "controller"}, {"duplicate": name}),
        ]
    )
    at = draw.choice([0, 1, round(draw.uniform(0, 3), 3), round(draw.uniform(0, 3), 3)])
    if draw.random() < 0.4:
        return [{"at": at} | struck]
    return [{"at": at} | struck, {"at": round(at + draw.uniform(0, 2), 3)} | undone]


def _timing(draw: random.Random) -> Document:
    return {key: draw.choice([0, "3ms", "170ms"]) for key in ("detection", "switching", "convergence")}


def _random_faults(draw: random.Random) -> Document:
    parts = draw.sample(["node", "fibre", "switch", "uplink"], draw.randint(1, 4))
    return {"count": draw.randint(1, 5), "over": "4s", "repair_after": "700ms", "parts": ["node", *parts]}


def _trace(draw: random.Random) -> Document:
    return {"compress": 86400 * 20, "from_day": draw.randint(0, 100), "days": 100}


def _nics(draw: random.Random) -> Document:
    def policy(vfs: int, mtu: int) -> Document:
        selectors = {"nodeSelector": {"pool": "gpu"}, "nicSelector": {"vendor": "15b3"}}
        return {
            "apiVersion": "sriovnetwork.openshift.io/v1",
            "kind": "SriovNetworkNodePolicy",
            "metadata": {"name": "rdma"},
            "spec": {"resourceName": "rdma", "numVfs": vfs, "mtu": mtu, "isRdma": True} | selectors,
        }

    card = {"name": "eth1", "vendor": "15b3", "deviceID": "101d"}
    change = draw.choice([policy(16, 9000), policy(8, 4200)])
    return {
        "nodes": {"all": {"labels": {"pool": "gpu"}, "cards": [card]}},
        "policies": [policy(8, 9000)],
        "changes": [{"at": round(draw.uniform(0, 2), 2), "apply": [change]}],
        "order": draw.choice(["spread", "ring", "random"]),
        "max_unavailable": draw.randint(1, 4),
    }


def _data(draw: random.Random) -> Document:
    data = {
        "loader": draw.choice(_LOADERS),
        "samples": 256,
        "shard_samples": 32,
        "batch": draw.choice([2, 8]),
        "servers": draw.randint(1, 3),
        "latency": draw.choice(["5ms", "50ms"]),
    }
    if draw.random() < 0.3:
        data["faults"] = [{"at": "400ms", "fail": "s0"}, {"at": "1.3s", "repair": "s0"}]
    return data
