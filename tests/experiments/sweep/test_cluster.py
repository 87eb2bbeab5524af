"""A real Dask scheduler and two worker processes, all on loopback."""

import os
import socket

import pytest

from hbdlab.core.errors import InputError, MachineError
from hbdlab.experiments.sweep import cluster, sweep

distributed = pytest.importorskip("distributed")


@pytest.fixture
def dask_cluster(tmp_path):
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(tmp_path)}
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, scheduler_kwargs=scheduler, **options) as started:
        yield started


def test_two_workers_share_the_points_and_give_the_rows_of_a_local_sweep(dask_cluster, scenario, placements, tmp_path):
    vary = {"job.groups": [1, 2, 3, 5], "cluster.k": [2, 3]}
    settings = [f"job.placement={placements}:in_company"]
    found = sweep(scenario, vary, settings=settings, scheduler=dask_cluster.scheduler_address)
    with distributed.Client(dask_cluster) as client:
        workers = set(client.run(os.getpid).values())
    assert set(map(int, (tmp_path / "calls").read_text().split())) == workers
    assert [row["groups"] for row in found["rows"]] == [1, 1, 2, 2, 3, 3, None, None]
    assert found == sweep(scenario, vary, settings=settings)


@pytest.mark.parametrize("address", ["foo://", "127.0.0.1", "127.0.0.1:port", "127.0.0.1:99999"])
def test_what_is_not_an_address_is_bad_input(scenario, address):
    with pytest.raises(InputError, match="write it like tcp://host:8786"):
        sweep(scenario, {"cluster.k": [2, 3]}, scheduler=address)


def test_a_scheduler_that_does_not_answer_is_named_and_nothing_is_written(scenario, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_S", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(MachineError, match=f"no Dask scheduler answered at {address}"):
            sweep(scenario, {"cluster.k": [2, 3]}, scheduler=address, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()
