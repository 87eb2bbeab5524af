"""What runs in the lab when it has several jobs: each on its own ranks, all on one event loop and one DCN."""

import asyncio
from copy import copy
from dataclasses import replace
from functools import cache, partial
from typing import Any

from hbdlab.controllers.sharing import Held, JobDemand
from hbdlab.core.errors import ExperimentError
from hbdlab.emulator.events import Steps, Traffic
from hbdlab.emulator.extension import Task
from hbdlab.emulator.flow.jobs.solo import SoloSteps
from hbdlab.emulator.job.any_runner import AnyRunner
from hbdlab.emulator.job.runner import JobRunner, StepHooks
from hbdlab.emulator.packet.collectives import PacketCollectives
from hbdlab.emulator.packet.hbd import LabHbd
from hbdlab.emulator.packet.job_traffic import TrafficByJob
from hbdlab.emulator.packet.lab import Lab
from hbdlab.emulator.packet.monitor import Monitor, ProgressWatch
from hbdlab.emulator.packet.network.tp_ports import tp_crosses_the_dcn
from hbdlab.emulator.packet.program.runner import ProgramRunner
from hbdlab.emulator.packet.sandbox.namespaces import WIND_UP
from hbdlab.emulator.packet.timetable import inject_on_time
from hbdlab.emulator.packet.training import get_ready
from hbdlab.emulator.scheduling.job_queue import JobQueue
from hbdlab.emulator.scheduling.shared_groups import SharedGroups
from hbdlab.emulator.scheduling.tenant import Tenant
from hbdlab.topologies.health import Health

_POLL_S = 0.02


class LabJobs:
    def __init__(self, lab: Lab[LabHbd]) -> None:
        assert isinstance(lab.groups, SharedGroups)
        self._lab, self._groups = lab, lab.groups
        self._queue = JobQueue(lab.spec, self._groups, self, lab.emit)
        self._traffic = TrafficByJob(lab.counters, lab.spec.cluster)
        self.solo = SoloSteps(lab.spec)
        self.seats: list[LabSeat] = []

    @property
    def now(self) -> float:
        return self._lab.scheduler.now

    def ask(self, demands: list[JobDemand]) -> None:
        self._lab.hbd.announce(demands, self._hand_out)

    def seat(self, tenant: Tenant) -> "LabSeat":
        self.seats.append(LabSeat(self._lab_of(tenant), tenant, self))
        self._traffic.follow(tenant)
        return self.seats[-1]

    def left(self, seat: "LabSeat") -> None:
        """Its last bytes are counted before another job can have its nodes."""
        self._sampled(self._lab.counters.sample(self.now)[0])
        self.seats.remove(seat)

    async def run(self) -> None:
        """Returns when the jobs have ended, and the faults have struck and been dealt with."""
        lab, queue, scheduler = self._lab, self._queue, self._lab.scheduler
        self.ask([])
        queue.advance(0.0)
        await lab.hbd.first_groups()
        await asyncio.gather(*(self._get_ready(tenant) for tenant in queue.tenants.values() if tenant.rings))
        lab.counters.reset()
        self._traffic.reset()
        lab.journal.begin()
        self._groups.allotment_is_final = True
        queue.begin()
        scheduler.loop.add_signal_handler(WIND_UP, scheduler.fail, ExperimentError("the run was interrupted"))
        Monitor(lab, self._sampled).start()
        scheduler.closing.callback(queue.close)
        faults, arrivals = asyncio.create_task(inject_on_time(lab)), asyncio.create_task(self._advance_on_time())
        await asyncio.gather(faults, self._until_all_have_ended(faults, arrivals))
        while not self._is_at_rest():
            await asyncio.sleep(_POLL_S)
        queue.raise_if_any_failed()

    async def _get_ready(self, tenant: Tenant) -> None:
        lab = self._lab_of(tenant)
        await get_ready(lab, PacketCollectives(lab, repair_pending=lambda: False))
        tenant.groups.forget_listeners()

    async def _advance_on_time(self) -> None:
        scheduler = self._lab.scheduler
        for moment in self._queue.moments[1:]:
            await scheduler.sleep_until((scheduler.started_at or 0.0) + moment)
            self._queue.advance(moment)

    async def _until_all_have_ended(self, faults: asyncio.Task[None], arrivals: asyncio.Task[None]) -> None:
        while not self._queue.is_over:
            if arrivals.done():
                arrivals.result()
            if self._is_at_rest():
                self._groups.allotment_is_final = True
                self._groups.deal(self.now)
                if faults.done() and arrivals.done() and all(seat.is_stuck for seat in self.seats):
                    self._queue.give_up_on_one()
            await asyncio.sleep(_POLL_S)
        arrivals.cancel()  # only resizes of jobs that have ended are left

    def _is_at_rest(self) -> bool:
        return not self._lab.scheduler.busy and self._lab.hbd.settled()

    def _hand_out(self, at: float, owned: Held) -> None:
        groups = self._groups
        groups.allotted, groups.allotment_is_final = owned, False
        before, after = set(groups), set(groups.all_allotted())
        groups.change(at, before - after, after - before)

    def _lab_of(self, tenant: Tenant) -> Lab[LabHbd]:
        """The same hardware, as one job sees it."""
        own = copy(self._lab)
        own.spec, own.groups, own.emit = self._lab.spec.alone(tenant.job), tenant.groups, tenant.emit
        return own

    def _sampled(self, total: Traffic) -> None:
        sent = self._traffic.share_out(total)
        for seat in list(self.seats):
            seat.watch.sampled(sent[seat.tenant.name])


class LabSeat(StepHooks):
    def __init__(self, lab: Lab[LabHbd], tenant: Tenant, jobs: LabJobs) -> None:
        """``lab`` is as this job sees it."""
        self._lab, self.tenant, self._jobs = lab, tenant, jobs
        self.uses_the_dcn = tenant.job.talking_groups > 1 or tp_crosses_the_dcn(lab.spec)
        self._met_another = False
        # Only the queue can tell that nothing is still to come, since another job may yet end.
        engine = PacketCollectives(lab, repair_pending=lambda: True)
        estimate = cache(partial(jobs.solo.step_s, tenant.job, list(tenant.groups)))
        self.runner: AnyRunner = (
            ProgramRunner(lab, engine, lambda: True, [self], tenant.name)
            if tenant.job.program
            else JobRunner(tenant.job, tenant.groups, engine, tenant.emit, [self], estimate)
        )
        self.watch = ProgressWatch(lab, self.runner, self._fail)
        self._task: asyncio.Task[None] | None = None
        self._is_left = False
        for other in jobs.seats if self.uses_the_dcn else ():
            if other.uses_the_dcn:
                self._met_another = other._met_another = True

    @property
    def may_be_slowed(self) -> bool:
        groups, none = self.tenant.groups, frozenset[Any]()
        ailing = replace(groups.health, dead=none, drained=none, cut=none) != Health()  # those three slow nothing
        return self._met_another or ailing or len(groups) < self.tenant.job.demand.groups

    @property
    def is_stuck(self) -> bool:
        groups = self.tenant.groups
        return (groups.too_few or bool(groups.hung)) and not groups.awaits_one(self._jobs.now)

    def after_step(self, steps: Steps) -> None:
        others = (seat for seat in self._jobs.seats if seat is not self)
        self._met_another = self.uses_the_dcn and any(seat.uses_the_dcn for seat in others)

    def start(self, work: Task) -> None:
        self._task = self._lab.scheduler.start_service(work)

    def catch_up(self) -> None:
        """Real time is never behind."""

    def leave(self) -> None:
        self._is_left = True
        self._jobs.left(self)
        if self._task and self._task is not asyncio.current_task(self._lab.scheduler.loop):
            self._task.cancel()

    def _fail(self, error: ExperimentError) -> None:
        """Not at once: this may come from the middle of a change of groups."""

        def fail() -> None:
            if not self._is_left:
                self.tenant.fail(str(error))

        self._lab.scheduler.loop.call_soon(fail)
