"""A lab's parts, built and joined. It exists only inside a sandbox."""

import asyncio
import gc
import os
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

from hbdlab.emulator.events import Event
from hbdlab.emulator.job.groups import JobGroups
from hbdlab.emulator.packet.hbd import LabHbd
from hbdlab.emulator.packet.injector import LabInjector
from hbdlab.emulator.packet.journal import Journal
from hbdlab.emulator.packet.leftovers import Leftovers
from hbdlab.emulator.packet.machine.room import gpus_by_worker
from hbdlab.emulator.packet.network.capture import Capture
from hbdlab.emulator.packet.network.counters import Counters
from hbdlab.emulator.packet.network.links import LabNetwork
from hbdlab.emulator.packet.network.topo import ClusterTopo
from hbdlab.emulator.packet.network.tp_ports import tp_crosses_the_dcn
from hbdlab.emulator.packet.options import LabOptions
from hbdlab.emulator.packet.ranks.pool import Ranks
from hbdlab.emulator.packet.sandbox.syscalls import name_process, set_policy
from hbdlab.emulator.packet.scheduler import LabScheduler
from hbdlab.emulator.scheduling.shared_groups import SharedGroups
from hbdlab.emulator.spec import RunSpec
from hbdlab.emulator.workloads.staged import StagedWorkload

_Value = TypeVar("_Value")
_Hbd = TypeVar("_Hbd", bound=LabHbd, covariant=True)
_FLUSH_S = 0.02


class Lab(Generic[_Hbd]):
    """Make it in a process with one thread, then call ``run``. The parts do the work, and none knows the lab."""

    def __init__(
        self, spec: RunSpec, options: LabOptions, hbd: type[_Hbd], send: Callable[[list[Event]], None]
    ) -> None:
        name_process("hbd-lab")
        # The lab, the agent and the controller then finish a piece of work instead of interrupting one another.
        set_policy(os.SCHED_BATCH)
        self.spec = spec
        self.options = options
        self.scheduler = LabScheduler()
        self.journal = Journal(self.scheduler, send)
        self.emit = self.journal.emit
        self.groups = SharedGroups(spec) if spec.jobs else JobGroups(spec.job, spec.cluster, self.emit)

        # These fork, so they come before building the network, which uses threads.
        self.ranks = Ranks(gpus_by_worker(spec), self.scheduler.fail)
        self.hbd = hbd(spec, options, self.groups, self.scheduler, self.journal)
        self._capture = Capture(options.captures, options.logs.parent, self.journal.warn) if options.captures else None
        self.extensions = [each.create(spec, "packet") for each in spec.extensions]

        topo = ClusterTopo(spec)
        self.hbd.cable(topo)
        topo.add_dcn(spec)
        for extension in self.extensions:
            extension.cable(topo)
        self.network = LabNetwork(spec, topo)
        self.network.configure(beside=self.hbd.bring_up)
        self.leftovers = Leftovers(self.network)
        self.ranks.after_aborts = self.leftovers.discard
        self.counters = Counters(spec.cluster)
        if isinstance(workload := spec.job.workload, StagedWorkload):
            self.counters.tell_apart({"dp", *(exchange.role for exchange in workload.exchanges)})
        elif tp_crosses_the_dcn(spec):
            self.counters.tell_tp_from_dp()
        self.injector = LabInjector(
            spec, options, self.scheduler, self.network, self.hbd, self.ranks, self.groups, self.extensions, self.emit
        )

    @property
    def pending(self) -> bool:
        """Whether an extension may yet change the groups."""
        return any(extension.pending for extension in self.extensions)

    def run(self, work: Callable[[], Awaitable[_Value]]) -> _Value:
        """Start the switches and the ranks, and do ``work``. The death of any process of the lab ends it."""

        async def start_and_work() -> _Value:
            await self._start()
            return await work()

        self.scheduler.closing.callback(self.journal.flush, last=True)
        return self.scheduler.run(start_and_work)

    async def _start(self) -> None:
        closing = self.scheduler.closing
        if self._capture:
            closing.callback(self._capture.stop)
            await self._capture.start()
        self.hbd.start()
        self.scheduler.start_service(self._send_events())
        await self.ranks.start_all()
        for extension in self.extensions:
            await extension.start(self)
            closing.callback(extension.finish)
        gc.freeze()

    async def _send_events(self) -> None:
        while True:
            await asyncio.sleep(_FLUSH_S)
            if not self.injector.timing_a_recovery:
                self.journal.flush()
