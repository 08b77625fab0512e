"""What the SQL engine asks of a database."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, Final

from msgspec import Struct

from workline.drivers.records import STATES, State

# States are stored by their initials, so that a change of state never resizes a row.
READY: Final = "r"
DELAYED: Final = "d"
BLOCKED: Final = "b"
CLAIMED: Final = "c"
FAILED: Final = "f"
STATE_NAMES: Final[dict[str, State]] = {state[0]: state for state in STATES}

#: A queue's running totals, in the order that the `tally` statement takes them.
TOTALS: Final = (*STATE_NAMES, "sent", "done", "runs", "busy", "started")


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
    """One namespace's tables, within an open transaction."""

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
    def allocate(self, queue: str, count: int) -> int:
        """Create the queue if need be, and return the first of `count` seqs unused in any queue."""

    @abstractmethod
    def insert(self, rows: Sequence[Stored]) -> None:
        """Store new rows."""


def parse_statements(text: str) -> dict[str, str]:
    """Split an SQL file at its `-- name: ...` lines."""
    _, *parts = re.split(r"^-- name: (\w+)\n", text, flags=re.MULTILINE)
    return {name: sql.strip() for name, sql in zip(parts[::2], parts[1::2], strict=True)}
