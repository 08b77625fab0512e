"""Reading a backlog without claiming it."""

from collections.abc import Iterator, Sequence
from itertools import islice
from math import inf

from workline.drivers.records import Page, Row, State, Stats, in_force
from workline.drivers.sql.claiming import read_queue
from workline.drivers.sql.claims import select_claims
from workline.drivers.sql.ledger import Ledger
from workline.drivers.sql.tables import (
    BEFORE_ALL_RANKS,
    READY,
    STATE_NAMES,
    Position,
    Step,
    Stored,
    Tables,
)

_PAGE_BYTES = 4 * 2**20

#: The oldest age looks at the heads of this many priorities, the highest first.
_PRIORITIES_AGED = 100


def all_stats(ledger: Ledger, queues: Sequence[str] | None) -> dict[str, Stats]:
    """Describe these queues, or all."""
    names = [name for (name,) in ledger.tables.run("queues")] if queues is None else queues
    return {name: _queue_stats(ledger, name) for name in names}


def _queue_stats(ledger: Ledger, queue: str) -> Stats:
    run, now = ledger.tables.run, ledger.now
    info = read_queue(ledger, queue)
    due, oldest = run("overdue", queue, now)[0] if info.delayed else (0, None)
    times = [now if oldest is None else oldest]
    rank = BEFORE_ALL_RANKS
    while len(times) <= _PRIORITIES_AGED and (heads := run("next_rank", queue, READY, rank)):
        rank, since = heads[0]
        times.append(since)
    declared, override = info.layers()
    return Stats(
        ready=info.ready + due,
        delayed=info.delayed - due,
        blocked=info.blocked,
        claimed=info.claimed,
        failed=info.failed,
        oldest_age=now - min(times),
        paused=info.paused_until > now,
        resumes_in=info.paused_until - now if now < info.paused_until < inf else None,
        declared=declared,
        override=override,
        sent=info.sent,
        done=info.done,
        runs=info.runs,
        busy=info.busy,
    )


def has_due(ledger: Ledger, queue: str) -> bool:
    """Whether a delayed message is due."""
    due = ledger.tables.run("first_due", queue)[0][0]
    return due is not None and due <= ledger.now


def scan_page(
    ledger: Ledger, queue: str, state: State, cursor: str, limit: int, containing: bytes
) -> Page:
    """Read the next rows of a state."""
    info = read_queue(ledger, queue)
    lifo = state == "ready" and bool(in_force(*info.layers()).lifo)
    rank, _, seq = cursor.partition(" ")
    after = (int(rank), int(seq)) if cursor else None
    seqs, size = [], 0
    if state == "claimed":
        steps = _walk_claimed(ledger.tables, queue, after)
    else:
        steps = ledger.tables.walk(queue, state[0], lifo, limit, after)
    for found_rank, found, count, length in islice(steps, limit):
        seqs.append(found)
        cursor = f"{found_rank} {found if lifo else found + count - 1}"
        if (size := size + length) >= _PAGE_BYTES:
            break
    rows = [describe(ledger, row) for row in ledger.tables.load(seqs) if containing in row.data]
    return Page(rows, cursor if seqs and (len(seqs) == limit or size >= _PAGE_BYTES) else None)


def _walk_claimed(tables: Tables, queue: str, after: Position | None) -> Iterator[Step]:
    """Claimed rows are in no index but their claims, which keeps claiming cheap."""
    rows = [row for claim in select_claims(tables, "claims_on", queue) for row in claim.rows()]
    seqs = [row.seq for row in rows if after is None or (row.rank, row.seq) > after]
    return iter(sorted(tables.run("row_sizes", tables.array(seqs))))


def describe(ledger: Ledger, row: Stored) -> Row:
    """Turn a whole stored row into the driver interface's."""
    pending = ledger.tables.run("count_members", row.id)[0][0] if row.gate else 0
    return Row(ledger.entry(row), row.seq, STATE_NAMES[row.state], row.since, pending)
