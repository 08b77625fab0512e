"""Changes to rows within one transaction, with the bookkeeping that each one entails."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Protocol, TypeVar

from msgspec.structs import replace

from workline.drivers.records import Entry
from workline.drivers.sql.tables import DELAYED, FAILED, READY, TOTALS, Stored, Tables

_ZEROS: dict[str, float] = dict.fromkeys(TOTALS, 0)


class Span(Protocol):
    """The messages from `seq` to `seq + count - 1`."""

    seq: int
    count: int


S = TypeVar("S", bound=Span)


class Ledger:
    """Adds, moves, splits and removes rows, and notes what must follow before the commit."""

    def __init__(self, tables: Tables) -> None:
        self.tables = tables
        self.now = tables.now
        #: By queue, changes to its totals that are not written yet.
        self.totals: dict[str, dict[str, float]] = defaultdict(_ZEROS.copy)
        #: Queues whose consumers should look again.
        self.woken: set[str] = set()
        #: Keys, by queue, and groups that have lost a message.
        self.released_keys: dict[str, set[str]] = defaultdict(set)
        self.released_groups: set[str] = set()

    def select(self, statement: str, *values: object) -> list[Stored]:
        """Run a statement that returns rows of the messages table."""
        return [Stored(*columns) for columns in self.tables.run(statement, *values)]

    def add(self, rows: Sequence[Stored]) -> None:
        """Store new messages."""
        self.tables.insert(rows)
        for row in rows:
            self.count(row.queue, row.state, row.count)
            self.totals[row.queue]["sent"] += row.count

    def remove(self, rows: Sequence[Stored]) -> None:
        """Delete messages."""
        if rows:
            self.tables.write("delete_rows", self.tables.array([row.seq for row in rows]))
        for row in rows:
            self.totals[row.queue][row.state] -= row.count
            if row.key:
                self.released_keys[row.queue].add(row.key)
            if row.group:
                self.released_groups.add(row.group)

    def shift(self, rows: Sequence[Stored], state: str) -> None:
        """Put rows in another state."""
        if rows:
            self.tables.write("set_state", state, self.tables.array([row.seq for row in rows]))
        for row in rows:
            self._restate(row, state)

    def rewrite(self, changes: Sequence[tuple[Stored, str]]) -> None:
        """Put each row in a state, and store its id, due time and history as they now are."""
        for row, state in changes:
            self._restate(row, state)
        if changes:
            values = [(row.state, row.id, row.due, row.history, row.seq) for row, _ in changes]
            self.tables.run_many("rewrite_row", values)

    def split(self, row: Stored, cuts: Iterable[int]) -> list[Stored]:
        """Split a run so that a part begins at each of these seqs. Returns the parts."""
        end = row.seq + row.count
        inner = sorted({cut for cut in cuts if row.seq < cut < end})
        if not inner:
            return [row]
        lines = (row.data or self.tables.load([row.seq])[0].data).split(b"\n")
        parts = [
            replace(row, seq=a, count=b - a, data=b"\n".join(lines[a - row.seq : b - row.seq]))
            for a, b in pairwise([row.seq, *inner, end])
        ]
        self.tables.write("delete_rows", self.tables.array([row.seq]))
        self.tables.insert(parts)
        return parts

    def carve(
        self, rows: Iterable[Stored], spans: Sequence[S]
    ) -> Iterator[tuple[Stored, S | None]]:
        """Split rows along spans, and pair each part with its span. Both are sorted by seq."""
        at = 0
        for row in rows:
            while at < len(spans) and spans[at].seq + spans[at].count <= row.seq:
                at += 1
            cuts = []
            ahead = at
            while row.count > 1 and ahead < len(spans) and spans[ahead].seq < row.seq + row.count:
                cuts += [spans[ahead].seq, spans[ahead].seq + spans[ahead].count]
                ahead += 1
            for part in self.split(row, cuts) if cuts else (row,):
                if at < len(spans) and spans[at].seq + spans[at].count <= part.seq:
                    at += 1
                yield part, (spans[at] if at < len(spans) and spans[at].seq <= part.seq else None)

    def waiting_state(self, row: Stored) -> str:
        """The state of a row that nothing blocks."""
        return DELAYED if row.due > self.now else READY

    def entry(self, row: Stored) -> Entry:
        """Describe a whole row as it would be stored afresh."""
        delay = max(0.0, row.due - self.now) if row.state not in (READY, FAILED) else 0.0
        return Entry(
            *(row.queue, row.data, row.count, -row.rank, row.id, delay),
            *(row.key, row.slot, row.hold, row.group, bool(row.gate), row.history),
            failed=row.state == FAILED,
        )

    def count(self, queue: str, state: str, messages: int) -> None:
        """Count messages into a state."""
        self.totals[queue][state] += messages
        if state in (READY, DELAYED):
            self.woken.add(queue)

    def write_totals(self) -> None:
        """Write the changes to the queues' totals."""
        for queue, totals in self.totals.items():
            self.tables.write("tally", *totals.values(), queue)
        self.totals.clear()

    def _restate(self, row: Stored, state: str) -> None:
        self.totals[row.queue][row.state] -= row.count
        self.count(row.queue, state, row.count)
        row.state = state
