import subprocess
import sys

import pytest

import hbdlab
from hbdlab.core.errors import InputError
from hbdlab.experiments.scenario import load_scenario, to_spec


def resolved(data, slowdown=1):
    return (
        to_spec(load_scenario({"cluster": {"nodes": 6}, "job": {"tp": 4}, "data": data}), slowdown).extensions[0].data
    )


def test_names_and_prices_are_read_as_people_type_them():
    keys = {"loader": "Per_File", "tors": "tor2, 0", "corrupt": "shard-000003.tar", "gpu_hour_cost": "$2.50"}
    data = resolved(keys | {"rate": "25GB/s", "faults": [{"at": "2s", "fail": "S0, s1"}]}, slowdown=1000)
    assert (data.loader, data.tors, data.corrupt, data.gpu_hour_cost) == ("per-file", (2, 0), (3,), 2.5)
    assert data.server_bps == 200e6
    assert list(map(str, data.faults)) == ["fail s0", "fail s1"]


@pytest.mark.parametrize(
    ("keys", "tors"), [({}, (0,)), ({"loader": "striped"}, (0, 1, 2, 0)), ({"servers": 3, "tors": [1]}, (1, 1, 1))]
)
def test_servers_go_round_the_tors(keys, tors):
    assert resolved(keys).tors == tors


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"loader": "shard"}, "data.loader: shard is not known; did you mean shards?"),
        ({"rate": 100}, "data.rate: 100 has no unit"),
        ({"batch": 0}, "data.batch: 0 is not allowed"),
        ({"sample_bytes": 0}, "data.sample_bytes: 0B is not allowed"),
        ({"stripe_bytes": 4}, "data.stripe_bytes: 4B is less than a block"),
        ({"corrupt": [16]}, "data.corrupt: there is no shard 16; use 0 to 15"),
        ({"tors": ["tor3"]}, "data.tors: there is no tor3; use tor0 to tor2"),
        ({"tors": [0, 1], "servers": 1}, "data.tors: 2 ToRs are listed for 1 server"),
        ({"faults": [{"at": 1, "fail": "s1"}]}, "data.faults[0].fail: there is no storage server 's1'; use s0"),
        ({"faults": [{"at": 1}]}, "data.faults[0]: an entry has either fail or repair"),
    ],
)
def test_a_bad_key_is_named(keys, message):
    with pytest.raises(InputError) as failure:
        resolved(keys)
    assert str(failure.value).startswith(message)


def test_the_resolved_scenario_runs_again_to_the_same_figures():
    faults = "data.faults=[{at: 1s, fail: [s0, s3]}, {at: 2s, repair: [s0, s3]}]"
    first = hbdlab.run("data-loading", engine="flow", settings=[faults])
    again = hbdlab.run(first["scenario"], engine="flow")
    assert first["scenario"]["data"]["servers"] == 4
    assert (again["scenario"], again["data"]) == (first["scenario"], first["data"])


def test_a_scenario_without_the_section_loads_no_loader():
    program = "import sys, hbdlab; print('data' in hbdlab.run('failover', engine='flow'), *sys.modules)"
    words = subprocess.run([sys.executable, "-P", "-c", program], capture_output=True, text=True, check=True).stdout
    assert words.startswith("False")
    assert [word for word in words.split() if "emulator.data." in word] == ["hbdlab.emulator.data.spec"]
