"""One connection to the server.

It drives libpq through `psycopg.pq`, because psycopg's own calls have no deadline. Behind a pooler
it leaves nothing in the session, so the pooler may move it between transactions.
"""

import selectors
from collections.abc import Sequence
from time import monotonic
from typing import Any

from psycopg import OperationalError, adapt, errors, pq
from psycopg.pq.abc import PGconn, PGresult

from workline.drivers.postgres.values import ADAPTERS, parameter, unescape_rows
from workline.system.waiting import wait_readable

#: A statement and its values.
Command = tuple[bytes, Sequence[object]]

BEGIN: Command = (b"BEGIN ISOLATION LEVEL READ COMMITTED", ())

_BINARY = pq.Format.BINARY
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
        fatal = self._fatal = set[bool]()
        connection.notice_handler = lambda notice: fatal.add(
            notice.error_field(pq.DiagnosticField.SEVERITY_NONLOCALIZED) == b"FATAL"
        )
        connection.nonblocking = 1
        connection.enter_pipeline_mode()
        self._prepared: dict[bytes, bytes] = {}
        #: Whether it has a session to itself. A pooler makes up the process id that it announces.
        self.direct = False
        self.direct = self.call([(b"SELECT pg_backend_pid()", ())])[0][0] == connection.backend_pid

    def call(self, commands: Sequence[Command]) -> list[Any]:
        """Run commands in one round trip, and return the rows of the last."""
        last = self._run(commands)
        if last.status != _ROWS:
            return []
        self._loader.set_pgresult(last)
        return unescape_rows(self._loader.load_rows(0, last.ntuples, tuple))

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
        self.connection.consume_input()
        self.connection.is_busy()  # It passes on an error that came unasked, as a notice.
        self.connection.consume_input()  # The end of the stream may lie behind last words.
        if any(self._fatal):
            raise OperationalError("the server ended the session")

    def notifications(self) -> list[str]:
        """The payloads of the notifications that have arrived."""
        self.check()
        return [
            each.extra.decode(errors="replace") for each in iter(self.connection.notifies, None)
        ]

    def close(self) -> None:
        """Hang up, which undoes an open transaction."""
        self.connection.finish()

    def _run(self, commands: Sequence[Command]) -> PGresult:
        preparing = self._send(commands)
        results = self._receive()
        for statement, (name, place) in preparing.items():
            if results[place].status == pq.ExecStatus.COMMAND_OK:
                self._prepared[statement] = name
        for result in results:
            if result.status == _ERROR:
                raise errors.error_from_result(result)
        return results[-1]

    def _send(self, commands: Sequence[Command]) -> dict[bytes, tuple[bytes, int]]:
        """Returns the name, and the place among the results, of each statement it prepares."""
        connection = self.connection
        preparing: dict[bytes, tuple[bytes, int]] = {}
        for place, (statement, values) in enumerate(commands):
            data, formats = zip(*map(parameter, values), strict=True) if values else (None, None)
            if not self.direct:
                connection.send_query_params(statement, data, None, formats, _BINARY)
                continue
            if not (name := self._prepared.get(statement)):
                if statement not in preparing:
                    name = b"workline%d" % (len(self._prepared) + len(preparing))
                    preparing[statement] = name, place + len(preparing)
                    connection.send_prepare(name, statement)
                name = preparing[statement][0]
            connection.send_query_prepared(name, data, formats, _BINARY)
        connection.pipeline_sync()
        while connection.flush():
            with selectors.DefaultSelector() as selector:
                selector.register(connection.socket, selectors.EVENT_READ | selectors.EVENT_WRITE)
                selector.select(self._time_left())
            connection.consume_input()
        return preparing

    def _receive(self) -> list[PGresult]:
        connection = self.connection
        results: list[PGresult] = []
        while True:
            while connection.is_busy():
                wait_readable([connection.socket], self._time_left())
                connection.consume_input()
            if (result := connection.get_result()) is None:
                if connection.status == pq.ConnStatus.BAD:
                    raise OperationalError("the connection is closed")
            elif result.status == _END:
                return results
            else:
                results.append(result)

    def _time_left(self) -> float:
        if (left := self.deadline - monotonic()) <= 0:
            raise TimeoutError
        return left
