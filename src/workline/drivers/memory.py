"""The memory backend: the SQLite engine with no file, private to one `App` in one process."""

import sqlite3
import time
from collections.abc import Callable, Sequence
from typing import TypeVar

from workline.drivers.base import Driver, Watch
from workline.drivers.hints import Hints
from workline.drivers.sql.driver import Access, SqlDriver
from workline.drivers.sql.ledger import Ledger
from workline.drivers.sqlite.locks import ThreadLock
from workline.drivers.sqlite.tables import SqliteTables
from workline.system.forks import PerProcess

T = TypeVar("T")


def open_driver(url: str, namespace: str) -> Driver:
    """Build a new, empty memory backend."""
    return MemoryDriver()


class MemoryDriver(SqlDriver):
    """Queues that last as long as this object. A forked child goes on with a copy."""

    name = "memory"
    location = "memory://"

    def __init__(self) -> None:
        self._turn = ThreadLock(before_fork=lambda: None)
        self._tables: SqliteTables | None = None
        # A forked child must neither ring its parent's watches nor wait for their locks.
        self._watches: PerProcess[list[Hints]] = PerProcess(list)
        self._ahead = 0.0

    def advance(self, seconds: float) -> None:
        """Move this backend's clock forward."""
        with self._turn.lock:
            self._ahead += seconds
            for watch in self._watches.get():
                watch.hint(watch.queues)

    def now(self) -> float:
        return time.time() + self._ahead

    def transact(self, access: Access, work: Callable[[Ledger], T]) -> T:
        with self._turn.lock:
            if self._tables is None:
                database = sqlite3.connect(
                    ":memory:", isolation_level=None, check_same_thread=False
                )
                database.execute("PRAGMA secure_delete = OFF")
                self._tables = SqliteTables(database, "workline")
                self._tables.create()
            result, woken = self._tables.transact("BEGIN", self.now, work)
            for watch in self._watches.get():
                watch.hint(woken)
            return result

    def watch(self, queues: Sequence[str]) -> Watch:
        watch = Hints(queues)
        with self._turn.lock:
            watches = self._watches.get()
            watches[:] = [*(each for each in watches if not each.closed), watch]
        return watch

    def warnings(self) -> list[str]:
        return ["memory:// keeps messages only in this process, and loses them when it ends."]

    def close(self) -> None:
        """Do nothing: closing the database would lose its messages."""

    def __del__(self) -> None:
        if self._tables:
            self._tables.cursor.connection.close()
