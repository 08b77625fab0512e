"""Running a send's steps on an application's psycopg connection."""

from collections.abc import Sequence
from typing import Any

import psycopg
from psycopg.pq import TransactionStatus
from psycopg.rows import tuple_row

from workline.drivers.postgres.inbox import Steps
from workline.errors import UsageError


def checked(connection: object) -> psycopg.Connection[Any]:
    """Return the connection, if a send can join its transaction."""
    if not isinstance(connection, psycopg.Connection):
        kind = type(connection)
        raise UsageError(
            f"On PostgreSQL, connection= takes a psycopg.Connection, not {kind.__module__}."
            f"{kind.__qualname__}. Pass the connection that your transaction is on."
        )
    if connection.closed:
        raise UsageError("connection= is closed. Pass an open one.")
    if connection.info.transaction_status == TransactionStatus.INERROR:
        raise UsageError("The transaction of connection= has already failed. Roll it back first.")
    if connection.info.pipeline_status:
        raise UsageError("connection= is in pipeline mode. Send outside the pipeline() block.")
    return connection


def in_transaction(connection: psycopg.BaseConnection[Any]) -> bool:
    """Whether its next statement will be part of a transaction that the application ends."""
    return not connection.autocommit or connection.info.transaction_status != TransactionStatus.IDLE


def follow(steps: Steps, connection: psycopg.Connection[Any]) -> dict[str, str]:
    """Run the steps to their end."""
    try:
        statements = next(steps)
        while True:
            try:
                rows = _execute(connection, statements)
            except psycopg.Error as error:
                statements = steps.throw(error)
            else:
                statements = steps.send(rows)
    except StopIteration as end:
        turned_away: dict[str, str] = end.value
        return turned_away


def _execute(connection: psycopg.Connection[Any], statements: list[str]) -> Sequence[Any]:
    # Not `connection.cursor()`, whose kind and rows are the application's choice.
    with psycopg.Cursor(connection, row_factory=tuple_row) as cursor:
        cursor.execute(";".join(statements).encode(), prepare=False)
        while cursor.nextset():
            pass
        return cursor.fetchall() if cursor.description else []
