"""Sending within an application's transaction, on its own connection."""

import os
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from workline.drivers.records import Entry
from workline.drivers.sql.connections import refusal
from workline.drivers.sql.driver import store
from workline.drivers.sql.ledger import Ledger
from workline.drivers.sqlite.locks import secure_after_fork
from workline.drivers.sqlite.tables import SqliteTables
from workline.errors import UsageError

_DEFAULT_CHECKPOINT_PAGES = 1000
_LATE_CHECKPOINT_PAGES = 10_000


def put_within(
    connection: object, path: str, namespace: str, entries: Sequence[Entry]
) -> tuple[dict[str, str], set[str]]:
    """Store entries, or leave all as it was. Returns what `put` does, and the queues to wake."""
    if not isinstance(connection, sqlite3.Connection):
        raise refusal(connection, "SQLite", "sqlite3.Connection")
    text_factory, connection.text_factory = connection.text_factory, str
    try:
        tables = SqliteTables(connection, namespace)
        _check_file(tables.cursor, path)
        if has_wal_reset_bug(sqlite3.sqlite_version_info):
            _checkpoint_late(tables.cursor)
        with _all_or_nothing(tables.cursor):
            tables.lock_or_create()
            secure_after_fork(tables.cursor, path)
            tables.now = time.time()
            ledger = Ledger(tables)
            turned_away = store(ledger, entries)
            ledger.write_totals()
        return turned_away, ledger.woken
    except sqlite3.ProgrammingError as error:
        if "thread" in str(error):
            raise UsageError(
                "connection= is bound to the thread that opened it, and this is another, as it is "
                "for asend. Open it with check_same_thread=False."
            ) from None
        raise UsageError(f"connection= can't be used: {error} Pass one that can.") from None
    finally:
        connection.text_factory = text_factory


def has_wal_reset_bug(version: tuple[int, int, int]) -> bool:
    """Whether this SQLite can lose a commit that overlaps two connections' checkpoints."""
    fixed_in = {(3, 44): (3, 44, 6), (3, 50): (3, 50, 7)}
    return version < fixed_in.get(version[:2], (3, 51, 3))


def _check_file(cursor: sqlite3.Cursor, path: str) -> None:
    file = cursor.execute("PRAGMA database_list").fetchall()[0][2]
    if not (os.path.exists(file) and os.path.exists(path) and os.path.samefile(file, path)):
        raise UsageError(
            f"connection= is to {file or 'a database in memory'}, but the queues are in {path}. "
            "Name the application's database in the URL, or send after your commit."
        )


def _checkpoint_late(cursor: sqlite3.Cursor) -> None:
    """Leave checkpoints to our own connections, for as long as any of them is writing.

    The bug needs one checkpoint to complete just before another begins. Ours take turns under the
    write lock, which this connection's would not. It still makes its own if nobody else does.
    """
    if cursor.execute("PRAGMA wal_autocheckpoint").fetchall()[0][0] == _DEFAULT_CHECKPOINT_PAGES:
        cursor.execute(f"PRAGMA wal_autocheckpoint = {_LATE_CHECKPOINT_PAGES}").fetchall()


@contextmanager
def _all_or_nothing(cursor: sqlite3.Cursor) -> Iterator[None]:
    connection = cursor.connection
    # As for an INSERT: a connection that begins transactions by itself leaves this one open.
    autocommit = connection.isolation_level is None or getattr(connection, "autocommit", 0) is True
    begun = not connection.in_transaction
    cursor.execute("BEGIN IMMEDIATE" if begun else "SAVEPOINT workline")
    try:
        yield
        if not begun:
            cursor.execute("RELEASE workline")
        elif autocommit:
            cursor.execute("COMMIT")
    except BaseException:
        if connection.in_transaction:  # After some errors, SQLite has rolled back by itself.
            for statement in (
                ["ROLLBACK"] if begun else ["ROLLBACK TO workline", "RELEASE workline"]
            ):
                cursor.execute(statement)
        raise
