"""Storing parcels. Sends that overlap, from threads or tasks, share one write."""

import threading
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue

from workline.drivers.base import PATIENCE, Driver, PartlyStored
from workline.drivers.records import Entry
from workline.errors import NotConfirmed, Unavailable
from workline.producer.packing import CHUNK_BYTES, Parcel, add_run

#: How long a send waits for the writing thread, which may first have to finish another write.
_WAIT = PATIENCE + 1
_IDLE_SECONDS = 5.0


class _Request:
    """A parcel on its way through the writing thread."""

    __slots__ = ("abandoned", "outcome", "parcel", "wake")

    def __init__(self, parcel: Parcel, wake: Callable[[], object]) -> None:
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
        self._writing = threading.Lock()
        self._serving = threading.Lock()
        self._requests: SimpleQueue[_Request] = SimpleQueue()

    def write(self, parcel: Parcel) -> list[str]:
        """Store a parcel and return its ids. A send that is alone writes from its own thread."""
        if self._requests.empty() and self._writing.acquire(False):
            try:
                return stored_ids(parcel, self._driver.put(parcel.entries))
            except Unavailable as error:
                raise _not_confirmed(error) from error
            finally:
                self._writing.release()
        done = threading.Lock()
        done.acquire()
        request = self._submit(parcel, done.release)
        done.acquire(timeout=_WAIT)
        return request.ids()

    async def awrite(self, parcel: Parcel) -> list[str]:
        """Like `write`, without blocking the event loop."""
        import asyncio

        loop = asyncio.get_running_loop()
        done = loop.create_future()

        def finish() -> None:
            if not done.done():
                done.set_result(None)

        request = self._submit(parcel, lambda: loop.call_soon_threadsafe(finish))
        timer = loop.call_later(_WAIT, finish)
        try:
            await done
        finally:
            timer.cancel()
        return request.ids()

    def _submit(self, parcel: Parcel, wake: Callable[[], object]) -> _Request:
        request = _Request(parcel, wake)
        self._requests.put(request)
        self._start()
        return request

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
                self._write_together(self._requests.get(timeout=_IDLE_SECONDS))
        self._serving.release()
        if not self._requests.empty():
            self._start()

    def _write_together(self, first: _Request) -> None:
        with self._writing:
            requests, size = [first], first.parcel.size
            while size < CHUNK_BYTES and not self._requests.empty():
                requests.append(self._requests.get())
                size += requests[-1].parcel.size
            entries: list[Entry] = []
            for request in requests:
                for entry in () if request.abandoned else request.parcel.entries:
                    add_run(entries, entry)
            outcome: dict[str, str] | Exception
            try:
                outcome = self._driver.put(entries) if entries else {}
            except Exception as error:
                outcome = error
            for request in requests:
                request.outcome = _share(outcome, request.parcel)
                with suppress(RuntimeError):  # Its event loop may have closed.
                    request.wake()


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
