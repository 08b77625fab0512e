"""Storing parcels. Sends that overlap, from threads or tasks, share one write."""

import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue

from workline.drivers.base import PATIENCE, Driver, PartlyStored
from workline.drivers.membership import refuse_lone_shard
from workline.drivers.records import Entry
from workline.errors import InvalidMessage, NotConfirmed, Unavailable, UsageError
from workline.producer.packing import CHUNK_BYTES, Parcel, add_run

#: How long a send waits for the writing thread, which may first have to finish another write.
_WAIT = PATIENCE + 1
_IDLE_SECONDS = 5.0
_LINGER = 0.001


class _Request:
    """A parcel on its way through the writing thread."""

    __slots__ = ("abandoned", "on_loop", "outcome", "parcel", "wake")

    def __init__(self, parcel: Parcel, wake: Callable[[], object], on_loop: bool) -> None:
        self.on_loop = on_loop
        self.parcel = parcel
        self.wake = wake
        self.abandoned = False
        self.outcome: dict[str, str] | Exception | None = None

    def ids(self) -> list[str]:
        if self.outcome is None:
            self.abandoned = True
            raise _not_confirmed(f"The backend didn't answer in {_WAIT:g} s. Check that it is up.")
        if isinstance(self.outcome, Unavailable):
            raise _not_confirmed(self.outcome) from self.outcome
        if isinstance(self.outcome, Exception):
            raise self.outcome
        return stored_ids(self.parcel, self.outcome)


class Writer:
    """One process's way to a driver's `put`. Each call returns only once its parcel is stored."""

    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._put: Callable[[list[Entry]], dict[str, str]] = self._first_put
        self._writing = threading.Lock()
        self._serving = threading.Lock()
        self._requests: SimpleQueue[_Request] = SimpleQueue()
        #: How many sends were under way at the last write, if that was more than one.
        self._crowd = 0
        self._gathered: SimpleQueue[None] = SimpleQueue()
        #: Requests that have their outcome. Each thread wakes the next: woken all at once, they
        #: would go back to sleep on the GIL.
        self._unwoken: deque[_Request] = deque()

    def write(self, parcel: Parcel) -> list[str]:
        """Store a parcel and return its ids. A send that is alone writes from its own thread."""
        if not self._crowd and self._requests.empty() and self._writing.acquire(False):
            try:
                return stored_ids(parcel, self._put(parcel.entries))
            except Unavailable as error:
                raise _not_confirmed(error) from error
            finally:
                self._writing.release()
        done = threading.Lock()
        done.acquire()
        self._submit(request := _Request(parcel, done.release, on_loop=False))
        done.acquire(timeout=_WAIT)
        self._wake_next()
        return request.ids()

    async def awrite(self, parcel: Parcel) -> list[str]:
        """Like `write`, without blocking the event loop."""
        import asyncio

        loop = asyncio.get_running_loop()
        done = loop.create_future()

        def finish() -> None:
            if not done.done():
                done.set_result(None)

        request = _Request(parcel, lambda: loop.call_soon_threadsafe(finish), on_loop=True)
        self._submit(request)
        timer = loop.call_later(_WAIT, finish)
        try:
            await done
        finally:
            timer.cancel()
        return request.ids()

    def _first_put(self, entries: list[Entry]) -> dict[str, str]:
        refuse_lone_shard(self._driver)
        self._put = lambda entries: self._driver.put(entries)
        return self._put(entries)

    def _submit(self, request: _Request) -> None:
        self._requests.put(request)
        if self._requests.qsize() == self._crowd:
            self._gathered.put(None)
        self._start()

    def _start(self) -> None:
        if self._serving.acquire(False):
            try:
                threading.Thread(target=self._serve, name="workline-writer", daemon=True).start()
            except BaseException:
                self._serving.release()
                raise

    def _serve(self) -> None:
        with suppress(Empty):
            while True:
                self._gather()
                self._write_together(self._requests.get(timeout=_IDLE_SECONDS))
        self._serving.release()
        if not self._requests.empty():
            self._start()

    def _gather(self) -> None:
        """Give the senders just woken a moment to send again, as busy ones do.

        A write that began at once would hold half of them, and fight the others for the GIL.
        """
        with suppress(Empty):
            while self._requests.qsize() < self._crowd:
                self._gathered.get(timeout=_LINGER)
        self._crowd = 0
        while self._unwoken:  # A thread that has given up waiting wakes no other.
            self._wake_next()

    def _write_together(self, first: _Request) -> None:
        with self._writing:
            requests, size = [first], first.parcel.size
            while size < CHUNK_BYTES and not self._requests.empty():
                requests.append(self._requests.get())
                size += requests[-1].parcel.size
            self._store(requests)
            crowd = len(requests) + self._requests.qsize()
            self._crowd = crowd if crowd > 1 else 0
        self._unwoken.extend(requests)
        self._wake_next()

    def _wake_next(self) -> None:
        with suppress(IndexError):
            while (request := self._unwoken.popleft()).on_loop:
                with suppress(RuntimeError):  # Its event loop may have closed.
                    request.wake()
            request.wake()

    def _store(self, requests: list[_Request]) -> None:
        entries: list[Entry] = []
        for request in requests:
            for entry in () if request.abandoned else request.parcel.entries:
                add_run(entries, entry)
        outcome: dict[str, str] | Exception
        try:
            outcome = self._put(entries) if entries else {}
        except Exception as error:
            outcome = error
        for request in requests:
            if len(requests) > 1 and isinstance(outcome, InvalidMessage | UsageError):
                self._store([request])  # The backend refused one of them, and stored none.
            else:
                request.outcome = _share(outcome, request.parcel)


def _share(outcome: dict[str, str] | Exception, parcel: Parcel) -> dict[str, str] | Exception:
    """What a shared write means for one parcel: it fails only if it needed a shard that is down."""
    if not isinstance(outcome, PartlyStored):
        return outcome
    # Runs were joined for the write, so those are told apart only by where they were going.
    unstored = {(entry.id, entry.queue, entry.batch) for entry in outcome.unstored}
    missed = any((entry.id, entry.queue, entry.batch) in unstored for entry in parcel.entries)
    return outcome if missed else outcome.turned_away


def stored_ids(parcel: Parcel, turned_away: dict[str, str]) -> list[str]:
    """The ids under which a parcel's messages can be found."""
    return [turned_away.get(id, id) for id in parcel.ids] if turned_away else parcel.ids


def _not_confirmed(cause: object) -> NotConfirmed:
    return NotConfirmed(f"The send was not confirmed. {cause}")
