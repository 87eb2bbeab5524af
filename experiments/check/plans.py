"""Which rings a check searches, and the stages that it plays on each."""

from dataclasses import dataclass
from random import Random

from hbdlab.core.errors import InputError
from hbdlab.experiments.check.options import Options
from hbdlab.experiments.check.script import steps_of
from hbdlab.experiments.check.search import RINGS, SMALL, Stage, basic_stages, full_stages
from hbdlab.experiments.scenario import Scenario, load_scenario
from hbdlab.topologies.hbd.khop import KHopRing

MOST_NODES = 512
_MOST_EXHAUSTIVE = 24
OWN_FAULTS = "the scenario's faults"
"""The name of the stage that plays the faults which a user's scenario lists."""


@dataclass(frozen=True)
class SearchPlan:
    """The stages that are played on one ring."""

    scenario: Scenario
    stages: list[Stage]


def make_plans(scenario: Scenario | None, options: Options) -> list[SearchPlan]:
    """One plan for the user's scenario, or else one for each of the default rings."""
    scenarios = [scenario] if scenario else [load_scenario(ring | {"seed": options.seed}) for ring in RINGS]
    plans = []
    for each in scenarios:
        ring = each.hardware().hbd
        if not isinstance(ring, KHopRing):
            raise InputError(
                f"cluster.fabric: {each.cluster.fabric} has no circuits, so there is no controller to check; "
                "add --set cluster.fabric=khop"
            )
        _check_size(ring, options)
        rng = Random(f"{options.seed} {ring.nodes} {ring.k}")
        if options.level == "basic":
            stages = basic_stages(ring, rng)
        else:
            exhaustive = options.exhaustive and (scenario is not None or ring.nodes <= SMALL)
            stages = full_stages(ring, rng, options.events // len(scenarios), exhaustive=exhaustive)
        plans.append(SearchPlan(each, _own_stages(each, options) + stages))
    return plans


def _check_size(ring: KHopRing, options: Options) -> None:
    most = _MOST_EXHAUSTIVE if options.exhaustive else MOST_NODES
    if ring.nodes > most:
        what = "--exhaustive" if options.exhaustive else "a check"
        raise InputError(f"cluster.nodes: {ring.nodes} is too many for {what}; use at most {most}")


def _own_stages(scenario: Scenario, options: Options) -> list[Stage]:
    """Only the faults that are listed one by one, since the search has random ones of its own."""
    listed = scenario.model_copy(update={"random_faults": None, "trace": None}).all_faults()
    return [Stage(OWN_FAULTS, steps_of(listed, options.quiet_s))] if listed else []
