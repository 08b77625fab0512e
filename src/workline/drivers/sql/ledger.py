"""Changes to rows within one transaction, with the bookkeeping that each one entails."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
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
            self._count(row.queue, row.state, row.count)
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

    def shift(self, rows: Sequence[Stored], before: str, after: str) -> None:
        """Take rows of one queue from one state to another."""
        if rows:
            self.tables.write("set_state", after, self.tables.array([row.seq for row in rows]))
            self.recount(rows[0].queue, before, after, sum([row.count for row in rows]))
        for row in rows:
            row.state = after

    def rewrite(self, changes: Sequence[tuple[Stored, str]]) -> None:
        """Put each row in a state, and store its id, due time and history as they now are."""
        for row, state in changes:
            self.recount(row.queue, row.state, state, row.count)
            row.state = state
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
        self, rows: Sequence[Stored], spans: Sequence[S]
    ) -> tuple[list[tuple[Stored, S]], list[Stored]]:
        """Split rows along spans, both sorted by seq. Returns the parts in one, and the rest."""
        edges = [edge for span in spans for edge in (span.seq, span.seq + span.count)]
        within, outside = [], []
        for row in rows:
            parts: Sequence[Stored] = (row,)
            if row.count > 1:
                first, end = bisect_right(edges, row.seq), bisect_left(edges, row.seq + row.count)
                parts = self.split(row, edges[first:end])
            for part in parts:
                # Past an odd number of edges, a span has begun and not ended.
                if (passed := bisect_right(edges, part.seq)) & 1:
                    within.append((part, spans[passed >> 1]))
                else:
                    outside.append(part)
        return within, outside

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

    def recount(self, queue: str, before: str, after: str, messages: int) -> None:
        """Count messages that have gone from one state to another."""
        if messages:
            self.totals[queue][before] -= messages
            self._count(queue, after, messages)

    def write_totals(self) -> None:
        """Write the changes to the queues' totals."""
        for queue, totals in self.totals.items():
            self.tables.write("tally", *totals.values(), queue)
        self.totals.clear()

    def _count(self, queue: str, state: str, messages: int) -> None:
        self.totals[queue][state] += messages
        if state in (READY, DELAYED):
            self.woken.add(queue)
