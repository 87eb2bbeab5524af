"""What a collective asks of a GPU's ports on each fabric. Shapers, wire times and the load estimate share it."""

from typing import NamedTuple

from hbdlab.emulator.spec import RunSpec
from hbdlab.emulator.workloads.collectives import LINKS_THROUGH_A_SWITCH, collective_cost, stages
from hbdlab.emulator.workloads.graph import Collective
from hbdlab.emulator.workloads.staged import Exchange, Grid, StagedWorkload
from hbdlab.topologies.hbd.pooled import NoHbd, SwitchedDomains


class PortLoad(NamedTuple):
    """The work of the ports that set the pace."""

    ports: int
    sent_bytes: float
    """By each."""
    rate_bps: float
    stages: int
    """From how many GPUs to the next the last byte goes."""
    links_a_stage: int
    """At the least."""
    connections: int
    """That a GPU makes."""

    def least_s(self, hop_latency_s: float, share: float = 1.0) -> float:
        """The collective's time if nothing else is in its way, with ``share`` of the rate."""
        return 8 * self.sent_bytes / (self.rate_bps * share) + self.stages * self.links_a_stage * hop_latency_s


def tp_crosses_the_dcn(spec: RunSpec) -> bool:
    """Of several jobs, whether any one's does."""
    hbd = spec.cluster.hbd
    return any(hbd.crosses_the_dcn(each.job.demand.tp // hbd.gpus_per_node) for each in spec.each_job().values())


def tp_load(spec: RunSpec, collective: Collective) -> PortLoad:
    hbd, workload, kind, size = spec.cluster.hbd, spec.job.workload, collective.kind, collective.size_bytes
    ranks = workload.grid.tp if isinstance(workload, StagedWorkload) else spec.job.demand.tp
    relayed = not isinstance(hbd, NoHbd | SwitchedDomains)
    sent, links = collective_cost(kind, ranks, size, relayed=relayed)
    if hops := collective.first_hops:
        sent, links = sent * hops / stages(kind, ranks), links * hops // stages(kind, ranks)
    if relayed:
        return PortLoad(2, sent / 2, spec.hbd_bps / 2, links, links_a_stage=1, connections=2)
    rate_bps = spec.dcn_bps if tp_crosses_the_dcn(spec) else spec.hbd_bps
    if kind == "all-to-all" and hbd.domains and tp_crosses_the_dcn(spec):
        sent = size * (1 - len(hbd.gpus(hbd.domains[0])) / ranks)  # the rest leaves by the other port
    connections = ranks - 1 if kind == "all-to-all" else 1
    return PortLoad(1, sent, rate_bps, links // LINKS_THROUGH_A_SWITCH, LINKS_THROUGH_A_SWITCH, connections)


def as_collective(exchange: Exchange) -> Collective:
    """As the ranks take it. Their lanes make a send of it, whatever its kind."""
    kind = "all-gather" if exchange.kind == "send" else exchange.kind
    return Collective(exchange.role, "tp" if exchange.role == "tp" else "dp", kind, exchange.size_bytes)


def exchange_load(spec: RunSpec, grid: Grid, exchange: Exchange) -> PortLoad:
    """Before anybody is seated. So where a domain has room for several TP groups, it is taken to stay inside one."""
    if exchange.role == "tp":
        return tp_load(spec, as_collective(exchange))
    hbd, ranks = spec.cluster.hbd, party_ranks(grid, exchange)
    in_a_domain = hbd.domains and len(hbd.domains[0]) * hbd.gpus_per_node >= 2 * grid.tp
    rate_bps = spec.hbd_bps if in_a_domain else spec.dcn_bps
    connections = ranks - 1 if exchange.kind == "all-to-all" else 1
    in_a_row = 1 if exchange.kind in ("send", "all-to-all") else stages(exchange.kind, ranks)
    return PortLoad(1, connections * exchange.hop_bytes(ranks), rate_bps, in_a_row, LINKS_THROUGH_A_SWITCH, connections)


def connections_on_a_port(spec: RunSpec) -> int:
    """The most that one collective of any job sends by. Only an all-to-all through switches has several."""
    loads = []
    for alone in spec.each_job().values():
        if isinstance(workload := alone.job.workload, StagedWorkload):
            loads += [exchange_load(alone, workload.grid, exchange) for exchange in workload.exchanges]
        else:
            loads += [tp_load(alone, collective) for collective in workload.collectives("tp")]
    return max((load.connections // load.ports for load in loads), default=1)


def party_ranks(grid: Grid, exchange: Exchange) -> int:
    replicas = grid.dp * grid.cp // (grid.ep if exchange.experts else 1)
    return {"tp": grid.tp, "pp": 2, "cp": grid.cp, "ep": grid.ep, "dp": replicas}[exchange.role]
