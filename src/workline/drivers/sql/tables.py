"""What the SQL engine asks of a database."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Final

from msgspec import Struct

from workline.drivers.records import STATES, Entry, State
from workline.errors import BackendError

# States are stored by their initials, so that a change of state never resizes a row.
READY: Final = "r"
DELAYED: Final = "d"
BLOCKED: Final = "b"
CLAIMED: Final = "c"
FAILED: Final = "f"
STATE_NAMES: Final[dict[str, State]] = {state[0]: state for state in STATES}

#: A queue's running totals, in the order that the `tally` statement takes them.
TOTALS: Final = (*STATE_NAMES, "sent", "done", "runs", "busy", "started")

# Scopes of locks. Each queue is a scope too, for its ids, keys and slots.
GROUPS: Final = " groups"
LIMITS: Final = " limits"
MARKS: Final = " marks"

#: A place in claim order: (rank, seq). A walk goes on after it.
Position = tuple[int, int]
#: What a walk tells of a row: (rank, seq, count, size).
Step = tuple[int, int, int, int]
BEFORE_ALL_RANKS: Final = -(2**31) - 1
_LAST_SEQ = 2**63 - 1

_ROW = "seq, queue, state, rank, count, since, due, id, key, slot, hold, grp, gate"
_CLAIM = "token, queue, expires, lifo, limited, packed"


class Stored(Struct, gc=False):
    """A row of the messages table, in column order. Most statements leave out the last two."""

    seq: int
    queue: str
    state: str
    #: The priority, negated, so that claim order is rising order.
    rank: int
    count: int
    since: float
    due: float = 0.0
    id: str = ""
    key: str = ""
    slot: str = ""
    hold: float = 0.0
    group: str = ""
    gate: bool = False
    history: bytes = b""
    data: bytes = b""


class Tables(ABC):
    """One namespace's tables, within an open transaction.

    The methods that are not abstract suit a database that has one writer at a time.
    """

    #: The time at which the transaction began.
    now: float

    @abstractmethod
    def run(self, statement: str, *values: object) -> list[Any]:
        """Run a statement by name, and return its rows."""

    @abstractmethod
    def run_many(self, statement: str, rows: Iterable[Sequence[object]]) -> None:
        """Run a statement by name, once for each row of values."""

    @abstractmethod
    def array(self, values: Iterable[object]) -> object:
        """Wrap numbers or strings as one value for a statement."""

    @abstractmethod
    def allocate(self, queue: str, counts: Sequence[int]) -> Sequence[int]:
        """Give rising first seqs, unused in any queue, to rows with these counts of messages."""

    @abstractmethod
    def insert(self, rows: Sequence[Stored]) -> None:
        """Store new rows."""

    def extend(self, entries: Sequence[Entry], now: float) -> bool:
        """If these are one run, add it to its queue's last, if that is ready and has room."""
        return False

    def seal(self, queue: str) -> None:  # noqa: B027
        """Count what `extend` has added. It comes before any other change to a ready run."""

    def write(self, statement: str, *values: object) -> None:
        """Run a statement whose rows nobody reads. It may wait to travel with the next one."""
        self.run(statement, *values)

    def lock(self, scope: str, names: Iterable[str]) -> bool:
        """Keep these names from other transactions, whose commits are all visible afterwards.

        Returns whether anything read before may be out of date. It may instead undo the
        transaction, to have it run again from its start.
        """
        return False

    def load(self, seqs: Iterable[int]) -> list[Stored]:
        """Read whole rows, in the order asked for."""
        seqs = list(seqs)
        found = {row[0]: row for row in self.run("whole_rows", self.array(seqs))}
        return [Stored(*found[seq]) for seq in seqs if seq in found]

    def first_ready(self, queue: str, count: int, size: int, lifo: bool) -> list[Stored]:
        """Reserve whole rows in claim order, until they hold this many messages or bytes."""
        seqs = []
        for _, seq, messages, length in self.walk(queue, READY, lifo, step=min(count, 24)):
            seqs.append(seq)
            count -= messages
            size -= length
            if count <= 0 or size <= 0:
                break
        return self.load(seqs)

    def walk(
        self, queue: str, state: str, lifo: bool, step: int, after: Position | None = None
    ) -> Iterator[Step]:
        """Go through the rows of a state other than claimed, in claim order, reading ever more."""
        rank, seq = after or (BEFORE_ALL_RANKS, None)
        while True:
            if seq is None:
                if not (ranks := self.run("next_rank", queue, state, rank)):
                    return
                rank, seq = ranks[0][0], _LAST_SEQ if lifo else 0
            rows = self.run("rows_before" if lifo else "rows_after", queue, state, rank, seq, step)
            yield from rows
            seq = rows[-1][1] if len(rows) == step else None
            step = min(step * 2, 1024)


def check_format(version: int, known: int) -> None:
    """Refuse tables that a newer workline has made."""
    if version > known:
        raise BackendError(
            f"The database holds queues in format {version}, but this workline reads up to "
            f"format {known}. Upgrade workline."
        )


def read_statements(folder: Path) -> str:
    """The text of the shared statements, and of a database's own in this folder."""
    files = [each / "statements.sql" for each in (Path(__file__).parent, folder)]
    return "\n".join(file.read_text(encoding="utf-8") for file in files)


def parse_statements(text: str, notation: Mapping[str, str]) -> dict[str, str]:
    """Split an SQL file at its `-- name: ...` lines, and spell out the words of its notation."""
    text = re.sub(r"^--(?! name: ).*\n", "", text, flags=re.MULTILINE)
    for word, meaning in {"$ROW": _ROW, "$CLAIM": _CLAIM, **notation}.items():
        text = text.replace(word, meaning)
    _, *parts = re.split(r"^-- name: (\w+)\n", text, flags=re.MULTILINE)
    return {name: sql.strip() for name, sql in zip(parts[::2], parts[1::2], strict=True)}
