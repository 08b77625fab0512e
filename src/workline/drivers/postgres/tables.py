"""The SQL engine's tables, within one transaction on a link."""

from collections.abc import Iterable, Sequence
from typing import Any

from workline.drivers.postgres.dialect import LONGEST_RUN, Dialect
from workline.drivers.postgres.link import BEGIN, Command, Link
from workline.drivers.postgres.locks import Contended, Locks
from workline.drivers.postgres.values import array, packed
from workline.drivers.records import Entry
from workline.drivers.sql.driver import Access
from workline.drivers.sql.tables import Stored, Tables
from workline.errors import UsageError

_BEGIN_READING: Command = (b"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", ())


class PostgresTables(Tables):
    """Building it begins the transaction. Writes wait to travel with the next read."""

    def __init__(self, link: Link, dialect: Dialect, access: Access, locks: Locks) -> None:
        self._link = link
        self._dialect = dialect
        self._statements = dialect.statements
        self._locks = locks
        self._unsent = [_BEGIN_READING if access is Access.READ else BEGIN]
        # Acks are synced too, or a key's message could run again after the next one had.
        self.write("settle_in", access is not Access.UPKEEP)
        if locks:
            self.write("wait_for_locks", *locks.arrays())
        self.now, first, last = self.run("look_around")[0]
        #: The seqs that the inbox spanned at the start.
        self.inbox = range(first, last + 1) if first else range(0)

    def commit(self, woken: Iterable[str]) -> None:
        """End the transaction, and wake these queues."""
        self._link.commit(self._unsent, wake_ups(self._dialect, woken))

    def run(self, statement: str, *values: object) -> list[Any]:
        commands, self._unsent = [*self._unsent, (self._statements[statement], values)], []
        return self._link.call(commands)

    def write(self, statement: str, *values: object) -> None:
        self._unsent.append((self._statements[statement], values))

    def run_many(self, statement: str, rows: Iterable[Sequence[object]]) -> None:
        self.write(statement, packed(list(rows)))

    def array(self, values: Iterable[object]) -> object:
        return array(values)

    def allocate(self, queue: str, counts: Sequence[int]) -> Sequence[int]:
        check_length(max(counts, default=0))
        return [seq for (seq,) in self.run("allocate", len(counts))]

    def insert(self, rows: Sequence[Stored]) -> None:
        self.write("insert_rows", packed(rows))

    def lock(self, scope: str, names: Iterable[str]) -> bool:
        new = self._locks.add(scope, names)
        if new and not self.run("try_locks", *self._locks.arrays())[0][0]:
            raise Contended
        return new

    def first_ready(self, queue: str, count: int, size: int, lifo: bool) -> list[Stored]:
        return [Stored(*row) for row in self.run("first_ready", queue, count, size, lifo)]


def send_runs(link: Link, dialect: Dialect, runs: Sequence[Entry]) -> None:
    """Store plain messages, in one round trip that waits for no lock."""
    check_length(max([run.count for run in runs], default=0))
    send = dialect.statements["send_run"]
    commands = [(send, (run.queue, -run.priority, run.count, run.data)) for run in runs]
    link.commit([BEGIN, *commands], wake_ups(dialect, {run.queue for run in runs}))


def wake_ups(dialect: Dialect, queues: Iterable[str]) -> list[Command]:
    """Commands for after a commit. Before it, they would make all commits sync one at a time."""
    return [(dialect.statements["wake"], (dialect.name, queue)) for queue in queues]


def check_length(messages: int) -> None:
    """Refuse a run whose seqs would reach into the next row's."""
    if messages > LONGEST_RUN:
        raise UsageError(f"A run has {messages:,} messages. Split it at {LONGEST_RUN:,}.")
