"""Runs on an existing Dask cluster."""

from collections.abc import Generator, Iterator, Mapping
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Any

from hbdlab.core.errors import ExperimentError, InputError, MachineError
from hbdlab.experiments.sweep.task import SweepTask, TaskOutcome, carry_out, failure

CONNECT_S = 10


@contextmanager
def connect(address: str) -> Iterator[Any]:
    """A Dask client."""
    try:
        from distributed import Client
        from distributed.comm import get_address_host_port
    except ImportError:
        raise MachineError("--scheduler: Dask is not installed; run pip install 'hbdlab[dask]'") from None
    try:
        host, port = get_address_host_port(address)
    except ValueError:
        host, port = "", 0
    if not host or not 0 < port < 1 << 16:
        raise InputError(f"--scheduler: {address!r} is not an address; write it like tcp://host:8786")
    try:
        client = Client(address, timeout=CONNECT_S, set_as_default=False)
    except (TypeError, RuntimeError) as error:
        raise MachineError(f"--scheduler: {error}; check Dask's own settings for {address}") from None
    except OSError:
        cure = "check the address, or leave it out to use this machine's cores"
        raise MachineError(f"--scheduler: no Dask scheduler answered at {address} in {CONNECT_S} s; {cure}") from None
    try:
        yield client
    finally:
        client.close()


def on_a_cluster(client: Any, tasks: Mapping[str, SweepTask]) -> Generator[tuple[str, TaskOutcome], None, None]:
    """Each task's key and outcome as it ends."""
    from distributed import as_completed

    address = client.scheduler.address
    futures = client.map(carry_out, list(tasks.values()), key="hbdlab", pure=False)
    keys = dict(zip(futures, tasks, strict=True))
    for future in as_completed(futures, loop=client.loop):
        try:
            outcome = future.result()
        except (CancelledError, OSError):
            raise MachineError(
                f"--scheduler: the connection to {address} was lost; run the same command again to resume"
            ) from None
        except Exception as error:  # the workers that tried it died, or lack hbdlab
            outcome = failure(ExperimentError(f"on the cluster: {type(error).__name__}: {error}"))
        yield keys[future], outcome
