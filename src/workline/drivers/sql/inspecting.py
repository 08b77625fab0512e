"""Reading a backlog without claiming it."""

from itertools import islice
from math import inf

from workline.drivers.records import Page, Row, State, Stats, in_force
from workline.drivers.sql.claiming import PROMOTED_AT_ONCE, promote, read_queue, walk
from workline.drivers.sql.ledger import Ledger
from workline.drivers.sql.tables import READY, STATE_NAMES, Stored

_PAGE_BYTES = 4 * 2**20

#: The oldest age looks at the heads of this many priorities, the highest first.
_PRIORITIES_AGED = 100


def queue_stats(ledger: Ledger, queue: str) -> Stats:
    """Describe one queue."""
    run, now = ledger.tables.run, ledger.now
    info = read_queue(ledger, queue)
    due, oldest = run("overdue", queue, now)[0] if info.delayed else (0, None)
    times = [now if oldest is None else oldest]
    rank = -(2**31) - 1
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


def scan_page(
    ledger: Ledger, queue: str, state: State, cursor: str, limit: int, containing: bytes
) -> Page:
    """Read the next rows of a state."""
    info = read_queue(ledger, queue)
    if not cursor and info.delayed and promote(ledger, queue) == PROMOTED_AT_ONCE:
        return Page([], cursor)
    lifo = state == "ready" and bool(in_force(*info.layers()).lifo)
    rank, _, seq = cursor.partition(" ")
    after = (int(rank), int(seq)) if cursor else None
    seqs, size = [], 0
    for _, found, _, length in islice(walk(ledger, queue, state[0], lifo, limit, after), limit):
        seqs.append(found)
        if (size := size + length) >= _PAGE_BYTES:
            break
    rows = ledger.load(seqs)
    page = Page([describe(ledger, row) for row in rows if containing in row.data], None)
    if rows and (len(seqs) == limit or size >= _PAGE_BYTES):
        last = rows[-1]
        page.cursor = f"{last.rank} {last.seq if lifo else last.seq + last.count - 1}"
    return page


def describe(ledger: Ledger, row: Stored) -> Row:
    """Turn a whole stored row into the driver interface's."""
    pending = ledger.tables.run("count_members", row.id)[0][0] if row.gate else 0
    return Row(ledger.entry(row), row.seq, STATE_NAMES[row.state], row.since, pending)
