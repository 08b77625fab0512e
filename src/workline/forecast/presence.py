"""Which workers are up, and what they are running. Each keeps a short-lived note in the backend."""

import os
import socket
from collections.abc import Mapping

from msgspec import Struct, json

from workline.drivers.base import Driver
from workline.forecast import samples

#: A worker writes its note this often, and counts as gone when the note is three beats old.
BEAT = 2.0
_MOST_LISTED = 50


class Running(Struct, frozen=True):
    """A message that a handler is on."""

    name: str
    id: str
    queue: str
    #: In Unix seconds.
    since: float


class WorkerNote(Struct, frozen=True):
    """One worker, as it last described itself."""

    host: str
    pid: int
    #: By the queues that it consumes, how many of their messages it can run at once.
    queues: dict[str, int]
    #: How many handlers it can run at once in all.
    concurrency: int
    started_at: float
    #: At most 50 of them.
    running: list[Running]


class Presence:
    """Keeps one worker's note."""

    def __init__(
        self, driver: Driver, owner: str, queues: Mapping[str, int], concurrency: int
    ) -> None:
        self._driver = driver
        self._owner = owner
        self._queues = dict(queues)
        self._concurrency = concurrency
        self._started_at = driver.now()

    def publish(self, running: list[Running]) -> None:
        """Say that the worker is here, and take its turn at sampling. Call it every `BEAT`."""
        note = WorkerNote(
            host=socket.gethostname(),
            pid=os.getpid(),
            queues=self._queues,
            concurrency=self._concurrency,
            started_at=self._started_at,
            running=running[:_MOST_LISTED],
        )
        self._driver.note("worker", self._owner, json.encode(note), 3 * BEAT)
        samples.record(self._driver, lambda: workers(self._driver))

    def withdraw(self) -> None:
        """Say that the worker has gone."""
        self._driver.note("worker", self._owner, b"", 0)


def workers(driver: Driver) -> list[WorkerNote]:
    """The workers that are up, the oldest first."""
    notes = [json.decode(note, type=WorkerNote) for note in driver.notes("worker").values()]
    return sorted(notes, key=lambda note: note.started_at)
