"""Getting at the connection behind a framework's, without importing the framework."""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from workline.errors import UsageError

T = TypeVar("T")


def is_a(connection: object, module: str, *classes: str) -> bool:
    """Whether it is of one of a module's classes, which it can't be unless that is imported."""
    found = sys.modules.get(module)
    return any(isinstance(connection, getattr(found, name, ())) for name in classes)


def is_sqlalchemy(connection: object) -> bool:
    """Whether it is SQLAlchemy's plain connection, which is what `opened` makes of a session."""
    return is_a(connection, "sqlalchemy.engine", "Connection")


@contextmanager
def opened(connection: Any) -> Iterator[Any]:
    """Give the database library's connection for Django's, and SQLAlchemy's for its session."""
    if _is_django(connection):
        connection.validate_no_broken_transaction()
        with connection.cursor(), connection.wrap_database_errors:  # A cursor makes it connect.
            yield connection.connection
        return
    if is_a(connection, "sqlalchemy.orm", "Session", "scoped_session"):
        connection = connection.connection()
    if is_sqlalchemy(connection):
        if connection.closed:
            raise UsageError("connection= is closed. Pass an open one.")
        if not connection.in_transaction():
            connection.begin()  # Or else its commit() would do nothing.
    yield connection


async def without_blocking(use: Callable[[Any], T], connection: Any) -> T:
    """Call a function that blocks on a connection, wherever that connection can be used."""
    import asyncio

    if is_a(connection, "sqlalchemy.orm", "scoped_session") or is_a(
        connection, "sqlalchemy.ext.asyncio", "async_scoped_session"
    ):
        connection = connection()  # It depends on the thread or task that asks.
    if is_a(connection, "sqlalchemy.ext.asyncio", "AsyncSession", "AsyncConnection"):
        result: T = await connection.run_sync(use)
        return result
    if _is_django(connection):
        from asgiref.sync import sync_to_async

        return await sync_to_async(use)(connection)
    using = asyncio.get_running_loop().run_in_executor(None, use, connection)
    try:
        return await asyncio.shield(using)
    finally:
        if not using.done():  # Cancelled: the caller's rollback must not overtake the send.
            await asyncio.wait([using])


def refusal(connection: object, backend: str, takes: str) -> UsageError:
    """Say why a send can't join this connection."""
    kind = type(connection)
    if re.search("(?i)async|aiosqlite", str(kind)) and "Engine" not in kind.__name__:
        cure = "With an async connection to that database, use `await app.asend(...)`."
    else:
        cure = "Pass the one that your transaction is on, which may be Django's or SQLAlchemy's."
    return UsageError(
        f"On {backend}, connection= takes a {takes}, not {kind.__module__}.{kind.__qualname__}. "
        f"{cure}"
    )


def _is_django(connection: object) -> bool:
    return is_a(connection, "django.utils.connection", "ConnectionProxy") or is_a(
        connection, "django.db.backends.base.base", "BaseDatabaseWrapper"
    )
