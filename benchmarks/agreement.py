"""The flow engine against the packet engine on random scenarios, as docs/reference/agreement.md quotes it.

A scenario agrees if its mean step time and its goodput on flows are both within 5% of those on packets. The first
valid packet run counts. A scenario that has none in three tries does not agree. It needs an idle machine.
"""

import json
import statistics
import sys
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor, as_completed
from contextlib import ExitStack
from multiprocessing import Manager
from pathlib import Path
from typing import NamedTuple

from agreement_scenarios import Document, agreement_scenario, run_once
from figures import report
from seeded_trials import trial_options

import hbdlab
from hbdlab.emulator.events import Event

TOLERANCE, AIM = 0.05, 0.95
TRIES = 3
FIRST_SEED = 3000
"""Lower seeds served to find a scale that three labs at once can carry, and to find faults of the lab."""


class Comparison(NamedTuple):
    """One try. A difference is the flow engine's figure over the packet engine's, less 1."""

    seed: int
    fabric: str
    has_faults: bool
    doubt: str
    """Why the packet run is not valid, or failed; empty if it counts."""
    step_time: float = 0.0
    goodput: float = 0.0
    same_groups: bool = False
    same_recoveries: bool = False
    misplaced: float | None = None

    @property
    def worst(self) -> float:
        return max(abs(self.step_time), abs(self.goodput))

    @property
    def agrees(self) -> bool:
        return not self.doubt and self.worst <= TOLERANCE

    def __str__(self) -> str:
        figures = f"step time {self.step_time:+.1%}, goodput {self.goodput:+.1%}"
        return f"seed {self.seed}, {self.fabric}: {figures}" + (f"; NOT VALID: {self.doubt}" if self.doubt else "")


class Measured(NamedTuple):
    result: Document
    loads: dict[str, list[int]]
    """The bytes on each link between the DCN's switches, up and down."""

    @property
    def step_s(self) -> float:
        """The whole run over its steps, so with all that faults cost."""
        return self.result["duration_s"] / self.result["steps_done"]

    @property
    def recoveries(self) -> list[tuple[str, str | None]]:
        return sorted(((each["fault"], each["ended_by"]) for each in self.result["recoveries"]), key=str)


def measure(scenario: Document, engine: str, started=lambda: None) -> Measured:
    loads = {}

    def watch(event: Event) -> None:
        record = event.record()
        if record["event"] == "started":
            started()
        elif record["event"] == "links":
            loads.update(record["bytes"])

    return Measured(run_once(scenario, engine, watch), loads)


def compare(seed: int, one_start_at_a_time) -> Comparison:
    """A lab's start fills a core. Two at once would leave none for the labs that are being timed."""
    with ExitStack() as starting:
        starting.enter_context(one_start_at_a_time)
        scenario = agreement_scenario(seed)
        about = seed, scenario["cluster"]["fabric"], bool(scenario["faults"])
        flow = measure(scenario, "flow")
        try:
            packet = measure(scenario, "packet", started=starting.close)
        except hbdlab.ExperimentError as error:
            return Comparison(*about, doubt=f"it failed: {error}")
    return Comparison(
        *about,
        doubt="" if packet.result["valid"] else " ".join(packet.result["warnings"]),
        step_time=flow.step_s / packet.step_s - 1,
        goodput=flow.result["goodput"]["share"] / packet.result["goodput"]["share"] - 1,
        same_groups=flow.result["groups"] == packet.result["groups"],
        same_recoveries=flow.recoveries == packet.recoveries,
        misplaced=misplaced_share(packet.loads, flow.loads),
    )


def misplaced_share(one: dict[str, list[int]], other: dict[str, list[int]]) -> float | None:
    """The share of the bytes between switches that the two engines put on different links."""
    pairs = [pair for link in one | other for pair in zip(one.get(link, (0, 0)), other.get(link, (0, 0)), strict=True)]
    totals = [sum(side) for side in zip(*pairs, strict=True)]
    return sum(abs(a / totals[0] - b / totals[1]) for a, b in pairs) / 2 if totals and all(totals) else None


def try_all(seeds: range, labs: int, most_tries: int, log: Path | None) -> list[list[Comparison]]:
    """Each scenario's tries, those in the log included. The third try has the machine to itself."""
    tries = defaultdict(list)
    for line in log.read_text().splitlines() if log and log.exists() else ():
        earlier = Comparison(**json.loads(line))
        tries[earlier.seed].append(earlier)
    for number in range(1, most_tries + 1):
        due = [seed for seed in seeds if len(tries[seed]) < number and all(each.doubt for each in tries[seed])]
        with Manager() as shared, ProcessPoolExecutor(labs if number < TRIES else 1) as pool:
            lock = shared.Lock()
            for done in as_completed([pool.submit(compare, seed, lock) for seed in due]):
                comparison = done.result()
                tries[comparison.seed].append(comparison)
                print(comparison, file=sys.stderr, flush=True)
                if log:
                    with log.open("a") as file:
                        print(json.dumps(comparison._asdict()), file=file)
    return [tries[seed] for seed in seeds]


def print_spread(valid: list[Comparison]) -> None:
    print("| Flows against packets | Lowest | 5th percentile | Median | 95th percentile | Highest | Within 5% |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name, key in (("Mean step time", "step_time"), ("Goodput", "goodput")):
        values = [getattr(each, key) for each in valid]
        cuts = statistics.quantiles(values, n=20, method="inclusive")
        spread = " | ".join(f"{value:+.1%}" for value in (min(values), cuts[0], cuts[9], cuts[18], max(values)))
        print(f"| {name} | {spread} | {sum(abs(value) <= TOLERANCE for value in values)} of {len(values)} |")
    groups, recoveries = sum(each.same_groups for each in valid), sum(each.same_recoveries for each in valid)
    print(f"\nThe same final groups in {groups}, and the same recoveries in {recoveries}, of {len(valid)}.")
    if shares := [each.misplaced for each in valid if each.misplaced is not None]:
        print(f"Bytes on other uplinks, in {len(shares)}: {statistics.median(shares):.1%} in the median.")


def print_by_sort(last: list[Comparison]) -> None:
    sorts = defaultdict(list)
    for each in last:
        sorts[f"`{each.fabric}`"].append(each)
        sorts["With faults" if each.has_faults else "With none"].append(each)
    print("\n| Scenarios | Agree |\n|---|--:|")
    for name, members in sorted(sorts.items()):
        print(f"| {name} | {sum(each.agrees for each in members)} of {len(members)} |")


def main() -> None:
    parser = trial_options(__doc__, count=100, of="scenarios", labs=3, seed=FIRST_SEED)
    parser.add_argument("--tries", type=int, choices=range(1, TRIES + 1), default=TRIES, help="for a valid packet run")
    parser.add_argument("--log", type=Path, help="keeps each try, so that a later call goes on from there")
    parser.add_argument("--show", action="store_true", help="print the first seed's scenario, and run nothing")
    options = parser.parse_args()
    if options.show:
        print(json.dumps(agreement_scenario(options.seed)))
        return
    tries = try_all(range(options.seed, options.seed + options.count), options.labs, options.tries, options.log)
    last = [each[-1] for each in tries]
    valid = [each for each in last if not each.doubt]
    if len(valid) > 1:
        print_spread(valid)
    print_by_sort(last)
    print("\nThose that do not agree:", *(each for each in last if not each.agrees), sep="\n  ")
    agreeing, repeats = sum(each.agrees for each in last), sum(map(len, tries)) - len(last)
    report(
        f"flows against packets, {len(last)} scenarios",
        f"{agreeing} agree; {repeats} runs were repeated as not valid; {len(last) - len(valid)} had no valid run",
        target=f"{AIM:.0%} within {TOLERANCE:.0%}",
        met=agreeing >= AIM * len(last),
    )


if __name__ == "__main__":
    main()
