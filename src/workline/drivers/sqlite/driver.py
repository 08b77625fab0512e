"""The driver for an SQLite file."""

import errno
import os
import sqlite3
import stat
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from typing import Any, TypeVar

from workline.drivers.base import PATIENCE, Watch
from workline.drivers.records import Entry
from workline.drivers.sql.connections import is_a, is_sqlalchemy, opened, without_blocking
from workline.drivers.sql.driver import Access, SqlDriver
from workline.drivers.sql.ledger import Ledger
from workline.drivers.sqlite.bells import Bells, ring
from workline.drivers.sqlite.guard import Guard
from workline.drivers.sqlite.joining import put_within
from workline.drivers.sqlite.lock import WriteLock
from workline.drivers.sqlite.tables import SqliteTables
from workline.errors import BackendError, Unavailable, UsageError
from workline.forks import PerProcess

T = TypeVar("T")

#: How long SQLite itself waits for a connection that is not ours, before we check our deadline.
_BUSY_SECONDS = 0.25


class SqliteDriver(SqlDriver):
    """Queues in an SQLite file, which may be the application's own database."""

    name = "SQLite"
    relayed = True

    def __init__(self, path: str, namespace: str) -> None:
        if sqlite3.sqlite_version_info < (3, 35):
            raise BackendError(
                f"This Python has SQLite {sqlite3.sqlite_version}, and workline needs 3.35 or "
                "later. Upgrade SQLite, or use another backend."
            )
        self.path = os.path.realpath(path)
        self.location = f"sqlite:///{self.path}"
        self._namespace = namespace
        self._bells = f"{self.path}-wake/{namespace}"
        self._file = PerProcess(lambda: _File(self.path, namespace, self._bells))

    def transact(self, access: Access, work: Callable[[Ledger], T]) -> T:
        file = self._file.get()
        deadline = time.monotonic() + PATIENCE
        while True:
            try:
                return file.transact(access, work, deadline)
            except (sqlite3.DatabaseError, OSError) as error:
                if _code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise self._explain(error) from error
                time.sleep(0.005)

    def put_within(self, connection: object, entries: Sequence[Entry]) -> dict[str, str]:
        with opened(connection) as own:
            if is_sqlalchemy(own):
                own = own.connection.dbapi_connection
                if hasattr(own, "run_async"):
                    stored: dict[str, str] = own.run_async(lambda db: self.aput_within(db, entries))
                    return stored
            return self._put_on(own, entries)

    async def aput_within(self, connection: Any, entries: Sequence[Entry]) -> dict[str, str]:
        if not is_a(connection, "aiosqlite", "Connection"):
            return await without_blocking(lambda own: self.put_within(own, entries), connection)
        if connection._connection is None:
            raise UsageError("connection= is closed. Pass an open one.")
        # aiosqlite has no public way to run a function in the thread that owns its connection.
        stored: dict[str, str] = await connection._execute(self._put_on, connection._conn, entries)
        return stored

    def _put_on(self, connection: object, entries: Sequence[Entry]) -> dict[str, str]:
        try:
            turned_away, woken = put_within(connection, self.path, self._namespace, entries)
        except sqlite3.DatabaseError as error:
            if _code(error) == sqlite3.SQLITE_BUSY:
                raise Unavailable(
                    f"connection= couldn't get the write lock on {self.path}, so nothing was sent. "
                    "Run the transaction again, starting it with BEGIN IMMEDIATE."
                ) from error
            raise self._explain(error) from error
        # The commit is yet to come, but a consumer that wakes now waits for the write lock.
        ring(self._bells, woken)
        return turned_away

    def watch(self, queues: Sequence[str]) -> Watch:
        return Bells(self._bells, queues)

    def warnings(self) -> list[str]:
        self.transact(Access.WRITE, lambda _: None)
        return []

    def close(self) -> None:
        file = self._file.get()
        with file.guard.lock:
            file.close()

    def _explain(self, error: Exception) -> BackendError:
        code, number, path = _code(error), getattr(error, "errno", None), self.path
        if code == sqlite3.SQLITE_BUSY or isinstance(error, TimeoutError):
            return Unavailable(
                f"Another process has kept {path} to itself for {PATIENCE:g} s. "
                "End its transaction, or resume it if it is stopped."
            )
        if code == sqlite3.SQLITE_FULL or number in (errno.ENOSPC, errno.EDQUOT):
            return Unavailable(f"The disk that holds {path} is full. Free some space.")
        if code == sqlite3.SQLITE_IOERR:
            return Unavailable(f"Can't write {path}: {error}. Check that its disk isn't full.")
        if code == sqlite3.SQLITE_NOTADB or number == errno.EISDIR or os.path.isdir(path):
            return BackendError(f"{path} is not an SQLite database. Name another file in the URL.")
        if number in (errno.ENOENT, errno.ENOTDIR):
            folder = os.path.dirname(path)
            return BackendError(f"The folder {folder} does not exist. Create it or change the URL.")
        if code in (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN) or number is not None:
            return BackendError(
                f"Can't write {path} ({getattr(error, 'strerror', error)}). Make the file and "
                "its folder writable for this user, or name another file in the URL."
            )
        return BackendError(f"SQLite failed on {path}: {error}. Try PRAGMA integrity_check on it.")


def _code(error: Exception) -> int:
    """SQLite's primary result code, or 0 for an error that isn't SQLite's."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


class _File:
    """One process's connection to the database, opened when it is needed."""

    def __init__(self, path: str, namespace: str, bells: str) -> None:
        self._path = path
        self._namespace = namespace
        self._bells = bells
        self._open: tuple[SqliteTables, WriteLock] | None = None
        self._synced: Access | None = None
        self.guard = Guard(self.close)

    def transact(self, access: Access, work: Callable[[Ledger], T], deadline: float) -> T:
        if not self.guard.lock.acquire(timeout=PATIENCE):
            raise TimeoutError
        try:
            tables, lock = self._open or self._connect(deadline)
            if access is Access.READ:
                return tables.transact("BEGIN", time.time, work)
            if access is not self._synced:
                # Syncing is quickest in a short log that is reused, while one exchange of keyed
                # messages can fill that by itself.
                level, pages = ("FULL", 1000) if access is Access.SYNC else ("NORMAL", 8000)
                tables.cursor.execute(f"PRAGMA synchronous = {level}")
                tables.cursor.execute(f"PRAGMA wal_autocheckpoint = {pages}").fetchall()
                self._synced = access
            lock.acquire(deadline)
            try:
                result, woken = tables.transact(
                    "BEGIN IMMEDIATE", time.time, lambda ledger: (work(ledger), ledger.woken)
                )
                ring(self._bells, woken)
                return result
            finally:
                lock.release()
        finally:
            self.guard.lock.release()

    def close(self) -> None:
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
        self.close()
