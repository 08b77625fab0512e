"""The SQL engine's tables on an SQLite connection."""

import re
import sqlite3
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import accumulate
from operator import itemgetter
from pathlib import Path
from typing import Any, TypeVar

from msgspec import json
from msgspec.structs import astuple

from workline.drivers.records import Entry
from workline.drivers.sql.ledger import Ledger
from workline.drivers.sql.tables import (
    Stored,
    Tables,
    check_format,
    parse_statements,
    read_statements,
)
from workline.errors import BackendError

T = TypeVar("T")

#: Puts the values of a statement in the order of its placeholders.
Arrange = Callable[[Sequence[object]], Sequence[object]]

FORMAT_VERSION = 1

_FOLDER = Path(__file__).parent
_NOTATION = {
    "$EACH": "(SELECT value FROM json_each(?))",
    "$LOCK": "",
    "$SEQ": "seq",
    "$IN_ORDER": "state <> 'c'",
    "$BY_DUE": "state = 'd'",
    "$UNCOUNTED": """coalesce((
        SELECT max(0, seq + count - next_seq) FROM "@messages"
        WHERE seq < next_seq ORDER BY seq DESC LIMIT 1
    ), 0)""",
}


@cache
def _statements(namespace: str) -> dict[str, tuple[str, Arrange]]:
    statements = _translate(read_statements(_FOLDER), namespace)
    return {name: _unnumbered(sql) for name, sql in statements.items()}


def _unnumbered(sql: str) -> tuple[str, Arrange]:
    """Replace placeholders like `?1`, which Python 3.12.0 to 3.12.3 wrongly warn of."""
    places = [int(number) - 1 for number in re.findall(r"\?(\d+)", sql)]
    return re.sub(r"\?\d+", "?", sql), itemgetter(*places) if len(places) > 1 else tuple


def _translate(text: str, namespace: str) -> dict[str, str]:
    # SQLite ignores the case of names, so a capital gets a mark of its own.
    marked = re.sub("[A-Z]", r"^\g<0>", namespace)
    prefix = "workline_" if namespace == "workline" else f"workline_{marked}_"
    return parse_statements(text, _NOTATION | {"@": prefix})


class SqliteTables(Tables):
    """One namespace's tables on one connection, which only one thread uses at a time."""

    def __init__(self, connection: sqlite3.Connection, namespace: str) -> None:
        self.cursor = sqlite3.Cursor(connection)
        self.cursor.row_factory = None
        self._namespace = namespace
        self._statements = _statements(namespace)

    def transact(
        self, begin: str, now: Callable[[], float], work: Callable[[Ledger], T]
    ) -> tuple[T, set[str]]:
        """Run `work` in a transaction that `begin` starts. Returns that, and the woken queues."""
        cursor = self.cursor
        try:
            cursor.execute(begin)
            self.now = now()
            ledger = Ledger(self)
            result = work(ledger)
            ledger.write_totals()
            cursor.execute("COMMIT")
        except BaseException:
            cursor.connection.rollback()
            raise
        return result, ledger.woken

    def exist(self) -> bool:
        """Whether the tables are there. Tables from a newer workline are refused."""
        version = self.run("version")[0][0] if self.run("has_tables") else None
        check_format(version or 0, FORMAT_VERSION)
        return version is not None

    def create(self) -> None:
        """Create the tables if they are missing, within a write transaction."""
        if self.exist():
            return
        if self.cursor.execute("PRAGMA encoding").fetchone()[0] != "UTF-8":
            raise BackendError("The database is in UTF-16. Give workline a UTF-8 database.")
        self.run("create_format")
        schema = (_FOLDER / "schema.sql").read_text(encoding="utf-8")
        for statement in _translate(schema, self._namespace).values():
            self.cursor.execute(statement)

    def lock_or_create(self) -> None:
        """Like `create`, in a transaction that may have yet to take the write lock.

        It writes before it reads, because SQLite won't wait for that lock after a read.
        """
        try:
            self.run("lock_tables")
        except sqlite3.OperationalError as error:
            if "no such table" not in str(error):
                raise
            self.run("create_format")
        self.create()

    def run(self, statement: str, *values: object) -> list[Any]:
        sql, arrange = self._statements[statement]
        return self.cursor.execute(sql, arrange(values)).fetchall()

    def run_many(self, statement: str, rows: Iterable[Sequence[object]]) -> None:
        sql, arrange = self._statements[statement]
        self.cursor.executemany(sql, map(arrange, rows))

    def array(self, values: Iterable[object]) -> str:
        return json.encode(list(values)).decode()

    def allocate(self, queue: str, counts: Sequence[int]) -> Sequence[int]:
        self.seal(queue)
        if not (found := self.run("next_seq", queue)):
            self.run("create_queue", queue)
            found = self.run("next_seq", queue)
        seqs = list(accumulate(counts, initial=found[0][0]))
        self.run("set_next_seq", seqs.pop(), queue)
        return seqs

    def insert(self, rows: Sequence[Stored]) -> None:
        self.run_many("insert_row", map(astuple, rows))

    def extend(self, entries: Sequence[Entry], now: float) -> bool:
        if len(entries) != 1 or (run := entries[0]).id:
            return False
        self.run("extend_run", run.queue, -run.priority, now, run.count, run.data)
        return bool(self.cursor.rowcount)

    def seal(self, queue: str) -> None:
        self.run("seal", queue)
