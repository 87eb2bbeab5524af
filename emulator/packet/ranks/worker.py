"""A process that serves many ranks, each through sockets that it makes in that GPU's network namespace."""

import gc
import os
import pickle
import select
import socket

from hbdlab.emulator.packet.ranks.orders import Abort, Fate, Order
from hbdlab.emulator.packet.ranks.rank import Rank
from hbdlab.emulator.packet.ranks.waits import Poller
from hbdlab.emulator.packet.sandbox.children import LARGEST_MESSAGE
from hbdlab.emulator.packet.sandbox.outbox import Outbox
from hbdlab.emulator.packet.sandbox.syscalls import set_policy
from hbdlab.topologies.nodes import Gpu


def serve_ranks(control: socket.socket) -> None:
    # Ranks yield to the control plane, as GPUs take no time from a real one.
    set_policy(os.SCHED_IDLE)
    gc.freeze()  # or the collector would touch, and so copy, every page that is shared with the lab
    _Worker(control).serve()


class _Worker:
    def __init__(self, control: socket.socket) -> None:
        self._control, self._poller, self._reports = control, Poller(), Outbox(control)
        self._ranks: dict[Gpu, Rank] = {}

    def serve(self) -> None:
        """Until the lab closes its end."""
        self._poller.epoll.register(self._control, select.EPOLLIN)
        backed_up = False
        while True:
            if self._control.fileno() in self._poller.turn() and not self._read_orders():
                return
            if backed_up == self._reports.flush():
                backed_up = not backed_up
                self._poller.epoll.modify(self._control, select.EPOLLIN | (select.EPOLLOUT if backed_up else 0))

    def _read_orders(self) -> bool:
        """Returns whether the lab is still there."""
        try:
            while message := self._control.recv(LARGEST_MESSAGE, socket.MSG_DONTWAIT):
                for gpu, order in pickle.loads(message):
                    self._obey(gpu, order)
        except BlockingIOError:
            return True
        return False

    def _obey(self, gpu: Gpu, order: Order | Abort | Fate) -> None:
        match order:
            case "start":
                self._ranks[gpu] = Rank(gpu, self._poller, self._reports.put)
            case "kill":
                self._ranks.pop(gpu).die()
            case "freeze":
                self._ranks[gpu].freeze()
            case "thaw":
                self._ranks[gpu].thaw()
            case _:
                self._ranks[gpu].obey(order)
