import pytest

from hbdlab.core.errors import InputError
from hbdlab.experiments.place.hostfile import launcher_named, read_hosts, write_hostfile
from hbdlab.experiments.place.placing import Placement
from hbdlab.topologies.cluster import Cluster, Demand
from hbdlab.topologies.damage import Damage
from hbdlab.topologies.dcn.fattree import FatTree
from hbdlab.topologies.hbd.khop import KHopRing


@pytest.mark.parametrize(
    ("launcher", "expected"),
    [
        ("Open MPI", b"n0 slots=2\nn4 slots=2\nn1 slots=2\nn5 slots=2\n"),
        ("SLURM", b"n0\nn0\nn4\nn4\nn1\nn1\nn5\nn5\n"),
    ],
)
def test_hosts_are_listed_by_dp_set_and_not_by_place(tmp_path, launcher, expected):
    cluster = Cluster(KHopRing.standard(8, gpus_per_node=2), FatTree(8))
    placement = Placement(cluster, Demand(2, 4, 2), Damage(), ((4,), (5,), (0,), (1,)))
    write_hostfile(tmp_path / "hosts", placement, launcher_named(launcher))
    assert (tmp_path / "hosts").read_bytes() == expected


@pytest.mark.parametrize(
    "content",
    [
        b"a-1\nb.lab\n10.0.0.3",
        b"\xef\xbb\xbf# rack 1\r\n a-1 \r\n\r\nb.lab # spare\r\n10.0.0.3\r\n",
        b'"a-1";\n"b.lab";\n"10.0.0.3";\n;\n',
        b"a-1 slots=4\nb.lab slots=4 max_slots=4\n10.0.0.3\tslots=4\n",
        "a-1\nb.lab\n10.0.0.3\n".encode("utf-16"),
    ],
)
def test_host_names_are_read_however_they_were_saved(tmp_path, content):
    (tmp_path / "names").write_bytes(content)
    assert read_hosts(tmp_path / "names", 3) == ["a-1", "b.lab", "10.0.0.3"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a\nb\n", "names 2 hosts, and the cluster has 3 nodes"),
        ("a\nb\nA\n", "line 3: A is on line 1 too"),
        ("a\nb c\nd\n", "line 2: 'b c' is not a host name"),
    ],
)
def test_a_list_that_cannot_name_each_node_once_is_refused(tmp_path, content, message):
    (tmp_path / "names").write_text(content)
    with pytest.raises(InputError, match=message):
        read_hosts(tmp_path / "names", 3)
