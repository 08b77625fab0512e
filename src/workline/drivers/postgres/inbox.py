"""Sending within an application's transaction.

Such a send only adds rows to the inbox, so however long the transaction stays open, and at any
isolation level, it holds no lock that anyone needs. After the commit, the next call by any process
admits the rows, before it does anything else, and that is when keys, slots and groups apply.
"""

from base64 import b64encode
from collections.abc import Generator, Sequence
from typing import Any

from msgspec.structs import replace

from workline.drivers.postgres.dialect import Dialect
from workline.drivers.postgres.tables import check_length
from workline.drivers.postgres.values import packed, unescape
from workline.drivers.records import Entry
from workline.drivers.sql.admitting import is_unique, stored
from workline.drivers.sql.driver import store
from workline.drivers.sql.ledger import Ledger
from workline.drivers.sql.tables import FAILED, READY

#: A send with no I/O of its own. It yields statements, which take no values, to run in order, and
#: is sent the last one's rows or thrown their error. It returns what `put` does.
Steps = Generator[list[str], Sequence[Sequence[Any]], dict[str, str]]

_SAVE = "SAVEPOINT workline"
_RELEASE = "RELEASE SAVEPOINT workline"
_UNDO = "ROLLBACK TO SAVEPOINT workline"


class OtherDatabase(Exception):
    """The connection doesn't lead to the queue's database. Nothing was sent."""


def send_steps(
    dialect: Dialect, identity: str, entries: Sequence[Entry], in_transaction: bool
) -> Steps:
    """Add entries to the inbox of the database with this identity, or leave all as it was."""
    check_length(max([entry.count for entry in entries], default=0))
    save, release = ([_SAVE], [_RELEASE]) if in_transaction else ([], [])
    turned_away = {}
    try:
        if (yield [*save, dialect.statements["identify"].decode()])[0][0] != identity:
            raise OtherDatabase
        if unique := [entry for entry in entries if is_unique(entry)]:
            # This only picks the id to return. They are all stored, as by the time of the commit
            # the holder may have run, without seeing what this transaction wrote.
            found = yield [_filled(dialect, "holders", [replace(e, data=b"") for e in unique])]
            holders: dict[tuple[str, str], str] = {}
            for entry, (seen,) in zip(unique, found, strict=True):
                holder = holders.setdefault((entry.queue, entry.slot), unescape(seen) or entry.id)
                if holder != entry.id:
                    turned_away[entry.id] = holder
        yield [_filled(dialect, "join_inbox", entries), *release]
    except Exception:
        if in_transaction:
            yield [_UNDO, _RELEASE]
        raise
    return turned_away


def admit_some(ledger: Ledger) -> int:
    """Move the inbox's first rows into their queues, under its lock. Returns their last seq."""
    rows = sorted(ledger.select("take_inbox"), key=lambda row: row.seq)
    # A delay below zero keeps the time at which it was sent.
    store(ledger, [replace(ledger.entry(row), delay=row.due - ledger.now) for row in rows])
    return rows[-1].seq


def _filled(dialect: Dialect, statement: str, entries: Sequence[Entry]) -> str:
    """A statement with the entries written into it in base64, which no quoting rule touches."""
    rows = [stored(entry, 0, FAILED if entry.failed else READY, 0.0) for entry in entries]
    value = f"convert_from(decode('{b64encode(packed(rows)).decode()}', 'base64'), 'UTF8')::jsonb"
    return dialect.statements[statement].decode().replace("$1", value)
