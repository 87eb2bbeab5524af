"""Messages between the lab and a child. Neither waits for the other to read, or both could wait for ever."""

import asyncio
import pickle
import socket
from contextlib import suppress

from hbdlab.emulator.packet.sandbox.children import LARGEST_MESSAGE

_MOST_AT_ONCE = 256


class Outbox:
    """The reader gets lists of what was put here, in order."""

    def __init__(self, end: socket.socket) -> None:
        self._end = end
        self.unsent: list[object] = []
        self.put = self.unsent.append
        self._awaits_room = False

    def flush(self) -> bool:
        """Send what the socket takes, and say whether that was all."""
        while self.unsent:
            count = _MOST_AT_ONCE
            while len(message := pickle.dumps(self.unsent[:count])) > LARGEST_MESSAGE and count > 1:
                count //= 2
            try:
                self._end.send(message, socket.MSG_DONTWAIT)
            except BlockingIOError:
                return False
            del self.unsent[:count]
        return True

    def deliver(self) -> None:
        """Send what the socket takes, and let the running loop send the rest as room is made."""
        if self._end.fileno() < 0:
            return
        loop = asyncio.get_running_loop()
        if self._awaits_room:
            loop.remove_writer(self._end)
            self._awaits_room = False
        with suppress(ConnectionError):  # whoever reads this end reports it
            if not self.flush():
                loop.add_writer(self._end, self.deliver)
                self._awaits_room = True
