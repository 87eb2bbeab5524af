import json

import pytest

from hbdlab.core.errors import InputError
from hbdlab.topologies.cluster import Cluster, Demand
from hbdlab.topologies.dcn.fattree import FatTree
from hbdlab.topologies.dcn.rail import RailOptimized
from hbdlab.topologies.hbd.khop import KHopRing
from hbdlab.topologies.wiring import read_wiring, wiring_document

CLUSTER, DEMAND = Cluster(KHopRing.standard(8), FatTree(8, tors_per_pod=2)), Demand(8, 2, 2)


def test_the_wiring_file_numbers_ports_as_documented():
    document = wiring_document(CLUSTER, DEMAND)
    assert [document[key] for key in ("format", "k", "closed", "tp", "groups")] == [1, 2, True, 8, 2]
    node = document["nodes"][0]
    assert [node[key] for key in ("name", "dpid", "tor", "pod")] == ["n0", 1, 0, 0]
    assert node["bundles"][0] == {
        "gpu_ports": [11, 12],
        "paths": [
            {"to": "n7", "hop": -1, "ports": [13, 14], "peer_ports": [23, 24]},
            {"to": "n6", "hop": -2, "ports": [15, 16], "peer_ports": [25, 26]},
        ],
    }


@pytest.mark.parametrize("left_out", [(), ("hops", "rails", "nodes_per_tor", "tors_per_pod")])
def test_a_wiring_file_reads_back(tmp_path, left_out):
    document = {key: value for key, value in wiring_document(CLUSTER, DEMAND).items() if key not in left_out}
    (tmp_path / "wiring.json").write_text(json.dumps(document))
    assert read_wiring(tmp_path / "wiring.json") == (CLUSTER, DEMAND)


def test_on_rails_the_wiring_file_tells_any_controller_which_nodes_share_their_tors(tmp_path):
    cluster = Cluster(KHopRing.standard(16), RailOptimized(16, tors_per_pod=8, gpus_per_node=4))
    document = wiring_document(cluster, DEMAND)
    assert (document["rails"], document["nodes_per_tor"]) == (4, 8)
    assert [node["tor"] for node in document["nodes"]] == [0, 1] * 8
    (tmp_path / "wiring.json").write_text(json.dumps(document))
    assert read_wiring(tmp_path / "wiring.json") == (cluster, DEMAND)


def test_a_later_format_is_refused(tmp_path):
    (tmp_path / "wiring.json").write_text('{"format": 2}')
    with pytest.raises(InputError, match="format 2"):
        read_wiring(tmp_path / "wiring.json")
