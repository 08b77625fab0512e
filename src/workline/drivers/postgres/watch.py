"""Wake-ups, by LISTEN."""

import socket
import threading
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from time import monotonic

from psycopg import Error

from workline.drivers.base import PATIENCE, Watch
from workline.drivers.postgres.address import Address
from workline.drivers.postgres.link import Link
from workline.errors import BackendError
from workline.waiting import wait_readable

_RETRY_SECONDS = 0.5
#: How long the caller waits for the first LISTEN.
_FIRST_WAIT = 1.0
_QUIET_SECONDS = 60.0


class PostgresWatch(Watch):
    """A thread that listens, and connects again when it must.

    It reads even while its consumer is busy, because the server keeps every notification until
    the slowest listener has read it, and fails the commits that send more once it is full.
    """

    def __init__(self, address: Address, channel: str, queues: Sequence[str]) -> None:
        self._address = address
        self._channel = channel
        self._queues = frozenset(queues)
        self._hinted: set[str] = set()
        self._lock = threading.Lock()
        self._listening = False
        self._closed = False
        self._tried = threading.Event()
        # Hints go from the thread's end to the caller's, and the order to stop goes back.
        self._callers_end, self._threads_end = socket.socketpair()
        self._callers_end.setblocking(False)
        threading.Thread(target=self._run, name="workline-listen", daemon=True).start()
        self._tried.wait(_FIRST_WAIT)

    def descriptors(self) -> Sequence[int]:
        return [self._callers_end.fileno()] if self._listening and not self._closed else []

    def collect(self) -> Iterable[str]:
        if not self._hinted:
            return ()
        with self._lock, suppress(OSError):
            hinted, self._hinted = self._hinted, set()
            self._callers_end.recv(64)
        return hinted

    def close(self) -> None:
        self._closed = True
        with suppress(OSError), self._callers_end:
            self._callers_end.send(b"!")  # A forked child's copy may keep it from closing.

    def _run(self) -> None:
        with self._threads_end:
            while not self._closed:
                deadline = monotonic() + PATIENCE
                with (
                    suppress(BackendError, Error, OSError),
                    closing(Link(self._address.dial(deadline), deadline)) as link,
                ):
                    self._listen(link)
                    break
                self._listening = False
                self._tried.set()
                wait_readable([self._threads_end.fileno()], _RETRY_SECONDS)
        self._tried.set()

    def _listen(self, link: Link) -> None:
        if not link.direct:  # LISTEN would stay behind, in a session that others use.
            return
        link.call([(f'LISTEN "{self._channel}"'.encode(), ())])
        if self._tried.is_set():
            self._hint(self._queues)  # For what was sent while nobody listened.
        self._listening = True
        self._tried.set()
        while not self._closed:
            self._hint(link.notifications(_QUIET_SECONDS, self._threads_end.fileno()))

    def _hint(self, queues: Iterable[str]) -> None:
        if news := self._queues.intersection(queues):
            with self._lock:
                silent = not self._hinted
                self._hinted |= news
                if silent:
                    self._threads_end.send(b"!")
