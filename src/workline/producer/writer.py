"""Storing parcels. Sends that overlap, from threads or tasks, share one write."""

import threading
from collections import deque
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING

from msgspec import Struct

from workline.drivers.base import PATIENCE, Driver, PartlyStored
from workline.drivers.membership import refuse_lone_shard
from workline.drivers.records import Entry
from workline.errors import InvalidMessage, NotConfirmed, Unavailable, UsageError
from workline.producer.packing import CHUNK_BYTES, Parcel
from workline.producer.runs import joined

if TYPE_CHECKING:
    import asyncio

#: How long a send waits for the writing thread, which may first have to finish another write.
_WAIT = PATIENCE + 1
_IDLE_SECONDS = 5.0
_STALLED_SECONDS = 0.01


class _Request(Struct):
    """A parcel on its way through the writing thread."""

    parcel: Parcel
    #: What its sender waits on: a thread on a lock, and a task on a future.
    lock: "threading.Lock | None" = None
    future: "asyncio.Future[None] | None" = None
    #: Its sender no longer waits for it.
    abandoned: bool = False
    outcome: dict[str, str] | Exception | None = None

    def ids(self) -> list[str]:
        if isinstance(self.outcome, dict):
            return stored_ids(self.parcel, self.outcome)
        if self.outcome is None:
            self.abandoned = True
            raise _not_confirmed(f"The backend didn't answer in {_WAIT:g} s. Check that it is up.")
        if isinstance(self.outcome, Unavailable):
            raise _not_confirmed(self.outcome) from self.outcome
        raise self.outcome


class Writer:
    """One process's way to a driver's `put`. Each call returns only once its parcel is stored."""

    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._checked = False
        self._writing = threading.Lock()
        self._serving = threading.Lock()
        self._requests: SimpleQueue[_Request] = SimpleQueue()
        #: The threads that have their outcome. Each wakes the next: woken all at once, they
        #: would go back to sleep on the GIL.
        self._unwoken: deque[_Request] = deque()

    def write(self, parcel: Parcel) -> list[str]:
        """Store a parcel and return its ids. A send that is alone writes from its own thread."""
        if self._requests.empty() and self._writing.acquire(False):
            try:
                return stored_ids(parcel, self._put(parcel.entries))
            except Unavailable as error:
                raise _not_confirmed(error) from error
            finally:
                self._writing.release()
        done = threading.Lock()
        done.acquire()
        self._submit(request := _Request(parcel, done))
        try:
            done.acquire(timeout=_WAIT)
        finally:
            request.abandoned = True
            self._wake_next()
        return request.ids()

    async def awrite(self, parcel: Parcel) -> list[str]:
        """Like `write`, without blocking the event loop."""
        import asyncio

        loop = asyncio.get_running_loop()
        done = loop.create_future()
        timer = loop.call_later(_WAIT, _finish, done)
        self._submit(request := _Request(parcel, future=done))
        try:
            await done
        finally:
            timer.cancel()
        return request.ids()

    def _put(self, entries: list[Entry]) -> dict[str, str]:
        if not self._checked:
            refuse_lone_shard(self._driver)
            self._checked = True
        return self._driver.put(entries)

    def _submit(self, request: _Request) -> None:
        self._requests.put(request)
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
                self._write_together(self._next_request())
        self._serving.release()
        if not self._requests.empty():
            self._start()

    def _next_request(self) -> _Request:
        while self._unwoken:  # A thread that is in a signal handler may wake no other for long.
            try:
                return self._requests.get(timeout=_STALLED_SECONDS)
            except Empty:
                self._wake_next()
        return self._requests.get(timeout=_IDLE_SECONDS)

    def _write_together(self, first: _Request) -> None:
        with self._writing:
            requests, size = [first], first.parcel.size
            while size < CHUNK_BYTES and not self._requests.empty():
                requests.append(self._requests.get())
                size += requests[-1].parcel.size
            self._store(requests)
        _wake_tasks([request.future for request in requests if request.future])
        self._unwoken += [each for each in requests if each.lock]
        self._wake_next()

    def _wake_next(self) -> None:
        with suppress(IndexError):
            while (request := self._unwoken.popleft()).abandoned:
                pass  # Its thread has given up waiting, and would wake no other.
            assert request.lock
            request.lock.release()

    def _store(self, requests: list[_Request]) -> None:
        wanted = [request.parcel for request in requests if not request.abandoned]
        entries = joined([entry for parcel in wanted for entry in parcel.entries])
        outcome: dict[str, str] | Exception
        try:
            outcome = self._put(entries) if entries else {}
        except Exception as error:
            outcome = error
        if len(requests) > 1 and isinstance(outcome, InvalidMessage | UsageError):
            for request in requests:  # The backend refused one of them, and stored none.
                self._store([request])
        elif isinstance(outcome, PartlyStored):
            for request in requests:
                request.outcome = _share(outcome, request.parcel)
        else:
            for request in requests:
                request.outcome = outcome


def _wake_tasks(futures: "list[asyncio.Future[None]]") -> None:
    by_loop: dict[asyncio.AbstractEventLoop, list[asyncio.Future[None]]] = {}
    for future in futures:
        by_loop.setdefault(future.get_loop(), []).append(future)
    for loop, waiting in by_loop.items():
        with suppress(RuntimeError):  # It has closed.
            loop.call_soon_threadsafe(_finish, *waiting)


def _finish(*futures: "asyncio.Future[None]") -> None:
    for future in futures:
        if not future.done():
            future.set_result(None)


def _share(outcome: PartlyStored, parcel: Parcel) -> dict[str, str] | Exception:
    """What a shared write means for one parcel: it fails only if it needed a shard that is down."""
    # Runs were joined for the write, so those are told apart only by where they were going.
    unstored = {(entry.id, entry.queue, entry.batch) for entry in outcome.unstored}
    missed = any((entry.id, entry.queue, entry.batch) in unstored for entry in parcel.entries)
    return outcome if missed else outcome.turned_away


def stored_ids(parcel: Parcel, turned_away: dict[str, str]) -> list[str]:
    """The ids under which a parcel's messages can be found."""
    return [turned_away.get(id, id) for id in parcel.ids] if turned_away else parcel.ids


def _not_confirmed(cause: object) -> NotConfirmed:
    return NotConfirmed(f"The send was not confirmed. {cause}")
