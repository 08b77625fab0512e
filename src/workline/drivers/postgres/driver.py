"""The driver for PostgreSQL."""

import asyncio
from collections.abc import Callable, Sequence
from math import inf
from time import monotonic
from typing import TypeVar

from psycopg import Error

from workline.drivers.base import PATIENCE, Watch
from workline.drivers.postgres import joining
from workline.drivers.postgres.address import Address
from workline.drivers.postgres.dialect import Dialect
from workline.drivers.postgres.inbox import OtherDatabase, Steps, admit_some, send_steps
from workline.drivers.postgres.link import Link
from workline.drivers.postgres.locks import Locks
from workline.drivers.postgres.pool import Pool, outlast_conflicts
from workline.drivers.postgres.tables import PostgresTables, send_runs
from workline.drivers.postgres.watch import PostgresWatch
from workline.drivers.records import Entry, Mark, Stats
from workline.drivers.sql.connections import opened, without_blocking
from workline.drivers.sql.driver import Access, SqlDriver
from workline.drivers.sql.inspecting import all_stats
from workline.drivers.sql.ledger import Ledger
from workline.errors import UsageError
from workline.system.forks import PerProcess

T = TypeVar("T")

#: For how long a call admits from the inbox before it gets on with its own work. A send must come
#: after all that is there, and a renewal needs none of it.
_CATCH_UP_SECONDS = {Access.SYNC: inf, Access.READ: 1.0, Access.WRITE: 0.05, Access.UPKEEP: 0.0}


class PostgresDriver(SqlDriver):
    """Queues in a schema of their own, in a database that may be the application's."""

    name = "PostgreSQL"
    relayed = True

    def __init__(self, address: Address, namespace: str) -> None:
        self.location = address.location
        self._address = address
        self._dialect = dialect = Dialect(namespace)
        self._pool = PerProcess(lambda: Pool(address, dialect))

    def put(self, entries: Sequence[Entry], mark: Mark | None = None) -> dict[str, str]:
        if mark or any(entry.id for entry in entries):
            return super().put(entries, mark)
        self._use(lambda link: send_runs(link, self._dialect, entries))
        return {}

    def put_within(self, connection: object, entries: Sequence[Entry]) -> dict[str, str]:
        with opened(connection) as own:
            execute, in_transaction = joining.join(own)
            self.prepare()
            return joining.follow(self.steps(entries, in_transaction), execute)

    async def aput_within(self, connection: object, entries: Sequence[Entry]) -> dict[str, str]:
        if not self._pool.get().identity:
            await asyncio.to_thread(self.prepare)
        if joined := joining.ajoin(connection):
            execute, in_transaction = joined
            return await joining.afollow(self.steps(entries, in_transaction), execute)
        return await without_blocking(lambda own: self.put_within(own, entries), connection)

    def prepare(self) -> None:
        """See to the tables, on a connection of its own. It blocks only the first time."""
        if not (pool := self._pool.get()).identity:
            pool.close()
            self._use(lambda _: None)

    def steps(self, entries: Sequence[Entry], in_transaction: bool) -> Steps:
        """After `prepare`: a send within a transaction, for any kind of connection to follow."""
        pool = self._pool.get()
        try:
            return (yield from send_steps(self._dialect, pool.identity, entries, in_transaction))
        except OtherDatabase:
            pool.identity = ""  # The URL may lead to a new server by now.
            raise UsageError(
                f"connection= leads to another database than the queues', {self.location}. "
                "Pass a connection to that one, or send after your commit."
            ) from None
        except Error as error:
            if (error.sqlstate or "").startswith("40"):
                raise  # The application's own loop for retrying transactions looks for these.
            if error.sqlstate == "25006":
                raise UsageError(
                    "connection= is read-only, or leads to a replica. Pass one that can write."
                ) from None
            pool.identity = ""
            raise self._address.explain(error) from None

    def transact(self, access: Access, work: Callable[[Ledger], T]) -> T:
        locks = Locks(self._dialect.name)
        seconds = _CATCH_UP_SECONDS[access]

        def attempt(link: Link) -> T:
            nonlocal seconds
            tables = PostgresTables(link, self._dialect, access, locks)
            if tables.inbox and seconds:
                link.rollback()
                self._catch_up(link, tables.inbox[-1], monotonic() + seconds)
                seconds = 0.0
                tables = PostgresTables(link, self._dialect, access, locks)
            return _finish(tables, work)

        return self._use(attempt)

    def stats(self, queues: Sequence[str] | None = None) -> dict[str, Stats]:
        def work(ledger: Ledger) -> dict[str, Stats]:
            stats = all_stats(ledger, queues)
            for queue, count in ledger.tables.run("inbox_counts"):
                if queues is None or queue in stats:
                    stats.setdefault(queue, Stats()).ready += count
                    stats[queue].sent += count
            return stats

        return self.transact(Access.READ, work)

    def watch(self, queues: Sequence[str]) -> Watch:
        return PostgresWatch(self._address, self._dialect.name, queues)

    def warnings(self) -> list[str]:
        risks = self.transact(Access.READ, lambda ledger: ledger.tables.run("risks"))[0]
        sentences = (
            "PostgreSQL has fsync off, so a power cut can lose messages. Turn it on.",
            "PostgreSQL has autovacuum off, so queues will get ever slower. Turn it on.",
        )
        return [sentence for sentence, present in zip(sentences, risks, strict=True) if present]

    def close(self) -> None:
        self._pool.get().close()

    def _use(self, work: Callable[[Link], T]) -> T:
        return self._pool.get().use(work, monotonic() + PATIENCE)

    def _catch_up(self, link: Link, last: int, until: float) -> None:
        """Admit the inbox up to the seq `last`, in short transactions, while there is time."""
        while True:
            locks = Locks(self._dialect.name)
            locks.add(" inbox", [""])

            def attempt(link: Link, locks: Locks = locks) -> bool:
                tables = PostgresTables(link, self._dialect, Access.UPKEEP, locks)
                if not tables.inbox or tables.inbox[0] > last:
                    link.rollback()
                    return True
                return _finish(tables, admit_some) >= last

            done = outlast_conflicts(attempt, link)
            link.committing = False  # That commit was not the call's own.
            if done or monotonic() > until:
                return


def _finish(tables: PostgresTables, work: Callable[[Ledger], T]) -> T:
    ledger = Ledger(tables)
    result = work(ledger)
    ledger.write_totals()
    tables.commit(ledger.woken)
    return result
