"""Whether a model's step is small enough for packets, from its sizes alone."""

from hbdlab.core.errors import InputError
from hbdlab.core.units import format_duration, format_size
from hbdlab.emulator.packet.machine import room
from hbdlab.emulator.packet.network.tp_ports import exchange_load
from hbdlab.emulator.spec import RunSpec
from hbdlab.emulator.workloads.staged import Part, StagedWorkload, Track, Work
from hbdlab.emulator.workloads.training.workload import Training

LONGEST_STEP_S = 600.0


def estimated_step_s(spec: RunSpec, training: Training) -> float:
    """The spec's workload may hold fewer micro-batches, since the whole graph can take long to make.

    It is the busiest stage's passes or sends with the bubble, or else its DP, and nothing contends.
    """
    workload, plan = spec.job.workload, training.plan
    assert isinstance(workload, StagedWorkload)

    def part_s(part: Part) -> float:
        if isinstance(part, Work):
            return part.seconds
        return part.startup_s + exchange_load(spec, plan.grid, part).least_s(spec.hop_latency_s)

    distinct = {id(chain.parts): chain.parts for chain in workload.chains}
    parts_s = {key: sum(map(part_s, parts)) for key, parts in distinct.items()}

    def busiest_s(*tracks: Track) -> float:
        stages = [0.0] * plan.pp
        for chain in workload.chains:
            if chain.track in tracks:
                stages[chain.stage] += parts_s[id(chain.parts)]
        return max(stages)

    held = 1 + max(chain.micro_batch for chain in workload.chains)
    turns = plan.micro_batches(training.model) + (plan.pp - 1) / plan.interleave
    pipeline_s = max(busiest_s("forward", "backward"), busiest_s("send")) / held * turns
    return max(pipeline_s, busiest_s("gather", "scatter")) + busiest_s("optimiser")


def check_model_size(spec: RunSpec, name: str, step_s: float, slowdown: float) -> None:
    needed, available = room.memory_needed(spec), room.memory_available()
    if step_s <= LONGEST_STEP_S and needed <= available:
        return
    cause = f"at slowdown {slowdown:,.0f} a step would take about "
    cause += format_duration(step_s, 2)
    if step_s > LONGEST_STEP_S:
        cause += f" (the limit is {format_duration(LONGEST_STEP_S)})"
    if spec.job.steps > 1:
        cause += f" and the job's {spec.job.steps:,} steps {format_duration(step_s * spec.job.steps, 2)}"
    if needed > available:
        cause += f", and the ranks would need {format_size(needed, 2)} where {format_size(available, 2)} are free"
    cure = "use --engine flow, or a model and rates as small as those of the example tiny-model"
    raise InputError(f"job.model: {name} is too large for the packet engine: {cause}; {cure}")
