"""The memory backend: the SQLite engine with no file, private to one `App` in one process."""

import socket
import sqlite3
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import TypeVar

from workline.drivers.base import Driver, Watch
from workline.drivers.sql.driver import Access, SqlDriver
from workline.drivers.sql.ledger import Ledger
from workline.drivers.sqlite.locks import ThreadLock
from workline.drivers.sqlite.tables import SqliteTables

T = TypeVar("T")


def open_driver(url: str, namespace: str) -> Driver:
    """Build a new, empty memory backend."""
    return MemoryDriver()


class MemoryDriver(SqlDriver):
    """Queues that last as long as this object. A forked child goes on with a copy."""

    name = "memory"
    location = "memory://"

    def __init__(self) -> None:
        self._guard = ThreadLock(before_fork=lambda: None)
        self._tables: SqliteTables | None = None
        self._watches: set[_MemoryWatch] = set()
        self._ahead = 0.0

    def advance(self, seconds: float) -> None:
        """Move this backend's clock forward."""
        with self._guard.lock:
            self._ahead += seconds
            for watch in list(self._watches):
                watch.hint(watch.queues)

    def now(self) -> float:
        return time.time() + self._ahead

    def transact(self, access: Access, work: Callable[[Ledger], T]) -> T:
        with self._guard.lock:
            if self._tables is None:
                database = sqlite3.connect(
                    ":memory:", isolation_level=None, check_same_thread=False
                )
                database.execute("PRAGMA secure_delete = OFF")
                self._tables = SqliteTables(database, "workline")
                self._tables.create()
            result, woken = self._tables.transact("BEGIN", self.now, work)
            for watch in self._watches:
                watch.hint(woken & watch.queues)
            return result

    def watch(self, queues: Sequence[str]) -> Watch:
        return _MemoryWatch(set(queues), self._watches, self._guard)

    def warnings(self) -> list[str]:
        return ["memory:// keeps messages only in this process, and loses them when it ends."]

    def close(self) -> None:
        """Do nothing: closing the database would lose its messages."""

    def __del__(self) -> None:
        if self._tables:
            self._tables.cursor.connection.close()


class _MemoryWatch(Watch):
    def __init__(self, queues: set[str], watches: set["_MemoryWatch"], guard: ThreadLock) -> None:
        self.queues = queues
        self._watches = watches
        self._lock = guard.lock
        self._hinted: set[str] = set()
        self._reader, self._writer = socket.socketpair()
        self._reader.setblocking(False)
        with self._lock:
            watches.add(self)

    def hint(self, queues: set[str]) -> None:
        if queues and not self._hinted:
            self._writer.send(b"!")
        self._hinted |= queues

    def descriptors(self) -> Sequence[int]:
        return [self._reader.fileno()]

    def collect(self) -> Iterable[str]:
        with self._lock, suppress(BlockingIOError):
            hinted, self._hinted = self._hinted, set()
            self._reader.recv(64)
        return hinted

    def close(self) -> None:
        with self._lock:
            self._watches.discard(self)
        self._reader.close()
        self._writer.close()
