"""A packet- and flow-level network emulator of InfiniteHBD.

    result = hbdlab.run("failover", settings=["cluster.k=3"])

Only the names in ``__all__`` are public. Each is imported when it is first used, so the command line starts at once.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hbdlab.controllers.openflow.base import Controller
    from hbdlab.core.errors import ExperimentError, HbdlabError, InputError, MachineError
    from hbdlab.experiments.check import check
    from hbdlab.experiments.run.graph import graph
    from hbdlab.experiments.run.runner import run
    from hbdlab.experiments.run.standing_lab import with_lab
    from hbdlab.experiments.scenario import Scenario, load_scenario
    from hbdlab.experiments.sweep import sweep
    from hbdlab.topologies.damage import Damage

__version__ = "0.1.0"
__all__ = [
    "Controller",
    "Damage",
    "ExperimentError",
    "HbdlabError",
    "InputError",
    "MachineError",
    "Scenario",
    "check",
    "graph",
    "load_scenario",
    "run",
    "sweep",
    "with_lab",
]
_HOMES = {
    "Controller": "controllers.openflow.base",
    "Damage": "topologies.damage",
    "Scenario": "experiments.scenario",
    "check": "experiments.check",
    "graph": "experiments.run.graph",
    "load_scenario": "experiments.scenario",
    "run": "experiments.run.runner",
    "sweep": "experiments.sweep",
    "with_lab": "experiments.run.standing_lab",
} | {name: "core.errors" for name in __all__ if name.endswith("Error")}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
