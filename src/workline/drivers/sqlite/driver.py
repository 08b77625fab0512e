"""The driver for an SQLite file."""

import os
import sqlite3
import time
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from workline.drivers.base import Watch
from workline.drivers.records import Entry, Mark
from workline.drivers.sql.connections import is_a, is_sqlalchemy, opened, without_blocking
from workline.drivers.sql.driver import Access, SqlDriver, store
from workline.drivers.sql.ledger import Ledger
from workline.drivers.sqlite.joining import put_within
from workline.drivers.sqlite.link import Link
from workline.drivers.sqlite.refusals import explain, result_code
from workline.drivers.sqlite.tables import SqliteTables
from workline.drivers.sqlite.watch import Bells, ring
from workline.errors import BackendError, Unavailable, UsageError
from workline.system.forks import PerProcess

T = TypeVar("T")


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
        self.files = [self.path]
        self.location = f"sqlite:///{self.path}"
        self._namespace = namespace
        self._bells = f"{self.path}-wake/{namespace}"
        self._link = PerProcess(lambda: Link(self.path, namespace))

    def transact(self, access: Access, work: Callable[[Ledger], T]) -> T:
        link = self._link.get()
        if access is Access.READ:
            return link.use(access, lambda tables: tables.transact("BEGIN", time.time, work)[0])
        return link.use(access, lambda tables: self._write(tables, work))

    def put(self, entries: Sequence[Entry], mark: Mark | None = None) -> dict[str, str]:
        def work(tables: SqliteTables) -> dict[str, str]:
            # One statement is a transaction by itself, and most single sends need no more.
            if not mark and tables.extend(entries, time.time()):
                return {}
            return self._write(tables, lambda ledger: store(ledger, entries, mark))

        return self._link.get().use(Access.SYNC, work)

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
            if result_code(error) == sqlite3.SQLITE_BUSY:
                raise Unavailable(
                    f"connection= couldn't get the write lock on {self.path}, so nothing was sent. "
                    "Run the transaction again, starting it with BEGIN IMMEDIATE."
                ) from error
            raise explain(error, self.path) from error
        # The commit is yet to come, but a consumer that wakes now waits for the write lock.
        ring(self._bells, woken)
        return turned_away

    def watch(self, queues: Sequence[str]) -> Watch:
        return Bells(self._bells, queues)

    def warnings(self) -> list[str]:
        self.transact(Access.WRITE, lambda _: None)
        return []

    def close(self) -> None:
        self._link.get().close()

    def _write(self, tables: SqliteTables, work: Callable[[Ledger], T]) -> T:
        result, woken = tables.transact("BEGIN IMMEDIATE", time.time, work)
        ring(self._bells, woken)
        return result
