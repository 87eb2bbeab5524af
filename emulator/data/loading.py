"""The loaders beside a job, on either engine: a step waits for its batches, and a fault takes readers and servers."""

from abc import ABC, abstractmethod

from hbdlab.emulator.data.account import Account
from hbdlab.emulator.data.dataset import Dataset
from hbdlab.emulator.data.feed import Feed
from hbdlab.emulator.data.reads import Read
from hbdlab.emulator.data.spec import DataSpec, ServerFault
from hbdlab.emulator.events import Noted, Steps, WaitedForData
from hbdlab.emulator.extension import Extension, PlatformT
from hbdlab.emulator.job.engine import Engine, StepError
from hbdlab.emulator.spec import RunSpec
from hbdlab.topologies.health import Health


class Loading(Extension[PlatformT], ABC):
    needs_every_step = True

    def __init__(self, spec: RunSpec, data: DataSpec) -> None:
        self._spec, self._data = spec, data
        self._dataset = Dataset(data)
        self._feed = Feed(self._dataset, self._start_read, self._cancel_read)
        self._job_ended = False

    @abstractmethod
    def _start_read(self, read: Read) -> None:
        """Tell the feed, later, as its samples arrive."""

    @abstractmethod
    def _cancel_read(self, read: Read) -> None: ...

    @abstractmethod
    async def _strike_server(self, fault: ServerFault) -> None: ...

    async def start(self, platform: PlatformT) -> None:
        self.platform = platform
        self._account = Account(self._spec, self._data, self._feed, platform.emit)

    async def run(self) -> None:
        for fault in self._data.faults:
            await self.sleep_until(fault.at_s)
            self.platform.emit(Noted(self.platform.scheduler.now, "data", str(fault)))
            await self._strike_server(fault)

    async def before_step(self, engine: Engine) -> None:
        groups, now = self.platform.groups, engine.now
        began = now
        self._account.begin_waiting(now, len(groups))
        self._feed.regroup(groups)
        while not self._feed.ready:
            if not await engine.wait():
                raise StepError("has no data: the Fat-Tree has no path left for it")
            self._feed.regroup(groups)
            now = engine.now
        self._account.end_waiting(now, len(groups))
        if now > began:
            self.platform.emit(WaitedForData(now, began))
        self._feed.take()

    def after_step(self, steps: Steps) -> None:
        self._feed.commit(self.platform.groups)
        self._account.step_ended(steps, disturbed=self.platform.injector.health != Health())
        if steps.step == self._spec.job.steps:
            self._job_ended = True
            self._feed.stop()
            self._account.report(steps.t)

    def changed(self, health: Health) -> None:
        if not self._job_ended:
            self._feed.lose(health.without_ranks(self._spec.cluster.dcn))

    def finish(self) -> None:
        if not self._job_ended:
            self._account.report(self.platform.scheduler.now)
