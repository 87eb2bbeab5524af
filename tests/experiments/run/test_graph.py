import re
from collections import Counter, defaultdict
from pathlib import Path

import networkx as nx
import pytest

import hbdlab
from hbdlab.experiments.scenario import to_spec


def scenario(tp=8, **cluster):
    return {"cluster": {"nodes": 10, **cluster}, "job": {"tp": tp}}


def lab_topo(source):
    """In the order of ``Lab.__init__``. Nothing is started."""
    pytest.importorskip("mininet")
    from hbdlab.emulator.data.hosts import add_hosts
    from hbdlab.emulator.packet.circuits.cabling import cable_ring
    from hbdlab.emulator.packet.network.topo import ClusterTopo
    from hbdlab.emulator.packet.rivals.cabling import cable_rival

    loaded = hbdlab.load_scenario(source)
    spec = to_spec(loaded, slowdown=1)
    topo = ClusterTopo(spec)
    if loaded.cluster.fabric == "khop":
        cable_ring(topo, spec.cluster.ring)
    else:
        cable_rival(topo, spec)
    topo.add_dcn(spec)
    for extension in spec.extensions:
        add_hosts(topo, extension.data)
    return topo


def assert_is_what_the_lab_builds(source):
    graph, topo = hbdlab.graph(source), lab_topo(source)
    assert set(graph) == set(topo.nodes())
    assert {name for name, kind in graph.nodes(data="kind") if kind in ("gpu", "server")} == set(topo.hosts())
    built = defaultdict(list)
    for one, other, info in topo.links(withInfo=True):
        built[frozenset((one, other))].append(info["ends"][0])
    assert set(map(frozenset, graph.edges)) == set(built)
    for one, other, edge in graph.edges(data=True):
        ends = built[frozenset((one, other))]
        assert edge["links"] == len(ends)
        if "hop" in edge:  # The lab shapes the GPUs' ports, and leaves the fibres alone.
            continue
        assert edge["rate_bps"] == pytest.approx(sum(end.rate_bps for end in ends))
        assert edge["network"] == ("hbd" if ends[0].hbd else "dcn")


@pytest.mark.parametrize("dcn", ["fat-tree", "rail"])
@pytest.mark.parametrize(
    "cluster",
    [
        {"k": 1},
        {"k": 2, "tors_per_pod": 2, "uplinks": 3, "oversubscription": 2},
        {"k": 3, "nodes_per_tor": 3},
        {"k": 4, "gpus_per_node": 8},
        {"k": 4},
        {"k": 2, "nodes": 3},
        {"bundles": [[-1, -3], [1, 3]]},
        {"fabric": "sip-ring", "tp": 12},
        {"fabric": "sip-ring", "tp": 4},
        {"fabric": "fat-tree"},
        {"fabric": "dgx", "gpus_per_node": 8},
        {"fabric": "nvl-36"},
        {"fabric": "switch", "domain": 16},
        {"fabric": "big-switch"},
    ],
    ids=str,
)
def test_the_graph_has_the_names_links_and_rates_of_the_packet_lab(cluster, dcn):
    assert_is_what_the_lab_builds(scenario(dcn=dcn, **cluster))


def test_storage_servers_hang_under_their_tors():
    assert_is_what_the_lab_builds("data-loading")


def test_the_figures_of_the_first_example_are_those_worked_out_by_hand():
    graph = hbdlab.graph("failover")
    kinds = Counter(kind for _, kind in graph.nodes(data="kind"))
    assert kinds == {"gpu": 32, "node": 8, "tor": 4, "agg": 4, "core": 4}
    assert graph.nodes["n5g2"] == {"kind": "gpu", "node": "n5"}
    assert graph.nodes["tor2"] == {"kind": "tor", "pod": 1, "rail": 0}
    assert graph.edges["n7", "n1"] == {"network": "hbd", "hop": 2, "links": 2, "rate_bps": 6.4e12}
    assert graph.edges["n5g2", "tor1"] == {"network": "dcn", "links": 1, "rate_bps": 400e9}


@pytest.mark.parametrize("k", [1, 2, 3])
def test_settings_apply_and_it_takes_2k_nodes_to_part_the_ring(k):
    graph = hbdlab.graph("failover", settings=[f"cluster.k={k}"])
    assert nx.node_connectivity(graph.subgraph(f"n{node}" for node in range(8))) == 2 * k


@pytest.mark.parametrize(("fabric", "islands"), [("tpuv4", [129]), ("tpuv3", [16] * 8), ("dojo", [16] * 8)])
def test_a_fabric_that_only_the_flow_engine_runs_has_its_pod_or_its_tiles(fabric, islands):
    graph = hbdlab.graph(scenario(tp=16, nodes=32, fabric=fabric))
    hbd = nx.Graph((one, other) for one, other, network in graph.edges(data="network") if network == "hbd")
    assert list(map(len, nx.connected_components(hbd))) == islands


def test_faults_and_network_cards_leave_the_graph_alone():
    plain = hbdlab.load_scenario("rolling-nics").model_copy(update={"nics": None})
    faulty = hbdlab.graph("rolling-nics", settings=["faults=[{at: 0s, fail: n1}]"])
    assert nx.utils.graphs_equal(faulty, hbdlab.graph(plain))


@pytest.mark.parametrize(
    ("cluster", "message"),
    [
        ({"nodes": 200_000}, "cluster.nodes: 800,000 GPUs are above a graph's limit of 524,288; use at most 131,072"),
        ({"nodes": 20_000, "uplinks": 64}, "cluster.uplinks: the DCN would have 803,840 links"),
    ],
)
def test_a_cluster_too_large_for_networkx_is_refused(cluster, message):
    with pytest.raises(hbdlab.InputError, match=message):
        hbdlab.graph(scenario(**cluster))


def test_the_manuals_example_prints_what_its_comments_say(capsys):
    page = (Path(__file__).parents[3] / "docs/reference/mininet.md").read_text(encoding="utf-8")
    example = re.findall(r"```python\n(.*?)```", page, re.DOTALL)[-1]
    exec(example, {})
    assert capsys.readouterr().out.split() == re.findall(r"# (\d+)", example) == ["6", "4"]
