"""One connection to the server.

It drives libpq through `psycopg.pq`, because psycopg's own calls have no deadline. It prepares no
statement and sets nothing for the session, so a pooler may move it between transactions.
"""

from collections.abc import Sequence
from time import monotonic
from typing import Any

from psycopg import OperationalError, adapt, errors, pq
from psycopg.pq.abc import PGconn, PGresult
from psycopg.waiting import Wait, wait

from workline.drivers.postgres.values import ADAPTERS, parameter
from workline.waiting import wait_readable

#: A statement and its values.
Command = tuple[bytes, Sequence[object]]

BEGIN: Command = (b"BEGIN ISOLATION LEVEL READ COMMITTED", ())

_ROWS = pq.ExecStatus.TUPLES_OK
_ERROR = pq.ExecStatus.FATAL_ERROR
_END = pq.ExecStatus.PIPELINE_SYNC


class Link:
    """A logged-in connection, for one thread at a time.

    Calls raise psycopg's errors, or `TimeoutError` once the monotonic `deadline` has passed.
    """

    def __init__(self, connection: PGconn, deadline: float) -> None:
        self.connection = connection
        self.deadline = deadline
        #: Whether a COMMIT has been sent since the pool lent it.
        self.committing = False
        self._loader = adapt.Transformer(ADAPTERS)
        connection.nonblocking = 1
        connection.enter_pipeline_mode()

    def call(self, commands: Sequence[Command]) -> list[Any]:
        """Run commands in one round trip, and return the rows of the last."""
        last = self._run(commands)
        if last.status != _ROWS:
            return []
        self._loader.set_pgresult(last)
        return self._loader.load_rows(0, last.ntuples, tuple)

    def commit(self, before: Sequence[Command], after: Sequence[Command]) -> None:
        """Commit between these commands, in one round trip."""
        self.check()
        self.committing = True
        self._run([*before, (b"COMMIT", ()), *after])

    def rollback(self) -> None:
        """Undo the open transaction."""
        self.committing = False
        self._run([(b"ROLLBACK", ())])

    def check(self) -> None:
        """Raise if the server has hung up, without waiting for it."""
        self.connection.consume_input()  # This may only read its last words.
        self.connection.consume_input()

    def notifications(self, timeout: float, alarm: int) -> list[str]:
        """Wait for notifications, or until `alarm` is readable, and return their payloads."""
        wait_readable([self.connection.socket, alarm], timeout)
        self.check()
        return [
            each.extra.decode(errors="replace") for each in iter(self.connection.notifies, None)
        ]

    def close(self) -> None:
        """Hang up, which undoes an open transaction."""
        self.connection.finish()

    def _run(self, commands: Sequence[Command]) -> PGresult:
        connection = self.connection
        for statement, values in commands:
            data, formats = zip(*map(parameter, values), strict=True) if values else (None, None)
            connection.send_query_params(statement, data, None, formats, pq.Format.BINARY)
        connection.pipeline_sync()
        while connection.flush():
            self._wait(Wait.RW)
        results: list[PGresult] = []
        while True:
            while connection.is_busy():
                self._wait(Wait.R)
            if (result := connection.get_result()) is None:
                if connection.status == pq.ConnStatus.BAD:
                    raise OperationalError("the connection is closed")
            elif result.status == _END:
                break
            else:
                results.append(result)
        for result in results:
            if result.status == _ERROR:
                raise errors.error_from_result(result)
        return results[-1]

    def _wait(self, event: Wait) -> None:
        if (left := self.deadline - monotonic()) <= 0:
            raise TimeoutError
        wait(_once(event), self.connection.socket, left)
        self.connection.consume_input()


def _once(event: Wait) -> Any:
    yield event
