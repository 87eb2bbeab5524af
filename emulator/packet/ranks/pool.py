"""The ranks, seen from the lab: the workers that serve them, and the collectives under way on them."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial
from itertools import count

from hbdlab.core.errors import ExperimentError
from hbdlab.emulator.packet.ranks.lanes import RingLanes
from hbdlab.emulator.packet.ranks.orders import Abort, Fate, Order, RankReport
from hbdlab.emulator.packet.ranks.ring_run import RingRun
from hbdlab.emulator.packet.ranks.worker import serve_ranks
from hbdlab.emulator.packet.sandbox.children import Channel, spawn
from hbdlab.emulator.packet.sandbox.outbox import Outbox
from hbdlab.emulator.workloads.graph import Collective
from hbdlab.topologies.nodes import Gpu

_ABORT_DELAY_S = 0.002
"""Closing sockets keeps a core in the kernel, so the repair of the ring goes first."""


class _WorkerProcess:
    def __init__(self, name: str) -> None:
        self._name, self._end = name, spawn(name, serve_ranks)
        self._orders = Outbox(self._end)

    def listen(self, receive: Callable[[list[RankReport]], None], fail: Callable[[Exception], None]) -> None:
        cure = "check that the machine has memory to spare"
        lost = ExperimentError(f"the ranks' process {self._name} ended, and no fault of the scenario did it; {cure}")
        self._loop = asyncio.get_running_loop()
        Channel(self._end, receive, partial(fail, lost))

    def tell(self, gpu: Gpu, order: Order | Abort | Fate) -> None:
        """All that it is told in one turn of the loop goes together."""
        if not self._orders.unsent:
            self._loop.call_later(_ABORT_DELAY_S if isinstance(order, Abort) else 0, self._orders.deliver)
        self._orders.put((gpu, order))


class Ranks:
    def __init__(self, gpus_by_worker: Sequence[Sequence[Gpu]], fail: Callable[[Exception], None]) -> None:
        """It forks, so make it before any thread starts."""
        self._fail = fail
        self._workers = [_WorkerProcess(f"hbd-ranks-{number}") for number in range(len(gpus_by_worker))]
        self._worker_of = {gpu: self._workers[number] for number, gpus in enumerate(gpus_by_worker) for gpu in gpus}
        self._living: set[Gpu] = set()
        self._starting: dict[Gpu, asyncio.Future[None]] = {}
        self._frozen: set[Gpu] = set()
        self._runs: dict[Gpu, dict[int, RingRun]] = defaultdict(dict)
        """Each GPU's latest, by port."""
        self._serials = count(1)
        self.after_aborts: Callable[[Collection[RingRun], Collection[RingRun]], None] = lambda aborted, under_way: None
        """Called when the aborted runs' ranks have all stopped. No run starts between an abort and this."""
        self._aborted: list[RingRun] = []
        self._stopping: Counter[Gpu] = Counter()
        """The aborts that each rank has yet to answer."""
        self._unsent: dict[RingRun, list[tuple[Gpu, Order]]] = {}

    async def start_all(self) -> None:
        for worker in self._workers:
            worker.listen(self._receive, self._fail)
        await self.start(self._worker_of)

    async def start(self, gpus: Iterable[Gpu]) -> None:
        """Returns when each of these GPUs has a rank that is ready."""
        for gpu in gpus:
            self._starting[gpu] = asyncio.get_running_loop().create_future()
            self._worker_of[gpu].tell(gpu, "start")
        await asyncio.gather(*self._starting.values())

    def kill(self, gpus: Iterable[Gpu]) -> None:
        for gpu in gpus:
            self._tell(gpu, "kill")
            self._living.remove(gpu)
            self._runs.pop(gpu, None)
            del self._stopping[gpu]
            self._frozen.discard(gpu)
        self._send_orders()

    def freeze(self, gpus: Iterable[Gpu]) -> None:
        """Stop these GPUs' ranks where they stand, and let all others go on. Their sockets stay open."""
        frozen = self._living.intersection(gpus)
        for gpu in frozen ^ self._frozen:
            self._tell(gpu, "freeze" if gpu in frozen else "thaw")
        self._frozen = frozen
        self._send_orders()

    def run(
        self, ring: RingLanes, collective: Collective, port: int, epoch: int, changed: Callable[[RingRun], object]
    ) -> RingRun:
        """Start a collective. ``changed`` is called when it has connected, ended or failed."""
        kind, size = collective.kind, collective.size_bytes
        run = RingRun(next(self._serials), port, set(ring), changed, ring)
        orders = self._unsent[run] = []
        for gpu, lanes in ring.items():
            self._runs[gpu][port] = run
            orders.append((gpu, Order(run.serial, port, epoch, kind, size, len(ring), lanes, collective.first_hops)))
        self._send_orders()
        return run

    def abort(self, run: RingRun) -> None:
        if run.done:
            return
        self._unsent.pop(run, None)
        if at_it := [gpu for gpu in run.members if self._runs[gpu].get(run.port) is run]:
            self._aborted.append(run)
        for gpu in at_it:
            del self._runs[gpu][run.port]
            self._stopping[gpu] += 1
            self._tell(gpu, Abort(run.port))

    def _send_orders(self) -> None:
        """Unless some ranks have yet to stop. A frozen one answers only if it wakes."""
        if not self._stopping.keys() <= self._frozen:
            return
        if self._aborted:
            started = {run for runs in self._runs.values() for run in runs.values()} - self._unsent.keys()
            self.after_aborts(self._aborted, [run for run in started if not run.done])
            self._aborted = []
        unsent, self._unsent = self._unsent, {}
        for orders in unsent.values():
            for gpu, order in orders:
                self._tell(gpu, order)

    def _tell(self, gpu: Gpu, order: Order | Abort | Fate) -> None:
        if gpu in self._living:  # or it was killed meanwhile
            self._worker_of[gpu].tell(gpu, order)

    def _receive(self, reports: list[RankReport]) -> None:
        for report in reports:
            if report.state == "ready":
                self._living.add(report.gpu)
                self._starting.pop(report.gpu).set_result(None)
            elif report.gpu not in self._living:  # it spoke before it heard of its death
                continue
            elif report.state == "stopped":
                self._stopped(report.gpu)
            elif (run := self._runs[report.gpu].get(report.port)) and run.serial == report.serial:
                run.take(report)

    def _stopped(self, gpu: Gpu) -> None:
        self._stopping[gpu] -= 1
        if not self._stopping[gpu]:
            del self._stopping[gpu]
        self._send_orders()
