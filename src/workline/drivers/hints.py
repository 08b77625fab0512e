"""A watch whose hints come from another thread."""

import socket
import threading
from collections.abc import Iterable, Sequence
from contextlib import suppress

from workline.drivers.base import Watch


class Hints(Watch):
    """Keeps the hints that it is given. Its descriptor is readable for as long as there are any."""

    def __init__(self, queues: Iterable[str]) -> None:
        self.queues = frozenset(queues)
        self.closed = False
        #: Whether hints can come at all, which they can't while the backend is down.
        self.live = True
        self._hinted: set[str] = set()
        self._lock = threading.Lock()
        self._reader, self._writer = socket.socketpair()
        self._reader.setblocking(False)

    def hint(self, queues: Iterable[str]) -> None:
        """Say that these queues may have work. Those that it doesn't watch are ignored."""
        if news := self.queues.intersection(queues):
            with self._lock:
                # In this order, since whoever it wakes first looks without the lock.
                before, self._hinted = self._hinted, self._hinted | news
                if not (before or self.closed):
                    self._writer.send(b"!")

    def descriptors(self) -> Sequence[int]:
        return [self._reader.fileno()] if self.live and not self.closed else []

    def collect(self) -> Iterable[str]:
        if not self._hinted:
            return ()
        with self._lock, suppress(OSError):
            hinted, self._hinted = self._hinted, set()
            self._reader.recv(64)
        return hinted

    def close(self) -> None:
        with self._lock:
            self.closed = True
            self._reader.close()
            self._writer.close()
