"""One process's connection to the file."""

import os
import sqlite3
import stat
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import TypeVar

from workline.drivers.base import PATIENCE
from workline.drivers.sql.driver import Access
from workline.drivers.sqlite.locks import ThreadLock, WriteLock, secure_after_fork
from workline.drivers.sqlite.refusals import explain, result_code
from workline.drivers.sqlite.tables import SqliteTables

T = TypeVar("T")

#: How long SQLite itself waits for a connection that is not ours, before we check our deadline.
_BUSY_SECONDS = 0.25


class Link:
    """It opens when it is needed, and closes for a fork. Threads take turns with it."""

    def __init__(self, path: str, namespace: str) -> None:
        self._path = path
        self._namespace = namespace
        self._open: tuple[SqliteTables, WriteLock] | None = None
        self._synced: Access | None = None
        self._turn = ThreadLock(before_fork=self._close)

    def use(self, access: Access, work: Callable[[SqliteTables], T]) -> T:
        """Call `work` under the locks that this access needs, and again while the file is busy."""
        deadline = time.monotonic() + PATIENCE
        while True:
            try:
                return self._attempt(access, work, deadline)
            except (sqlite3.DatabaseError, OSError) as error:
                if result_code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise explain(error, self._path) from error
                time.sleep(0.005)

    def close(self) -> None:
        """Close the connection, once no thread is using it."""
        with self._turn.lock:
            self._close()

    def _attempt(self, access: Access, work: Callable[[SqliteTables], T], deadline: float) -> T:
        if not self._turn.lock.acquire(timeout=PATIENCE):
            raise TimeoutError
        try:
            tables, lock = self._open or self._connect(deadline)
            if access is Access.READ:
                return work(tables)
            if access is not self._synced:
                # Syncing is quickest in a short log that is reused, while one exchange of keyed
                # messages can fill that by itself.
                level, pages = ("FULL", 1000) if access is Access.SYNC else ("NORMAL", 8000)
                tables.cursor.execute(f"PRAGMA synchronous = {level}")
                tables.cursor.execute(f"PRAGMA wal_autocheckpoint = {pages}").fetchall()
                self._synced = access
            lock.acquire(deadline)
            try:
                return work(tables)
            finally:
                lock.release()
        finally:
            self._turn.lock.release()

    def _close(self) -> None:
        if self._open:
            (tables, lock), self._open, self._synced = self._open, None, None
            tables.cursor.connection.close()
            lock.close()

    def _connect(self, deadline: float) -> tuple[SqliteTables, WriteLock]:
        # Only a new file is opened here: closing one would drop this process's locks on it.
        with suppress(FileExistsError):
            os.close(os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))
        with ExitStack() as undo:
            connection = sqlite3.connect(
                self._path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
            )
            undo.callback(connection.close)
            tables = SqliteTables(connection, self._namespace)
            ready = tables.exist() and connection.execute("PRAGMA journal_mode").fetchone()[0]
            secure_after_fork(tables.cursor, self._path)
            lock = WriteLock(f"{self._path}-lock", stat.S_IMODE(os.stat(self._path).st_mode))
            undo.callback(lock.close)
            connection.execute("PRAGMA fullfsync = ON")  # On macOS, a plain fsync isn't one.
            connection.execute("PRAGMA journal_size_limit = 67108864")
            connection.execute("PRAGMA cache_size = -16384")  # KiB. A keyed claim overflows 2 MiB.
            # Some builds overwrite deleted rows, which writes every message a second time.
            connection.execute("PRAGMA secure_delete = FAST")
            if ready != "wal":
                lock.acquire(deadline)
                connection.execute("PRAGMA journal_mode = WAL").fetchall()
                tables.transact("BEGIN IMMEDIATE", time.time, lambda _: tables.create())
                lock.release()
            undo.pop_all()
        self._open = tables, lock
        return self._open

    def __del__(self) -> None:
        self._close()
