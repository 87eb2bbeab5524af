"""One GPU's rank. It runs the collectives that it is told to, one on each TCP port at a time."""

import time
from collections.abc import Callable
from functools import partial
from select import EPOLLIN, EPOLLOUT

from hbdlab.emulator.packet.ranks.connections import Connections
from hbdlab.emulator.packet.ranks.orders import Abort, Order, RankReport
from hbdlab.emulator.packet.ranks.schedules import Schedule, cut_short, direct_schedule, one_way_schedule, ring_schedule
from hbdlab.emulator.packet.ranks.transfer import Transfer
from hbdlab.emulator.packet.ranks.waits import Poller, Waiter, Waiting
from hbdlab.topologies.dcn.routes import TP_PORT
from hbdlab.topologies.nodes import Gpu, gpu_name


def _schedule(order: Order, index: int) -> Schedule:
    """What to do on one lane."""
    lane, elements = order.lanes[index], order.size_bytes // 4
    if lane.one_way:
        return one_way_schedule(elements, lane.place, order.serial)
    if lane.shift:
        return direct_schedule(elements, lane.place, order.ranks, lane.shift, order.serial)
    whole = ring_schedule(order.kind, elements, lane.place, order.ranks, index, len(order.lanes), order.serial)
    return cut_short(whole, order.first_hops) if order.first_hops else whole


class Rank:
    def __init__(self, gpu: Gpu, poller: Poller, report: Callable[[RankReport], None]) -> None:
        self._gpu, self._poller, self._report = gpu, poller, report
        self._connections = {TP_PORT: Connections(gpu_name(*gpu), TP_PORT)}
        self._latest: dict[int, Waiter] = {}
        """The collective of each port, which may have ended."""
        self._unread: list[Order | Abort] | None = None
        """What a frozen rank has been told. None unless it is frozen."""
        # A refusal would leave by the first port whichever the call came in on, be lost, and cost a second.
        self._connections[TP_PORT].listen_on_the_hbd()
        report(RankReport(gpu, "ready"))

    def obey(self, order: Order | Abort) -> None:
        if self._unread is not None:
            self._unread.append(order)
            return
        if order.port not in self._connections:
            self._connections[order.port] = Connections(gpu_name(*self._gpu), order.port)
        if (earlier := self._latest.pop(order.port, None)) and not earlier.ended:
            earlier.cancel()
            self._connections[order.port].close()
        if isinstance(order, Abort):
            self._connections[order.port].close()  # a rank that has done its part may still have data in its sockets
            self._report(RankReport(self._gpu, "stopped"))
        else:
            self._latest[order.port] = Waiter(self._poller, partial(self._run, order))

    def freeze(self) -> None:
        """As a stopped process: its sockets stay open, and the kernel goes on filling and emptying them."""
        self._unread = []
        for waiter in self._latest.values():
            waiter.pause()

    def thaw(self) -> None:
        unread, self._unread = self._unread or [], None
        for waiter in self._latest.values():
            waiter.resume()
        for order in unread:
            self.obey(order)

    def die(self) -> None:
        """As a killed process: its connections are reset, and nothing listens any more."""
        for waiter in self._latest.values():
            if self._unread is not None:
                waiter.resume()
            waiter.cancel()
        for connections in self._connections.values():
            connections.close()
            connections.stop_listening()

    def _run(self, order: Order, waiter: Waiter) -> Waiting:
        connections = self._connections[order.port]
        report = partial(RankReport, self._gpu, serial=order.serial, port=order.port)
        try:
            fresh = connections.epoch != order.epoch
            if fresh:
                yield from connections.connect(order, waiter)
            schedules = [_schedule(order, index) for index in range(len(order.lanes))]
            transfers = list(map(Transfer, schedules, connections.outgoing, connections.incoming))
            began = time.monotonic()
            if fresh:
                self._report(report("connected", began=began))
            yield from _exchange(transfers, waiter)
            wrong = sum(transfer.wrong for transfer in transfers)
            self._report(report("done", began=began, ended=time.monotonic(), wrong=wrong))
        except OSError as error:
            waiter.forget()
            connections.close()
            self._report(report(error.strerror or str(error)))


def _exchange(transfers: list[Transfer], waiter: Waiter) -> Waiting:
    by_incoming = {transfer.incoming.fileno(): transfer for transfer in transfers}
    by_outgoing = {transfer.outgoing.fileno(): transfer for transfer in transfers}
    for transfer in transfers:
        transfer.send()
        if transfer.unsent:
            waiter.watch(transfer.outgoing.fileno(), EPOLLOUT)
        if transfer.arriving:
            waiter.watch(transfer.incoming.fileno(), EPOLLIN)
    while waiter.watched:
        descriptor = yield
        if receiving := by_incoming.get(descriptor):
            receiving.receive()
            if receiving.unsent and receiving.outgoing.fileno() not in waiter.watched:
                waiter.watch(receiving.outgoing.fileno(), EPOLLOUT)
            if not receiving.arriving:
                waiter.unwatch(descriptor)
        else:
            by_outgoing[descriptor].send()
            if not by_outgoing[descriptor].unsent:
                waiter.unwatch(descriptor)
