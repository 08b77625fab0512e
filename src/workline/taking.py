"""Claiming from a queue by hand, for `Queue.take` and `Queue.claim`."""

import time
from contextlib import suppress
from itertools import count as counter
from math import inf
from typing import Any

from workline import envelope
from workline.backend import Backend
from workline.claims.opened import MAX_CLAIM, Opened, in_order, spans
from workline.claims.recovery import Sweeper, new_owner
from workline.claims.verdicts import Judge
from workline.codec import VALUES
from workline.drivers.base import Driver, Watch
from workline.drivers.records import Action, Limits, Settlement, Verdict, Want
from workline.system.waiting import wait_readable

#: `take` looks past this many typed messages for values, holding them meanwhile.
_LOOK_PAST = 10_000
_POLL_SECONDS = 0.5
_UNTRUSTED = (envelope.UNREADABLE, envelope.NEWER, envelope.BADLY_SIGNED)

#: A claim, and by index the values of the messages that it still holds.
Taken = tuple[Opened, dict[int, Any]]


class Taker:
    """One process's claims on one queue. Many threads may share it."""

    def __init__(self, backend: Backend, queue: str) -> None:
        self._backend = backend
        self._queue = queue
        self._owner = new_owner()
        self._numbers = counter()
        self._idle_watches: list[Watch] = []
        self._declared: Limits | None = None
        self._start_on(backend.driver)

    def declare(self, limits: Limits | None) -> None:
        """Store the program's settings for the queue, once, as a starting consumer does."""
        if self._backend.driver is not self._driver:
            self._start_on(self._backend.driver)
        if limits is not None and limits != self._declared:
            self._driver.configure(self._queue, "declared", limits)
            self._declared = limits

    def claim(self, count: int, deadline: float, typed: bool) -> list[Taken]:
        """Claim up to `count` messages, waiting for the first until a monotonic time."""
        watch = None
        try:
            while True:
                self._sweeper.sweep()
                claims, retry_in, gave_back = self._claim_ready(count, typed)
                now = time.monotonic()
                if claims or now >= deadline:
                    return claims
                if watch is None:
                    watch = self._borrow_watch()
                else:
                    # What we gave back would wake us at once, again and again.
                    pause = min(deadline - now, self._sweeper.due - now, _POLL_SECONDS)
                    descriptors = () if gave_back else watch.descriptors()
                    wait_readable(descriptors, min(pause, 0.1 if gave_back else retry_in))
                watch.collect()
        finally:
            if watch:
                self._idle_watches.append(watch)

    def close(self) -> None:
        """Close the watches that no thread is using."""
        watches, self._idle_watches = self._idle_watches, []
        for watch in watches:
            watch.close()

    def _start_on(self, driver: Driver) -> None:
        self.close()
        self._driver = driver
        self._sweeper = Sweeper(driver, self._backend.lease)
        self._declared = None

    def _borrow_watch(self) -> Watch:
        try:
            return self._idle_watches.pop()
        except IndexError:
            return self._driver.watch([self._queue])

    def _claim_ready(self, count: int, typed: bool) -> tuple[list[Taken], float, bool]:
        claims: list[Taken] = []
        unwanted: list[Settlement] = []
        passed, retry_in = 0, 0.0
        while count > 0 and not retry_in and passed < _LOOK_PAST:
            token = f"{self._owner}.{next(self._numbers)}"
            size = min(max(count, passed), MAX_CLAIM)
            want = Want(token, size, self._backend.lease, declared=self._declared)
            reply = self._driver.exchange(self._queue, (), want)
            retry_in = reply.retry_in
            if reply.claim is None:
                break
            opened = Opened(reply.claim, self._backend.signer)
            values, verdicts = self._sort(opened, count, typed)
            if values:
                claims.append((opened, values))
            if verdicts:
                unwanted.append(Settlement(token, in_order(verdicts)))
            count -= len(values)
            passed += len(opened.seqs) - len(values)
        if unwanted:
            self._driver.exchange(self._queue, unwanted)
        return claims, retry_in, bool(unwanted)

    def _sort(
        self, opened: Opened, count: int, typed: bool
    ) -> tuple[dict[int, Any], list[Verdict]]:
        """Decode up to `count` values, and make verdicts on all the other messages."""
        envelopes, decode = opened.envelopes, VALUES.decode
        bodies = [each.body for each in envelopes if not (each.name or each.meta)]
        if len(bodies) == len(envelopes) <= count:
            with suppress(ValueError, RecursionError):
                return dict(enumerate(map(decode, bodies))), []
        values: dict[int, Any] = {}
        verdicts: list[Verdict] = []
        returned: list[int] = []
        now = self._driver.now()
        judge = Judge(now)
        for index, each in enumerate(envelopes):
            try:
                if index >= count and len(values) == count:
                    returned.append(opened.seqs[index])
                elif each.name in _UNTRUSTED:
                    verdicts.append(judge.unhandled(opened.delivery(index)))
                elif each.name and not typed:
                    returned.append(opened.seqs[index])
                elif each.meta and (each.read_meta().expires_at or inf) <= now:
                    verdicts.append(judge.expired(opened.delivery(index)))
                else:
                    values[index] = decode(each.body)
            except (ValueError, RecursionError):
                verdicts.append(judge.refused(opened.delivery(index), "Its JSON is unreadable."))
        return values, verdicts + spans(Action.RETURN, returned, started=False)
