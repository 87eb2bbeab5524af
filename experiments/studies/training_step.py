"""One training step by arithmetic alone: the workload's own costs, added up as if no two exchanges met on a link."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from hbdlab.emulator.workloads.staged import Exchange, Part, Work
from hbdlab.emulator.workloads.training.costs import Block, step_costs
from hbdlab.emulator.workloads.training.gpu import GPU_TYPES, GpuType
from hbdlab.emulator.workloads.training.memory import fullest_bytes
from hbdlab.emulator.workloads.training.plan import TrainingPlan
from hbdlab.emulator.workloads.training.transformer import Transformer
from hbdlab.experiments.studies.pipeline_formula import BlockSeconds, Pipeline

RING_NODE_GPUS = 4
_ON_THE_GPU = ("compute", "tp", "cp", "ep")


@dataclass(frozen=True)
class Hardware:
    gpu: GpuType = GPU_TYPES["h100"]
    hbd_bps: float = 6.4e12
    dcn_bps: float = 400e9
    domain: int | None = None
    """The GPUs behind one switch, as in a DGX. None is a K-Hop Ring, which has no such limit and no switch."""

    def exchange_s(self, exchange: Exchange, plan: TrainingPlan) -> float:
        """TP has the HBD. The rest has it only inside a domain, or on the ring inside a node."""
        hbd_bytes_s = self.hbd_bps * self.gpu.hbd_efficiency / 8
        dcn_bytes_s = self.dcn_bps * self.gpu.dcn_efficiency / 8
        ranks, apart = _partners(exchange, plan)
        near = ranks if exchange.role == "tp" else min(ranks, max(1, (self.domain or RING_NODE_GPUS) // apart))
        near_hops, far_hops = near - 1, ranks - near
        if exchange.kind != "all-to-all":  # round a ring, a GPU sends to one other
            near_hops, far_hops = min(near_hops, 1), min(far_hops, 1)
        return exchange.startup_s + exchange.hop_bytes(ranks) * max(near_hops / hbd_bytes_s, far_hops / dcn_bytes_s)


def _partners(exchange: Exchange, plan: TrainingPlan) -> tuple[int, int]:
    """How many GPUs take part, and how far apart they sit."""
    if exchange.experts:
        return plan.dp * plan.cp // plan.ep, plan.tp * (plan.ep if plan.cp == 1 else 1)
    return {
        "tp": (plan.tp, 1),
        "cp": (plan.cp, plan.tp),
        "ep": (plan.ep, plan.tp * plan.cp),
        "dp": (plan.dp * plan.cp, plan.tp),
        "pp": (2, plan.tp * plan.cp * plan.dp),
    }[exchange.role]


class StepEstimate(NamedTuple):
    plan: TrainingPlan
    seconds: dict[str, float]
    """Where the busiest stage's time goes: compute, tp, cp, ep, pp, bubble and dp."""
    memory_bytes: float
    mfu: float

    @property
    def step_s(self) -> float:
        return sum(self.seconds.values())


class StepFormula:
    """Each figure is worked out when it is first asked for, so a search can drop a plan early."""

    def __init__(self, model: Transformer, plan: TrainingPlan, hardware: Hardware) -> None:
        self.plan, self._model, self._hardware = plan, model, hardware
        self._micro_batches = plan.micro_batches(model)
        self._costs = step_costs(model, plan, hardware.gpu)

    @cached_property
    def memory_bytes(self) -> float:
        return fullest_bytes(self._costs, self.plan, self._micro_batches)

    @cached_property
    def pipeline(self) -> Pipeline:
        # Layers that are alike are one object, and so are timed once.
        blocks = {id(block): block for chunk in self._costs.chunks for block in chunk}
        timed = {key: self._block_seconds(block) for key, block in blocks.items()}
        chunks = [[timed[id(block)] for block in chunk] for chunk in self._costs.chunks]
        send_s = self._hardware.exchange_s(self._costs.send, self.plan) if self.plan.pp > 1 else 0.0
        return Pipeline(chunks, self._costs.optimiser_s, send_s, self._micro_batches)

    def estimate(self) -> StepEstimate:
        """DP's part is what the step would save if DP took no time, and PP's what it would then save without sends."""
        whole, plan = self.pipeline, self.plan
        no_dp = whole._replace(chunks=[[each._replace(gather=0, scatter=0) for each in own] for own in whole.chunks])
        step_s, no_dp_s, no_sends_s = whole.seconds(), no_dp.seconds(), no_dp._replace(send_s=0.0).seconds()
        stage = max(range(plan.pp), key=whole.busy_s)
        blocks = [block for chunk in self._costs.chunks[stage :: plan.pp] for block in chunk]
        spent = self._spent([part for block in blocks for part in block.forward + block.backward])
        seconds = {kind: self._micro_batches * each for kind, each in spent.items()}
        seconds["compute"] += self._costs.optimiser_s[stage]
        seconds["bubble"] = max(0.0, no_sends_s - sum(seconds.values()))
        seconds |= {"pp": max(0.0, no_dp_s - no_sends_s), "dp": max(0.0, step_s - no_dp_s)}
        ideal_s = self._model.flops_per_token * self._model.tokens / (plan.grid.gpus * self._hardware.gpu.flops)
        return StepEstimate(plan, seconds, self.memory_bytes, mfu=ideal_s / sum(seconds.values()))

    def _block_seconds(self, block: Block) -> BlockSeconds:
        passes = (sum(self._spent(parts).values()) for parts in (block.forward, block.backward))
        gather, scatter = (sum(map(self._exchange_s, each)) for each in (block.gather, block.scatter))
        return BlockSeconds(next(passes), next(passes), gather, scatter)

    def _spent(self, parts: Sequence[Part]) -> dict[str, float]:
        """An exchange counts for as long as it outlasts the work beside it."""
        spent = dict.fromkeys(_ON_THE_GPU, 0.0)
        for part, following in pairwise([*parts, None]):
            if isinstance(part, Work):
                spent["compute"] += part.seconds
            elif part:
                hidden_s = following.seconds if isinstance(following, Work) and following.beside else 0.0
                spent[part.role] += max(0.0, self._exchange_s(part) - hidden_s)
        return spent

    def _exchange_s(self, exchange: Exchange) -> float:
        return self._hardware.exchange_s(exchange, self.plan)
