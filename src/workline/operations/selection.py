"""Choosing stored messages by their state, type, key, error and age."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from math import inf
from typing import Literal

from msgspec import Struct, json
from msgspec.structs import replace

from workline import backlog, envelope
from workline.backlog import Status, key_of
from workline.drivers.base import Driver
from workline.drivers.records import STATES, Entry, Row, State
from workline.errors import UsageError
from workline.history import read_history
from workline.operations import OnProgress, unwatched
from workline.operations.finding import known_queues

Trait = Literal["type", "key", "error"]


class Filter(Struct, frozen=True, kw_only=True):
    """What a message must be like. It must meet everything that is given."""

    states: Sequence[State] = STATES
    ids: Sequence[str] = ()
    #: The name of its type, or "" for a plain value.
    type: str | None = None
    #: Its key as `Status.key` gives it. The quotes around a string may be left out.
    key: str | None = None
    #: A part of its last error, in any case.
    error: str | None = None
    #: Bounds on the seconds since it was sent, or since the delay that it was sent with ended.
    older_than: float = -inf
    newer_than: float = inf

    def narrow(self, rows: list[Row], now: float) -> list[Row]:
        """Keep what matches. Runs stay whole, unless only some of their messages have the type."""
        if (self.older_than, self.newer_than) != (-inf, inf):
            rows = [row for row in rows if self.older_than <= now - row.since <= self.newer_than]
        if self.key is not None:
            spellings = {self.key, json.encode(self.key).decode()}
            rows = [row for row in rows if key_of(row.entry) in spellings]
        if self.error is not None:
            part = self.error.casefold()
            rows = [row for row in rows if (e := _error(row.entry)) and part in e.casefold()]
        if self.type is not None:
            rows = [part for row in rows for part in _of_type(row, self.type)]
        return rows


class Selection:
    """The messages that pass a filter in some queues, or else in all. Each use reads them anew."""

    def __init__(
        self,
        driver: Driver,
        queues: Sequence[str] | None,
        wanted: Filter,
        progress: OnProgress = unwatched,
    ) -> None:
        self.driver = driver
        self.wanted = wanted
        #: The queues as they were when it was made.
        self.stats = known_queues(driver, queues)
        #: Is told how many messages have been looked at. It may be replaced between uses.
        self.progress = progress
        self._total = sum(map(self.size, self.stats))
        self._seen = 0
        self._named = [_locate(driver, each) for each in dict.fromkeys(wanted.ids)]

    def size(self, queue: str) -> int:
        """How many messages a queue had in the filter's states, matching or not."""
        return sum(getattr(self.stats[queue], state) for state in set(self.wanted.states))

    def candidates(self, queue: str, state: State) -> Iterator[list[Row]]:
        """Pages of a state's rows that have yet to go through `Filter.narrow`."""
        pages: Iterable[list[Row]] = backlog.pages(self.driver, queue, state)
        if self._named:
            pages = [[row for row in self._named if (row.entry.queue, row.state) == (queue, state)]]
        for page in pages:
            yield page
            self._seen += count_of(page)
            self.progress(min(self._seen, self._total), self._total)

    def restart(self) -> None:
        """Count progress from zero again."""
        self._seen = 0

    def rows(self) -> Iterator[Row]:
        """The matching rows, by queue and state, and then in claim order."""
        self.restart()
        for queue in self.stats:
            for state in dict.fromkeys(self.wanted.states):
                for page in self.candidates(queue, state):
                    yield from self.wanted.narrow(page, self.driver.now())

    def messages(self) -> Iterator[Status]:
        """Describe each matching message."""
        for row in self.rows():
            lifo = row.state == "ready" and bool(self.stats[row.entry.queue].limits.lifo)
            now = self.driver.now()
            for one in backlog.messages(row, lifo):
                yield backlog.describe(one, now)

    def count(self) -> int:
        """How many match. With only states in the filter, it needn't read them."""
        if self.wanted == Filter(states=self.wanted.states):
            return self._total
        return count_of(self.rows())

    def tally(self, trait: Trait) -> Counter[str]:
        """Count by type, key or the first line of the error. Those with none come under ""."""
        counts: Counter[str] = Counter()
        for row in self.rows():
            entry = row.entry
            if trait == "type":
                counts.update(_types(entry))
            else:
                value = key_of(entry) if trait == "key" else _error(entry).partition("\n")[0]
                counts[value or ""] += entry.count
        return counts


def count_of(rows: Iterable[Row]) -> int:
    """How many messages some rows hold."""
    return sum(row.entry.count for row in rows)


def part_of(row: Row, start: int, count: int) -> Row:
    """The row of `count` messages of a run, from the one at `start`."""
    lines = row.entry.data.split(b"\n", start + count)[start : start + count]
    entry = replace(row.entry, data=b"\n".join(lines), count=count)
    return replace(row, entry=entry, seq=row.seq + start)


def _locate(driver: Driver, message_id: str) -> Row:
    if row := backlog.locate(driver, message_id):
        return replace(row, state=backlog.describe(row, driver.now()).state)
    raise UsageError(
        f"No message has the id {message_id!r} on {driver.location}. It may have finished."
    )


def _error(entry: Entry) -> str:
    return read_history(entry.history).error


def _types(entry: Entry) -> list[str]:
    return [each.name for each in envelope.read(entry.data, entry.count)]


def _of_type(row: Row, name: str) -> Iterator[Row]:
    names = _types(row.entry)
    if names.count(name) == len(names):
        yield row
    elif name in names:
        at = 0
        for found, alike in groupby(names):
            count = len(list(alike))
            if found == name:
                yield part_of(row, at, count)
            at += count
