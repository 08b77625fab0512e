"""Running a send's steps on an application's connection, whichever library that is from."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import psycopg
from psycopg.pq import TransactionStatus
from psycopg.rows import tuple_row

from workline.drivers.postgres.inbox import Steps
from workline.drivers.sql.connections import is_a, is_sqlalchemy, refusal
from workline.errors import UsageError

T = TypeVar("T")
Rows = Sequence[Sequence[Any]]
#: What runs statements on a connection and gives the last one's rows, and whether they will be
#: part of a transaction that the application ends.
Joined = tuple[Callable[[list[str]], T], bool]

_CLOSED = "connection= is closed. Pass an open one."


def join(connection: Any) -> Joined[Rows]:
    """Get ready to send on a plain connection, if that can be done."""
    if isinstance(connection, psycopg.Connection):
        return partial(_on_psycopg, connection), _in_transaction(connection)
    if is_sqlalchemy(connection):
        autocommit = getattr(connection.connection.dbapi_connection, "autocommit", False)
        return partial(_on_sqlalchemy, connection), not autocommit
    if is_a(connection, "psycopg2.extensions", "connection"):
        return partial(_on_psycopg2, connection), _in_transaction(connection)
    raise refusal(connection, "PostgreSQL", "psycopg.Connection")


def ajoin(connection: Any) -> Joined[Awaitable[Rows]] | None:
    """Like `join`, if the connection is an async library's own."""
    if isinstance(connection, psycopg.AsyncConnection):
        return partial(_on_async_psycopg, connection), _in_transaction(connection)
    if is_a(connection, "asyncpg", "Connection"):
        if connection.is_closed():
            raise UsageError(_CLOSED)
        return partial(_on_asyncpg, connection), connection.is_in_transaction()
    return None


def follow(steps: Steps, execute: Callable[[list[str]], Rows]) -> dict[str, str]:
    """Run the steps to their end."""
    step = _resume(steps, None)
    while isinstance(step, list):
        try:
            outcome: Rows | Exception = execute(step)
        except Exception as error:
            outcome = error
        step = _resume(steps, outcome)
    return step


async def afollow(steps: Steps, execute: Callable[[list[str]], Awaitable[Rows]]) -> dict[str, str]:
    """Like `follow`."""
    step = _resume(steps, None)
    while isinstance(step, list):
        try:
            outcome: Rows | Exception = await execute(step)
        except Exception as error:
            outcome = error
        step = _resume(steps, outcome)
    return step


def _resume(steps: Steps, outcome: Any) -> list[str] | dict[str, str]:
    """Give the next statements, or else what the steps return."""
    try:
        return steps.throw(outcome) if isinstance(outcome, Exception) else steps.send(outcome)
    except StopIteration as end:
        turned_away: dict[str, str] = end.value
        return turned_away


def _in_transaction(connection: Any) -> bool:
    """Check a connection of psycopg's or psycopg2's, which both show libpq's status."""
    if connection.closed:
        raise UsageError(_CLOSED)
    if connection.info.transaction_status == TransactionStatus.INERROR:
        raise UsageError("The transaction of connection= has already failed. Roll it back first.")
    if getattr(connection.info, "pipeline_status", None):
        raise UsageError("connection= is in pipeline mode. Send outside the pipeline() block.")
    return not connection.autocommit or connection.info.transaction_status != TransactionStatus.IDLE


def _on_psycopg(connection: psycopg.Connection[Any], statements: list[str]) -> Rows:
    # Not `connection.cursor()`, whose kind and rows are the application's choice.
    with psycopg.Cursor(connection, row_factory=tuple_row) as cursor:
        cursor.execute(";".join(statements).encode(), prepare=False)
        while cursor.nextset():
            pass
        return cursor.fetchall() if cursor.description else []


async def _on_async_psycopg(
    connection: psycopg.AsyncConnection[Any], statements: list[str]
) -> Rows:
    async with psycopg.AsyncCursor(connection, row_factory=tuple_row) as cursor:
        await cursor.execute(";".join(statements).encode(), prepare=False)
        while cursor.nextset():
            pass
        return await cursor.fetchall() if cursor.description else []


def _on_psycopg2(connection: Any, statements: list[str]) -> Rows:
    from psycopg2.extensions import cursor as plain_cursor  # type: ignore[import-untyped]

    with plain_cursor(connection) as cursor:
        cursor.execute(";".join(statements))
        return cursor.fetchall() if cursor.description else []


async def _on_asyncpg(connection: Any, statements: list[str]) -> Rows:
    rows: Rows = []
    for statement in statements:
        rows = await connection.fetch(statement)
    return rows


def _on_sqlalchemy(connection: Any, statements: list[str]) -> Rows:
    rows: Rows = []
    for statement in statements:  # Singly, since asyncpg may be underneath.
        result = connection.exec_driver_sql(statement, execution_options={"no_parameters": True})
        rows = result.all() if result.returns_rows else []
    return rows
