"""Choosing the next messages of a queue, within its pause and its limits."""

from math import inf

from msgspec import Struct, json
from msgspec.structs import astuple

from workline.drivers.records import Limits, Reply, Want, in_force
from workline.drivers.sql.claims import ClaimRow, pack
from workline.drivers.sql.ledger import Ledger
from workline.drivers.sql.tables import CLAIMED, DELAYED, LIMITS, READY, Stored

#: How many due messages one call makes ready, so that no transaction is long.
PROMOTED_AT_ONCE = 2000

#: When to look again if other transactions have reserved all the ready rows.
_CONTENDED_SECONDS = 0.01

_decode_limits = json.Decoder(Limits).decode


class QueueRow(Struct, gc=False):
    """A row of the queues table."""

    ready: int = 0
    delayed: int = 0
    blocked: int = 0
    claimed: int = 0
    failed: int = 0
    sent: int = 0
    done: int = 0
    runs: int = 0
    busy: float = 0.0
    #: The sum of its rate limit's log.
    started: int = 0
    paused_until: float = 0.0
    declared: bytes | None = None
    override: bytes | None = None

    def layers(self) -> tuple[Limits, Limits]:
        """Its declared settings, and the operator's."""
        return _decode_limits(self.declared or b"{}"), _decode_limits(self.override or b"{}")


def read_queue(ledger: Ledger, queue: str) -> QueueRow:
    """Read a queue's totals and settings as they now stand."""
    ledger.write_totals()
    found = ledger.tables.run("queue", queue)
    return QueueRow(*found[0]) if found else QueueRow()


def set_queue(ledger: Ledger, queue: str, statement: str, value: object) -> None:
    """Change one of a queue's settings."""
    ledger.tables.write("create_queue", queue)
    ledger.tables.write(statement, value, queue)


def claim(ledger: Ledger, queue: str, want: Want, info: QueueRow) -> Reply:
    """Make a claim on a queue, of which `info` has just been read."""
    tables, now = ledger.tables, ledger.now
    if info.declared is None and want.declared is not None:
        info.declared = json.encode(want.declared)
        set_queue(ledger, queue, "set_declared", info.declared)
    if info.paused_until > now:
        return Reply(retry_in=info.paused_until - now)
    limits = in_force(*info.layers())
    if (limits.rate or limits.max_running) and tables.lock(LIMITS, [queue]):
        info = read_queue(ledger, queue)
    if info.delayed:
        info.ready += promote(ledger, queue)

    places = limits.max_running - info.claimed if limits.max_running else inf
    starts = limits.rate - _starts_in_window(ledger, queue, info) if limits.rate else inf
    room = int(min(want.count, places, starts, info.ready))
    lifo = bool(limits.lifo)
    rows = _take(ledger, queue, room, want.size, lifo)
    taken = sum([row.count for row in rows])
    reply = Reply()
    if rows:
        made = ClaimRow(want.token, queue, now + want.lease, lifo, bool(limits.rate), pack(rows))
        tables.write("insert_claim", *astuple(made))
        reply.claim = made.present(rows)
        if limits.rate and limits.period:
            tables.write("log_starts", want.token, queue, now + limits.period + want.slack, taken)
            ledger.totals[queue]["started"] += taken

    if taken >= info.ready:
        due = tables.run("first_due", queue)[0][0] if info.delayed else None
        reply.retry_in = inf if due is None else max(0.0, due - now)
    elif taken >= starts:
        first = tables.run("first_start", queue)
        reply.retry_in = first[0][0] - now if first else 0.0
    elif taken < places:
        reply.retry_in = 0.0 if taken or not room else _CONTENDED_SECONDS
    return reply


def promote(ledger: Ledger, queue: str) -> int:
    """Make some due messages ready, and return how many."""
    count = len(ledger.tables.run("promote", queue, ledger.now, PROMOTED_AT_ONCE))
    ledger.recount(queue, DELAYED, READY, count)
    return count


def _take(ledger: Ledger, queue: str, count: int, size: int, lifo: bool) -> list[Stored]:
    if count <= 0:
        return []
    ledger.tables.seal(queue)
    rows = ledger.tables.first_ready(queue, count, size, lifo)
    count -= sum([row.count for row in rows])
    if count < 0:
        last = rows.pop()
        cut = last.seq - count if lifo else last.seq + last.count + count
        rows.append(ledger.split(last, [cut])[1 if lifo else 0])
    ledger.shift(rows, READY, CLAIMED)
    return rows


def _starts_in_window(ledger: Ledger, queue: str, info: QueueRow) -> int:
    lapsed: int = sum(count for (count,) in ledger.tables.run("drop_starts", queue, ledger.now))
    if lapsed:
        ledger.totals[queue]["started"] -= lapsed
    return info.started - lapsed
