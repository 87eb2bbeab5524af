"""The ranks, seen from the lab: a process for each GPU, and the collectives under way on them."""

import asyncio
import gc
import os
import signal
import socket
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from typing import Any

from hbdlab.core.errors import ExperimentError
from hbdlab.emulator.packet.ranks.rank import Lane, Rank, Report, Work
from hbdlab.emulator.packet.sandbox.children import Channel, fork, socket_pair, spawn
from hbdlab.emulator.packet.sandbox.namespaces import network_descriptor
from hbdlab.emulator.packet.sandbox.syscalls import enter_network, set_policy
from hbdlab.emulator.workloads.collectives import Collective
from hbdlab.topologies.nodes import gpu_name

Gpu = tuple[int, int]
"""A node, and a GPU in it."""


def start_nursery() -> socket.socket:
    """The warm process that ranks are forked from, so that they start at once and share its memory."""
    return spawn("hbd-nursery", _nursery)


def _nursery(control: socket.socket) -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    gc.freeze()  # or each rank's collector would touch, and so copy, every shared page
    while (request := socket.recv_fds(control, 64, 1))[0]:
        name = request[0].decode()
        fork(f"rank-{name}", partial(_rank, name), socket.socket(fileno=request[1][0]))


def _rank(name: str, control: socket.socket) -> None:
    with network_descriptor(name) as network:
        enter_network(network)
    # Ranks yield to the control plane, as GPUs take no time from a real one.
    set_policy(os.SCHED_IDLE)
    Rank(control).serve()


@dataclass(eq=False)
class Operation:
    """One collective on one ring. Its time runs from the first rank's start to the last rank's end."""

    serial: int
    waiting: set[Gpu]
    changed: Callable[[], object]
    members: tuple[Gpu, ...] = ()
    reports: list[Report] = field(default_factory=list)
    connected: list[float] = field(default_factory=list)
    failure: str = ""

    @property
    def done(self) -> bool:
        return not self.waiting

    @property
    def seconds(self) -> float:
        return max(report.ended for report in self.reports) - min(report.began for report in self.reports)

    @property
    def wrong(self) -> int:
        return sum(report.wrong for report in self.reports)

    @property
    def running_since(self) -> float | None:
        """When the last rank had made its new connections."""
        return max(self.connected) if len(self.connected) == len(self.members) else None

    def take(self, gpu: Gpu, report: Report) -> None:
        if report.state == "connected":
            self.connected.append(report.began)
        elif report.state == "done":
            self.reports.append(report)
            self.waiting.remove(gpu)
        else:
            self.failure = f"{gpu_name(*gpu)}: {report.state}"
        if self.failure or self.done or (report.state == "connected" and self.running_since):
            self.changed()


class Ranks:
    def __init__(self, nursery: socket.socket, fail: Callable[[Exception], None]) -> None:
        self._nursery, self._fail = nursery, fail
        self._channels: dict[Gpu, Channel] = {}
        self._pids: dict[Gpu, asyncio.Future[int]] = {}
        self._killed: dict[Gpu, int] = {}
        self._operations: dict[Gpu, Operation] = {}
        self._serials = count(1)
        self.room = 0
        """The memory that a rank pages in after its first collective."""

    async def start(self, gpus: Iterable[Gpu]) -> None:
        """Returns when each of these GPUs has a rank that is ready."""
        for gpu in gpus:
            # A killed rank holds its ports until it is next scheduled, which on a busy machine is late.
            while gpu in self._killed and os.path.exists(f"/proc/{self._killed[gpu]}"):
                await asyncio.sleep(0.002)
            self._killed.pop(gpu, None)
            ours, theirs = socket_pair()
            self._pids[gpu] = asyncio.get_running_loop().create_future()
            self._channels[gpu] = Channel(ours, partial(self._receive, gpu), partial(self._lost, gpu))
            with theirs, suppress(ConnectionError):  # then the channel is lost, and says so
                socket.send_fds(self._nursery, [gpu_name(*gpu).encode()], [theirs.fileno()])
            await asyncio.sleep(0)
        await asyncio.gather(*self._pids.values())

    def kill(self, gpus: Iterable[Gpu]) -> None:
        for gpu in gpus:
            self._channels.pop(gpu).close()
            self._operations.pop(gpu, None)
            self._killed[gpu] = self._pids.pop(gpu).result()
            with suppress(ProcessLookupError):
                os.kill(self._killed[gpu], signal.SIGKILL)

    def run(
        self,
        lanes: Mapping[Gpu, tuple[Lane, ...]],
        kind: str,
        epoch: int,
        collective: Collective,
        size: int,
        changed: Callable[[], object],
    ) -> Operation:
        """Start a collective. ``changed`` is called when it has connected, ended or failed."""
        operation = Operation(next(self._serials), set(lanes), changed, tuple(lanes))
        for gpu, own in lanes.items():
            self._operations[gpu] = operation
            self._channels[gpu].send(Work(operation.serial, kind, epoch, collective, size, len(lanes), own, self.room))
        return operation

    def abort(self, operation: Operation) -> None:
        for gpu in operation.waiting:
            if self._operations.get(gpu) is operation:
                del self._operations[gpu]
                self._channels[gpu].send(None)

    def _receive(self, gpu: Gpu, message: Any) -> None:
        if isinstance(message, int):
            self._pids[gpu].set_result(message)
        elif (operation := self._operations.get(gpu)) and message[0] == operation.serial:
            operation.take(gpu, Report(*message))

    def _lost(self, gpu: Gpu) -> None:
        cure = "check that the machine has memory to spare"
        self._fail(ExperimentError(f"the rank of {gpu_name(*gpu)} ended, and no fault of the scenario did it; {cure}"))
