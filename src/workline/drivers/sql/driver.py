"""The driver for SQL databases: each call is one transaction over the shared rules."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from enum import Enum, auto
from typing import TypeVar

from msgspec import json

from workline.drivers.base import Change, Driver
from workline.drivers.records import (
    Claim,
    Entry,
    Layer,
    Limits,
    Mark,
    Page,
    Reply,
    Row,
    Settlement,
    State,
    Stats,
    Want,
    in_force,
)
from workline.drivers.sql.admitting import admit, advance
from workline.drivers.sql.changing import apply_change
from workline.drivers.sql.claiming import PROMOTED_AT_ONCE, claim, promote, read_queue, set_queue
from workline.drivers.sql.claims import ClaimRow, select_claims
from workline.drivers.sql.inspecting import all_stats, describe, has_due, scan_page
from workline.drivers.sql.ledger import Ledger
from workline.drivers.sql.settling import settle
from workline.drivers.sql.tables import MARKS

T = TypeVar("T")


class Access(Enum):
    """What a transaction needs."""

    READ = auto()
    #: A power cut may undo it, which only means that messages are delivered again.
    WRITE = auto()
    #: Even a server's crash may undo it, and it should wait for as little as it can.
    UPKEEP = auto()
    #: It is on disk when it returns.
    SYNC = auto()


class SqlDriver(Driver):
    """A driver on any database that can run the engine's statements."""

    @abstractmethod
    def transact(self, access: Access, work: Callable[[Ledger], T]) -> T:
        """Run `work` in a transaction, write the ledger's totals, commit, and wake its queues.

        If the transaction has to be undone, `work` may be run again.
        """

    def put(self, entries: Sequence[Entry], mark: Mark | None = None) -> dict[str, str]:
        return self.transact(Access.SYNC, lambda ledger: store(ledger, entries, mark))

    def exchange(
        self, queue: str, settlements: Sequence[Settlement], want: Want | None = None
    ) -> Reply:
        def work(ledger: Ledger) -> Reply:
            tokens = [each.token for each in settlements] + ([want.token] if want else [])
            claims = _lock_claims(ledger, tokens)
            lost = [each.token for each in settlements if not settle(ledger, queue, each, claims)]
            info = read_queue(ledger, queue)
            if want and want.token in claims:
                reply = Reply(claim=claims[want.token].load(ledger.tables), retry_in=0.0)
            else:
                reply = claim(ledger, queue, want, info) if want else Reply()
            reply.lost = lost
            capped = settlements and in_force(*info.layers()).max_running
            if capped and read_queue(ledger, queue).ready:
                ledger.woken.add(queue)
            return reply

        return self.transact(Access.WRITE, work)

    def renew(self, tokens: Sequence[str], lease: float) -> list[str]:
        def work(ledger: Ledger) -> list[str]:
            kept = _lock_claims(ledger, tokens)
            ledger.tables.write("renew", ledger.now + lease, ledger.tables.array(kept))
            return [token for token in tokens if token not in kept]

        return self.transact(Access.UPKEEP, work)

    def abandoned(self, tokens: Sequence[str] | None = None) -> list[Claim]:
        def read(ledger: Ledger) -> tuple[list[Claim], bool]:
            tables = ledger.tables
            if tokens is None:
                found = select_claims(tables, "claims_expired", ledger.now)
            else:
                found = select_claims(tables, "claims_named", tables.array(tokens))
            stale = tokens is None and bool(tables.run("any_expired_note", ledger.now))
            return [each.load(tables) for each in found], stale

        claims, stale = self.transact(Access.READ, read)
        if stale:
            self.transact(Access.WRITE, lambda ledger: ledger.tables.run("drop_notes", ledger.now))
        return claims

    def configure(self, queue: str, layer: Layer, limits: Limits) -> None:
        self._set(queue, f"set_{layer}", lambda _: json.encode(limits))

    def pause(self, queue: str, seconds: float) -> None:
        self._set(queue, "set_pause", lambda now: now + seconds if seconds else 0.0)

    def stats(self, queues: Sequence[str] | None = None) -> dict[str, Stats]:
        return self.transact(Access.READ, lambda ledger: all_stats(ledger, queues))

    def scan(
        self, queue: str, state: State, cursor: str = "", limit: int = 100, containing: bytes = b""
    ) -> Page:
        def read(ledger: Ledger) -> Page:
            return scan_page(ledger, queue, state, cursor, limit, containing)

        def read_unless_due(ledger: Ledger) -> Page | None:
            return None if not cursor and has_due(ledger, queue) else read(ledger)

        if page := self.transact(Access.READ, read_unless_due):
            return page
        if self.transact(Access.WRITE, lambda ledger: promote(ledger, queue)) == PROMOTED_AT_ONCE:
            return Page([], cursor)
        return self.transact(Access.READ, read)

    def find(self, message_id: str) -> Row | None:
        def work(ledger: Ledger) -> Row | None:
            rows = ledger.select("row_by_id", message_id)
            return describe(ledger, rows[0]) if rows else None

        return self.transact(Access.READ, work)

    def change(self, rows: Sequence[Row], change: Change, target: str = "") -> int:
        return self.transact(Access.SYNC, lambda ledger: apply_change(ledger, rows, change, target))

    def note(self, kind: str, name: str, value: bytes, keep: float) -> None:
        self.transact(Access.WRITE, lambda ledger: _write_note(ledger, kind, name, value, keep))

    def notes(self, kind: str, name: str | None = None) -> dict[str, bytes]:
        return self.transact(Access.READ, lambda ledger: _read_notes(ledger, kind, name))

    def _set(self, queue: str, statement: str, value: Callable[[float], object]) -> None:
        def work(ledger: Ledger) -> None:
            set_queue(ledger, queue, statement, value(ledger.now))
            ledger.woken.add(queue)

        self.transact(Access.SYNC, work)


def store(ledger: Ledger, entries: Sequence[Entry], mark: Mark | None = None) -> dict[str, str]:
    """Do a put within a transaction."""
    if mark:
        ledger.tables.lock(MARKS, [f"{mark.kind} {mark.name}"])
        last = _read_notes(ledger, mark.kind, mark.name).get(mark.name)
        if last is not None and int(last) >= mark.number:
            return {}
        _write_note(ledger, mark.kind, mark.name, b"%d" % mark.number, mark.keep)
    if ledger.tables.extend(entries, ledger.now):
        return {}  # Consumers were woken for the run's first message.
    turned_away = admit(ledger, entries)
    advance(ledger)
    return turned_away


def _lock_claims(ledger: Ledger, tokens: Sequence[str]) -> dict[str, ClaimRow]:
    found = select_claims(ledger.tables, "lock_claims", ledger.tables.array(tokens))
    return {each.token: each for each in found}


def _write_note(ledger: Ledger, kind: str, name: str, value: bytes, keep: float) -> None:
    ledger.tables.run_many("write_note", [(kind, name, value, ledger.now + keep)])


def _read_notes(ledger: Ledger, kind: str, name: str | None) -> dict[str, bytes]:
    tables = ledger.tables
    if name is None:
        return dict(tables.run("notes_of_kind", kind, ledger.now))
    return dict(tables.run("notes_named", kind, tables.array([name]), ledger.now))
