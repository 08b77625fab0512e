"""An operator's changes to messages that are not claimed."""

from collections.abc import Sequence
from itertools import groupby

from msgspec.structs import replace

from workline.drivers.base import Change
from workline.drivers.records import Piece, Row
from workline.drivers.sql.admitting import admit, advance, break_groups, slot_holders
from workline.drivers.sql.ledger import Ledger
from workline.drivers.sql.tables import BLOCKED, DELAYED, FAILED, READY, Stored


def apply_change(ledger: Ledger, rows: Sequence[Row], change: Change, target: str) -> int:
    """Make an operator's change, and return how many messages it reached."""
    rows = [row for row in rows if row.state != "claimed"]
    for queue in {row.entry.queue for row in rows}:
        ledger.tables.seal(queue)
    seqs = ledger.tables.array([row.seq for row in rows])
    locked = {stored.seq: stored for stored in ledger.select("lock_rows", seqs)}
    found = [part for row in rows for part in _still_there(ledger, row, locked.get(row.seq))]
    found = list({part.seq: part for part in found}.values())
    if change == "retry":
        found = _retry(ledger, found)
    elif change == "move":
        found = _move(ledger, found, target)
    else:
        ledger.remove(found)
        break_groups(ledger, found)
    advance(ledger)
    return sum(row.count for row in found)


def _still_there(ledger: Ledger, row: Row, at_its_seq: Stored | None) -> list[Stored]:
    span = Piece(row.seq, row.entry.count, b"")
    if at_its_seq and (at_its_seq.queue, at_its_seq.count) == (row.entry.queue, span.count):
        overlapping = [at_its_seq]
    else:
        query = ("rows_between", row.seq, row.seq + span.count, row.entry.queue)
        overlapping = ledger.select(*query)
        # A run that another transaction splits meanwhile is missed, until the next look.
        while (again := ledger.select(*query)) != overlapping:
            overlapping = again
    unchanged = [stored for stored in overlapping if stored.state == row.state[0]]
    return [part for part, _ in ledger.carve(unchanged, [span])[0]]


def _retry(ledger: Ledger, rows: list[Stored]) -> list[Stored]:
    retried = []
    for row in rows:
        if row.state == DELAYED or (row.state == FAILED and _has_room(ledger, row.queue, row)):
            row.due = ledger.now
            if row.state == FAILED:
                row.history = b""
            if row.gate:
                ledger.released_groups.add(row.id)
            retried.append((row, BLOCKED if row.gate else READY))
            if row.slot:  # The next one's room depends on it.
                ledger.rewrite(retried[-1:])
    ledger.rewrite(retried)
    return [row for row, _ in retried]


def _move(ledger: Ledger, rows: list[Stored], target: str) -> list[Stored]:
    moved = []
    whole = ledger.tables.load(row.seq for row in rows if row.queue != target)
    # A row with a slot goes by itself, since the next one's room depends on it.
    for _, together in groupby(whole, lambda row: row.seq if row.slot else None):
        if fitting := [row for row in together if _has_room(ledger, target, row)]:
            entries = [replace(ledger.entry(row), queue=target) for row in fitting]
            ledger.remove(fitting)
            admit(ledger, entries)
            moved += fitting
    return moved


def _has_room(ledger: Ledger, queue: str, row: Stored) -> bool:
    """Whether a row can wait in a queue without being turned away by its slot."""
    return not row.slot or bool(row.key) or row.gate or not slot_holders(ledger, queue, [row.slot])
