"""Looking at stored messages, and changing them, without claiming them."""

import time
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any, Literal

from msgspec import Raw, Struct, json
from msgspec.structs import replace

from workline import envelope
from workline.drivers.base import Driver
from workline.drivers.records import STATES, Entry, Row, State
from workline.envelope import Envelope, Meta
from workline.errors import MessageFailed, NoResult, NotFinished, UsageError
from workline.history import read_history
from workline.keys import SIGNED

_PAGE_ROWS = 500


class Progress(Struct, frozen=True):
    """How far a group has come."""

    done: int
    total: int


class Status(Struct, frozen=True, kw_only=True):
    """What is known about one message.

    Its state is "done" while its result is kept. It is "unknown" if nothing is stored under its
    id, as when it has succeeded without `keep_result` or was cancelled.
    """

    id: str
    state: State | Literal["done", "unknown"]
    #: The name of its type, or "" for a plain value.
    name: str = ""
    queue: str = ""
    #: How many attempts have begun.
    attempt: int = 0
    #: When its delay or backoff ends.
    next_run: datetime | None = None
    error: str | None = None
    traceback: str | None = None
    #: Its fields, or the plain value, as JSON values. For unreadable bytes, those as text.
    value: Any = None
    headers: dict[str, str] = {}
    priority: int = 0
    key: str | None = None
    #: When it was sent, or when the delay that it was sent with ended.
    since: datetime | None = None
    #: For the `then` of a group.
    group: Progress | None = None


class KeptResult(Struct, omit_defaults=True):
    """What is kept of a message that has succeeded with `keep_result`."""

    name: str
    queue: str
    attempt: int
    value: Raw = Raw(b"null")
    #: Why its return value could not be kept.
    error: str = ""
    members: int | None = None


def check_state(state: str) -> State:
    """Return a state's name, if it is one."""
    for known in STATES:
        if state == known:
            return known
    raise UsageError(f"{state!r} is not a state. Choose from {', '.join(STATES)}.")


def pages(driver: Driver, queue: str, state: State, containing: bytes = b"") -> Iterator[list[Row]]:
    """Read all of a state's rows in claim order, in steps that don't hold up the backend."""
    cursor: str | None = ""
    limit = 20
    while cursor is not None:
        page = driver.scan(queue, state, cursor, limit, containing)
        yield page.rows
        cursor, limit = page.cursor, _PAGE_ROWS


def messages(row: Row, lifo: bool = False) -> list[Row]:
    """Split a run into a row for each message."""
    if row.entry.count == 1:
        return [row]
    lines = enumerate(row.entry.data.split(b"\n"), row.seq)
    rows = [replace(row, seq=seq, entry=replace(row.entry, data=d, count=1)) for seq, d in lines]
    return rows[::-1] if lifo else rows


def key_of(entry: Entry) -> str | None:
    """A message's key as operators see it, whichever key option it has."""
    return (entry.key or entry.slot.partition(" ")[2]).removeprefix(SIGNED) or None


def describe(row: Row, now: float) -> Status:
    """Describe a row that holds one message."""
    entry, history = row.entry, read_history(row.entry.history)
    (opened,) = envelope.read(entry.data, 1)
    meta, value = _contents(opened, entry.data)
    group = None
    if meta.members is not None:
        group = Progress(meta.members - row.pending, meta.members)
    return Status(
        id=entry.id or opened.id,
        state="ready" if row.state == "delayed" and not entry.delay else row.state,
        name=opened.name,
        queue=entry.queue,
        attempt=history.attempts + (row.state == "claimed"),
        next_run=datetime.fromtimestamp(now + entry.delay, UTC) if entry.delay else None,
        error=history.error or None,
        traceback=history.traceback or None,
        value=value,
        headers=meta.headers,
        priority=entry.priority,
        key=key_of(entry),
        since=datetime.fromtimestamp(row.since, UTC),
        group=group,
    )


def _contents(opened: Envelope, data: bytes) -> tuple[Meta, Any]:
    try:
        if opened.name not in (envelope.UNREADABLE, envelope.NEWER):
            return opened.read_meta(), json.decode(opened.body)
    except (ValueError, RecursionError):
        pass
    return Meta(), data.decode(errors="backslashreplace")


def locate(driver: Driver, message_id: str) -> Row | None:
    """Find one message. A plain one isn't indexed, so that searches every queue's backlog."""
    if row := driver.find(message_id):
        return row
    needle = envelope.opening(message_id)
    # It may be claimed, or given back, meanwhile. Neither move lets it slip past this order.
    states: tuple[State, ...] = ("claimed", "ready", "claimed")
    for queue in driver.stats():
        for state in states:
            for page in pages(driver, queue, state, needle):
                for row in (one for run in page for one in messages(run)):
                    if row.entry.data.startswith(needle):
                        return row
    return driver.find(message_id)


def status(driver: Driver, message_id: str) -> Status:
    """Say what is known about a message."""
    row = driver.find(message_id)
    if row is None and (kept := _kept_result(driver, message_id)):
        return Status(
            id=message_id,
            state="done",
            name=kept.name,
            queue=kept.queue,
            attempt=kept.attempt,
            group=None if kept.members is None else Progress(kept.members, kept.members),
        )
    row = row or locate(driver, message_id)
    return describe(row, driver.now()) if row else Status(id=message_id, state="unknown")


def cancel(driver: Driver, message_id: str) -> bool:
    """Remove a message if it is waiting."""
    for _ in range(5):  # It may be moving from one waiting state to another.
        row = locate(driver, message_id)
        if row is None or row.state in ("claimed", "failed"):
            return False
        if driver.change([row], "delete"):
            return True
    return False


def result_now(driver: Driver, message_id: str) -> Any:
    """Return a message's return value, or raise why there is none."""
    # The ack swaps the row for the outcome in one step, so this order can't miss both.
    if row := driver.find(message_id):
        about = describe(row, driver.now())
        if about.state == "failed":
            raise MessageFailed(f"{about.name} {message_id} has failed: {about.error}")
        raise NotFinished(f"{about.name} {message_id} is still {about.state}. Give a longer wait=.")
    kept = _kept_result(driver, message_id)
    if kept is None:
        raise NoResult(
            f"No result is kept for {message_id!r}: its class has no keep_result=, or that time "
            "is over, or it was cancelled or never sent."
        )
    if kept.error:
        raise NoResult(f"{kept.name} {message_id} has succeeded, but {kept.error}")
    return json.decode(kept.value)


def pauses(wait: float) -> Iterator[float]:
    """Yield ever longer pauses between polls, until `wait` seconds have passed."""
    deadline = time.monotonic() + wait
    pause = 0.001
    while (left := deadline - time.monotonic()) > 0:
        yield min(pause, left)
        pause = min(pause * 1.5, 0.1)


def _kept_result(driver: Driver, message_id: str) -> KeptResult | None:
    kept = driver.notes("result", message_id).get(message_id)
    return json.decode(kept, type=KeptResult) if kept else None
