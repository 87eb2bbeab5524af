"""The live lab's state as text."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from hbdlab.emulator.packet.network.devices import DCN_DEVICE
from hbdlab.emulator.shell.interactive import Recovery
from hbdlab.emulator.shell.packet_path import Hop
from hbdlab.topologies.cluster import Cluster
from hbdlab.topologies.health import Health
from hbdlab.topologies.nodes import node_name

Sent = Mapping[tuple[str, str], int]


def table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Whole numbers line up on the right."""
    every = [columns, *rows]
    numeric = [isinstance(cell, int) for cell in every[-1]]
    cells = [[f"{cell:,}" if isinstance(cell, int) else str(cell) for cell in row] for row in every]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    aligns = [str.rjust if right else str.ljust for right in numeric]
    return "\n".join(
        "  ".join(align(cell, width) for align, cell, width in zip(aligns, row, widths, strict=True)).rstrip()
        for row in cells
    )


def node_of(host: str) -> str:
    return host.partition("g")[0]


def rings(cluster: Cluster, health: Health, groups: list[list[str]], closed: list[list[str]], gpus: bool) -> str:
    lines, number_of = [], {frozenset(group): number for number, group in enumerate(groups)}
    for ring in closed:
        nodes = list(dict.fromkeys(map(node_of, ring)))
        if (number := number_of.get(frozenset(nodes))) is None:
            lines.append(f"a ring of {len(ring)} GPUs, not a TP group: {' '.join(nodes)}")
        else:
            lines.append(f"group {number}: {' '.join(groups[number])}")
        if gpus:
            lines.append(f"  {' '.join(ring)}")
    used = {cluster.ring.node(node_of(gpu)) for ring in closed for gpu in ring}
    useless = health.damage(cluster).nodes
    lists = {
        "in no ring": map(node_name, sorted(set(range(cluster.ring.nodes)) - used - useless)),
        "dead": [*map(node_name, sorted(health.dead)), *sorted(health.dead_switches)],
        "alive but of no use": map(node_name, sorted(useless - health.dead)),
        "cut": [*map(_link, sorted(health.cut)), *map(_link, sorted(health.cut_uplinks))],
        "slow": [
            f"{_link(part)} ({share:.0%})"
            for part, share in (*health.slow_fibres.items(), *health.slow_in_the_dcn.items())
        ],
    }
    lines = lines or ["no ring is lit"]
    return "\n".join(lines + [f"{label}: {text}" for label, items in lists.items() if (text := " ".join(items))])


def _link(part: str | tuple[int, int] | tuple[str, str]) -> str:
    return part if isinstance(part, str) else "-".join(node_name(end) if isinstance(end, int) else end for end in part)


def circuits(states: Iterable[Mapping[str, Any]], dead: set[str]) -> str:
    rows = []
    for each in states:
        flows, state = each["circuits"], each["state"]
        shown = [f"{a}<->{b}" if (b, a) in flows else f"{a}->{b}" for a, b in flows if a < b or (b, a) not in flows]
        if state not in ("dark", "loopback", "illegal"):
            state = f"path to {state}{'' if each['carries'] else ', no light'}"
        rows.append((each["node"], each["bundle"], "dead" if each["node"] in dead else state, " ".join(shown)))
    return table(("node", "bundle", "state", "circuits"), rows)


def recovery(found: Recovery) -> str:
    if found is None:
        return "No group broke."
    if found["outage_ms"] is None:
        return f"Groups broken: {found['groups_touched']}. No new ring was lit."
    labels = {"detect_ms": "detected", "rewire_ms": "rewired", "outage_ms": "carrying light"}
    times = [f"{label} at {found[key]:.1f} ms" for key, label in labels.items() if found[key] is not None]
    return f"Groups touched: {found['groups_touched']}; {', '.join(times)}."


def path(hops: Sequence[Hop], target: str) -> str:
    rows = [(number, hop.node, hop.arrived or "", hop.left or "") for number, hop in enumerate(hops)]
    text = table(("hop", "at", "in", "out"), rows)
    if hops[-1].node != target:
        return text
    return f"{text}\nDelivered over {'the Fat-Tree' if hops[-1].arrived == DCN_DEVICE else 'the ring'}."


def tors(cluster: Cluster, health: Health, groups: list[list[str]], sent: Sent) -> str:
    roles = {node: f"group {number}" for number, group in enumerate(groups) for node in group}
    roles |= dict.fromkeys(map(node_name, health.dead), "dead")
    rows = []
    for number in range(cluster.tree.tors):
        tor, uplinks = f"tor{number}", [link for link in cluster.tree.links() if link[0] == f"tor{number}"]
        nodes = [f"{node} ({roles.get(node, 'idle')})" for node in map(node_name, cluster.tree.nodes_under(number))]
        working = [link[1] for link in uplinks if health.uplink_share(link)]
        state = "dead" if tor in health.dead_switches else " ".join(working) or "none"
        from_gpus = sum(count for (near, far), count in sent.items() if far == tor and near.startswith("n"))
        rows.append((tor, ", ".join(nodes), state, from_gpus, sum(sent[link] for link in uplinks)))
    return table(("ToR", "nodes", "uplinks", "bytes from GPUs", "bytes sent up"), rows)


def counters(cluster: Cluster, sent: Sent) -> str:
    fibres = [(node_name(one), node_name(other)) for one, other in cluster.ring.fibres()]
    links = [(link, sent[link], sent[link[::-1]]) for link in (*fibres, *cluster.tree.links())]
    rows = [("-".join(link), there, back) for link, there, back in links if there or back]
    optical = sum(there + back for _, there, back in links[: len(fibres)])
    electrical = sum(count for (near, far), count in sent.items() if near.startswith("n") and far.startswith("tor"))
    totals = f"On fibres: {optical:,} bytes. From GPUs into the Fat-Tree: {electrical:,} bytes."
    return f"{table(('link', 'bytes there', 'bytes back'), rows)}\n{totals}" if rows else totals
