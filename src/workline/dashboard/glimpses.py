"""Bounded reads of stored messages: a page costs the same however many there are."""

import re
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from hashlib import sha256
from itertools import islice
from math import inf

from msgspec import Struct, field

from workline import backlog, envelope
from workline.backlog import Status
from workline.dashboard.masking import masked
from workline.drivers.base import Driver, ShardDown
from workline.drivers.records import Row, State, Stats
from workline.history import read_history
from workline.operations.selection import Filter

#: A glimpse ends after this many rows, or seconds.
MOST_ROWS, _MOST_SECONDS = 5000, 1.5
#: How many messages a page lists.
LISTED = 25
_PAGE_ROWS = 500
#: What differs between two errors with one cause: addresses, ids and long numbers.
_PARTICULARS = re.compile(
    r"(?<![\w.+-])[\w.+-]+@[\w-]+\.[\w.-]*\w|\b(?:0x)?(?=[a-f-]*\d)[\da-f-]{8,}\b|\d{4,}",
    re.IGNORECASE,
)


class Glimpse:
    """The first rows of a state, a fair share from each queue. Afterwards it knows what it saw."""

    def __init__(
        self, driver: Driver, stats: Mapping[str, Stats], state: State, containing: bytes = b""
    ) -> None:
        self._driver, self._state, self._containing = driver, state, containing
        counts = {queue: getattr(each, state) for queue, each in stats.items()}
        # The short ones come first, and leave the rest of their share to the long.
        self._counts = {queue: counts[queue] for queue in sorted(counts, key=counts.__getitem__)}
        self.total: int = sum(counts.values())
        #: How many messages it has yielded.
        self.seen = 0
        #: Whether some rows went unread.
        self.partial = False

    def __iter__(self) -> Iterator[Row]:
        deadline, left = time.monotonic() + _MOST_SECONDS, MOST_ROWS
        queues = [queue for queue, count in self._counts.items() if count]
        for at, queue in enumerate(queues):
            allowed = share = left // (len(queues) - at)
            cursor: str | None = ""
            while cursor is not None and allowed > 0 and time.monotonic() < deadline:
                limit = min(allowed, _PAGE_ROWS)
                try:
                    page = self._driver.scan(queue, self._state, cursor, limit, self._containing)
                except ShardDown:
                    self.partial = True
                    break
                for row in page.rows:
                    self.seen += row.entry.count
                    yield row
                cursor, allowed = page.cursor, allowed - limit
            self.partial |= cursor is not None and share - allowed < self._counts[queue]
            left -= min(share, self._counts[queue])


class Cause(Struct):
    """Failed messages whose errors differ only in particulars."""

    id: str
    error: str
    count: int = 0
    queues: Counter[str] = field(default_factory=Counter)
    types: Counter[str] = field(default_factory=Counter)
    last_at: float = 0.0
    examples: list[Status] = []


class OfCause(Filter, frozen=True, kw_only=True):
    """Narrows a selection to one `Cause`, and to what had failed by the time someone was asked."""

    cause: str | None = None
    before: float = inf

    def narrow(self, rows: list[Row], now: float) -> list[Row]:
        """Keep what matches."""
        return [row for row in super().narrow(rows, now) if self._matches(row)]

    def _matches(self, row: Row) -> bool:
        history = read_history(row.entry.history)
        in_time = (history.error_at or 0) <= self.before
        return in_time and (self.cause is None or self.cause == _cause_of(history.error)[0])


def causes(glimpse: Glimpse, now: float, examples_of: str | None) -> list[Cause]:
    """Group failed messages, the commonest cause first. The one with this id gets examples."""
    found: dict[str, Cause] = {}
    for row in glimpse:
        history = read_history(row.entry.history)
        name, error = _cause_of(history.error)
        cause = found.get(name) or found.setdefault(name, Cause(name, error))
        cause.count += row.entry.count
        cause.queues[row.entry.queue] += row.entry.count
        cause.types.update(each.name for each in envelope.read(row.entry.data, row.entry.count))
        cause.last_at = max(cause.last_at, history.error_at or 0)
        if name == examples_of and len(cause.examples) < LISTED:
            cause.examples.append(backlog.describe(backlog.messages(row)[0], now))
    return sorted(found.values(), key=lambda cause: (-cause.count, cause.error))


def first_messages(driver: Driver, queue: str, stats: Stats, state: State) -> list[Status] | None:
    """The messages at the head of a state, or None if they are on a shard that is down."""
    lifo, now = state == "ready" and bool(stats.limits.lifo), driver.now()
    try:
        rows = driver.scan(queue, state, "", LISTED).rows
    except ShardDown:
        return None
    singles = (one for row in rows for one in backlog.messages(row, lifo))
    return [backlog.describe(one, now) for one in islice(singles, LISTED)]


def _cause_of(error: str) -> tuple[str, str]:
    pattern = _PARTICULARS.sub("…", masked(error.partition("\n")[0], 500))
    return sha256(pattern.encode(errors="replace")).hexdigest()[:16], pattern
