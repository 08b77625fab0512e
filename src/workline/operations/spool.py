"""Sorting more rows than fit in memory."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from msgspec import msgpack

from workline.drivers.records import Row
from workline.errors import WorklineError

_PAGE_ROWS, _PAGE_BYTES = 500, 4 * 2**20
_encode, _decode = msgpack.Encoder().encode, msgpack.Decoder(Row).decode


class Spool:
    """Rows in a private temporary file. Get one from `spooling`."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        database.execute("PRAGMA journal_mode = OFF")
        database.execute("CREATE TABLE rows (part, seq, count, row, UNIQUE (part, seq))")

    def add(self, rows: Iterable[tuple[int, Row]]) -> None:
        """Keep each row in a numbered part. One with the part and seq of another replaces it."""
        values = ((part, row.seq, row.entry.count, _encode(row)) for part, row in rows)
        self._database.executemany("INSERT OR REPLACE INTO rows VALUES (?, ?, ?, ?)", values)

    def count(self) -> int:
        """How many messages it holds."""
        return int(self._database.execute("SELECT total(count) FROM rows").fetchone()[0])

    def pages(self) -> Iterator[list[Row]]:
        """Its rows by part, and then in the order sent."""
        page: list[Row] = []
        size = 0
        for (packed,) in self._database.execute("SELECT row FROM rows ORDER BY part, seq"):
            page.append(_decode(packed))
            size += len(packed)
            if len(page) == _PAGE_ROWS or size >= _PAGE_BYTES:
                yield page
                page, size = [], 0
        if page:
            yield page


@contextmanager
def spooling() -> Iterator[Spool]:
    """An empty spool, which leaves nothing behind however the process ends."""
    database = sqlite3.connect("")
    try:
        yield Spool(database)
    except sqlite3.OperationalError as error:
        raise WorklineError(
            f"Can't sort the messages in a temporary file: {error}. "
            "Set TMPDIR to a folder with room for them."
        ) from error
    finally:
        database.close()
