"""One shard, and what this process knows of its health."""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from math import inf
from threading import Thread
from time import monotonic
from typing import TypeVar

from workline.drivers.base import PATIENCE, Driver, ShardDown
from workline.errors import BackendError, Unavailable

T = TypeVar("T")

#: Starts the name of each queue that sharding keeps for itself. No user's queue can start so.
INTERNAL = "."

#: A shard that fails faster than this costs little to try again. A slower one is *silent*.
_QUICK = 0.1
_PROBE_EVERY = 0.2
#: A process that hasn't checked for this long doesn't go by what it knew, but waits a little.
_STALE, _PROBE_WAIT = 2.0, 0.25
#: A call that fails after this long may mean that other shards have gone silent too.
_TIMED_OUT = 2.0
#: A shorter outage has kept nobody from renewing.
_BLIP = 0.25


class Shard:
    """A driver that, once it is silent, fails at once until a thread has heard from it again."""

    def __init__(self, driver: Driver, name: str, place: int, on_timeout: Callable[[], None]):
        self.driver = driver
        #: Tells it from the other shards of the namespace, in every process.
        self.name = name
        self.place = place
        #: Has to succeed before the shard counts as up again.
        self.admit: Callable[[Driver], object] = ping
        #: Calls that it missed, to make when it is back.
        self.owed: dict[str, Callable[[Driver], object]] = {}
        self.error: str | None = None
        #: On the monotonic clock, when the present outage began and when the last one ended.
        self.down_since = inf
        self.back_since = -inf
        self._on_timeout = on_timeout
        self._silent = False
        self._probe_at = 0.0
        self._pid = os.getpid()

    def is_up(self) -> bool:
        """Say whether it is thought to answer, and have that checked now and then."""
        if self.error is None:
            return True
        if self._pid != os.getpid():  # A fork has its parent's old news, and not its probe.
            self._pid, self._probe_at = os.getpid(), -inf
        if (overdue := monotonic() - self._probe_at) >= 0:
            self._probe_at = monotonic() + 2 * PATIENCE
            thread = Thread(target=self.probe, name="workline-probe", daemon=True)
            thread.start()
            thread.join(_PROBE_WAIT if overdue > _STALE else 0)
        return self.error is None

    def ask(self, work: Callable[[Driver], T]) -> T:
        """Make calls on its driver. Raises `ShardDown` in place of `Unavailable`."""
        if self.error is not None:
            if not self._silent:
                self.probe()
            if not self.is_up():
                raise ShardDown(self.error)
        began = monotonic()
        try:
            return work(self.driver)
        except Unavailable as error:
            self.fail(str(error), began)
            if monotonic() - began > _TIMED_OUT:
                self._on_timeout()
            raise ShardDown(str(error)) from error

    def fail(self, error: str, began: float) -> None:
        """Count it as down, because of a call that began at this monotonic time."""
        self._silent = monotonic() - began > _QUICK
        self.down_since = min(self.down_since, began)
        self._probe_at = max(self._probe_at, monotonic())
        self.error = error

    def probe(self) -> None:
        """Find out whether it is back."""
        began = monotonic()
        try:
            self.admit(self.driver)
            for name, work in list(self.owed.items()):
                work(self.driver)
                self.owed.pop(name, None)
        except BackendError as error:
            self.fail(str(error), began)
        else:
            if monotonic() - self.down_since > _BLIP:
                self.back_since = monotonic()
            self.error, self.down_since = None, inf
        finally:
            self._probe_at = monotonic() + _PROBE_EVERY


def ping(driver: Driver) -> None:
    """Make a call that costs little and needs the backend."""
    driver.stats(["ping"])


def ask_each(shards: Iterable[Shard], work: Callable[[Driver], T]) -> dict[Shard, T]:
    """Ask in turn, and return the answers of those that are up."""
    answers = {}
    for shard in shards:
        with suppress(ShardDown):
            answers[shard] = shard.ask(work)
    return answers


def roll_call(shards: Iterable[Shard], work: Callable[[Driver], T], wait: float) -> dict[Shard, T]:
    """Ask all at once. Those that haven't answered `wait` seconds on are counted as down."""
    began = monotonic()
    outcomes: dict[Shard, T | Exception] = {}

    def call(shard: Shard) -> None:
        try:
            outcomes[shard] = work(shard.driver)
        except Exception as error:
            outcomes[shard] = error
            if isinstance(error, Unavailable):
                shard.fail(str(error), began)

    threads = {shard: Thread(target=call, args=[shard], daemon=True) for shard in shards}
    for thread in threads.values():
        thread.start()
    answers = {}
    for shard, thread in threads.items():
        thread.join(max(0.0, began + wait - monotonic()))
        if shard not in outcomes:
            where = f"{shard.driver.name} at {shard.driver.location}"
            shard.fail(f"{where} is not answering. Check the server and the network.", began)
        elif not isinstance(outcome := outcomes[shard], Exception):
            answers[shard] = outcome
        elif not isinstance(outcome, Unavailable):
            raise outcome
    return answers


def first_error(shards: Iterable[Shard]) -> str:
    """Say what is wrong with the first of these that is down."""
    errors = (shard.error for shard in shards)
    return next(filter(None, errors), "A shard was down for a moment. Try again.")
