"""Random faults and repairs on real packets, under load. Usage: soak.py [FAULTS] [SEED]

After each, the switches' own circuits must meet the checker's invariants, and probes must have crossed every ring.
"""

import asyncio
import os
import random
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from figures import report
from processes import family, kib

import hbdlab
from hbdlab.emulator.events import Steps
from hbdlab.emulator.job.runner import JobRunner
from hbdlab.emulator.packet.circuits.optical_ring import OpticalRing
from hbdlab.emulator.packet.collectives import PacketCollectives
from hbdlab.emulator.packet.lab import Lab
from hbdlab.emulator.packet.options import LabOptions
from hbdlab.emulator.packet.sandbox.launch import run_sandboxed
from hbdlab.experiments.check.invariants import Snapshot
from hbdlab.experiments.scenario import to_spec
from hbdlab.topologies.faults import Fault
from hbdlab.topologies.health import Health

SCENARIO = {
    "cluster": {"nodes": 16, "tors_per_pod": 4, "dcn_rate": "6.4Tbps"},
    "job": {"tp": 12, "groups": 4, "dp": 2, "tp_bytes": "64KiB", "dp_bytes": "32KiB", "patience": "10ms"},
}


def next_fault(chance: random.Random, lab: Lab, health: Health) -> Fault:
    ring = lab.spec.cluster.ring
    cures = [Fault(0, "repair", (node,)) for node in sorted(health.dead)]
    cures += [Fault(0, "mend", fibre=pair) for pair in sorted(health.cut)]
    if chance.random() < len(cures) / 6:
        return chance.choice(cures)
    if chance.random() < 0.02:
        return Fault(0, "restart")
    if chance.random() < 0.3:
        return Fault(0, "cut", fibre=chance.choice(sorted(set(ring.fibres()) - health.cut)))
    return Fault(
        0, "fail", tuple(chance.sample(sorted(set(range(ring.nodes)) - health.dead), chance.choice((1, 1, 2))))
    )


async def broken_invariants(lab: Lab) -> list[str]:
    """Empty once all hold; otherwise what is still wrong after three seconds."""
    deadline = time.monotonic() + 3
    while True:
        await asyncio.sleep(0.03)
        snapshot = Snapshot(lab.spec.cluster, lab.spec.job.demand, lab.injector.health, dict(lab.hbd.rings.circuits))
        wrong = [violation.message for violation in snapshot.violations()]
        if sorted(snapshot.groups) != [live.nodes for live in lab.hbd.rings.groups]:
            wrong.append("a ring is lit that no probe crossed")
        if not wrong or time.monotonic() > deadline:
            return wrong


async def footprint(lab: Lab) -> tuple[float, int]:
    """With everything repaired and running: MiB and descriptors of the processes that live through the soak."""
    health = lab.injector.health
    for cure in (Fault(0, "repair", tuple(health.dead)), *(Fault(0, "mend", fibre=pair) for pair in health.cut)):
        await lab.injector.inject(cure)
    await asyncio.sleep(2)
    lasting = [pid for pid, name in family(1).items() if not name.startswith("rank-")]
    descriptors = 0
    for pid in lasting:
        with suppress(OSError):
            descriptors += len(os.listdir(f"/proc/{pid}/fd"))
    return sum(kib(f"/proc/{pid}/status", "RssAnon") for pid in lasting) / 1024, descriptors


async def soak(count: int, seed: int, lab: Lab) -> dict:
    await lab.hbd.first_groups()
    lab.journal.begin()
    chance = random.Random(seed)
    found = {"wrong": 0, "broken": [], "footprints": []}

    def count_wrong(steps: Steps) -> None:
        found["wrong"] += steps.tp_wrong + steps.dp_wrong

    job = JobRunner(lab.spec.job, lab.groups, PacketCollectives(lab, repair_pending=lambda: True), count_wrong)
    lab.scheduler.start_service(job.run())
    for number in range(1, count + 1):
        await lab.injector.inject(fault := next_fault(chance, lab, lab.injector.health))
        if chance.random() < 0.8:  # otherwise the next falls in the middle of this one's repair
            found["broken"] += [f"{number}, {fault}: {wrong}" for wrong in await broken_invariants(lab)]
            await asyncio.sleep(chance.uniform(0, 0.15))
        if number % (count // 5) == 0:
            found["footprints"].append(await footprint(lab))
    return found | {"steps": job.steps_done}


def main() -> None:
    count, seed = map(int, [*sys.argv[1:], *("1000", "0")[len(sys.argv) - 1 :]])
    spec = to_spec(hbdlab.load_scenario(SCENARIO, [f"job.steps={10**9}"]), 256_000)
    with TemporaryDirectory() as logs:

        def in_the_sandbox(_: object) -> dict:
            lab = Lab(spec, LabOptions(Path(logs)), OpticalRing, lambda events: None)
            return lab.run(partial(soak, count, seed, lab))

        found = run_sandboxed(in_the_sandbox)
    print(*found["broken"][:10], sep="\n")
    outcome = f"{found['steps']} steps, {found['wrong']} wrong elements, {len(found['broken'])} broken invariants"
    report(f"{count} faults and repairs", outcome, target="none", met=not found["wrong"] and not found["broken"])
    mib, descriptors = zip(*found["footprints"], strict=True)
    sizes = ", ".join(f"{size:.1f}" for size in mib)
    report("MiB after each fifth", sizes, target="no growth, within 2%", met=mib[-1] <= 1.02 * mib[0])
    report("descriptors", ", ".join(map(str, descriptors)), target="no growth", met=descriptors[-1] <= descriptors[0])


if __name__ == "__main__":
    main()
