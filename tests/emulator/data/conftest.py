import pytest

from hbdlab.emulator.data.dataset import Dataset
from hbdlab.experiments.scenario import load_scenario, to_spec


@pytest.fixture(scope="session")
def dataset():
    """The dataset of a ``data`` section with these keys."""

    def make(seed=0, **keys):
        scenario = {"cluster": {"nodes": 8}, "job": {"tp": 4}, "seed": seed, "data": keys}
        return Dataset(to_spec(load_scenario(scenario), 1).extensions[0].data)

    return make
