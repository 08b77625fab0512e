"""When a shift ends by itself."""

import logging
import time
from collections.abc import Mapping
from math import inf

from msgspec import Struct

from workline.consumer.sources import Rota
from workline.drivers.base import Driver
from workline.drivers.records import Stats

log = logging.getLogger("workline")

#: No hint comes when another worker acks, so a shift that ends when empty looks this often.
_EMPTY_POLL = 0.1


class Until(Struct, frozen=True):
    """The limits of a shift. Without any, it goes on until it is stopped."""

    #: Its unpaused queues hold nothing ready or claimed.
    empty: bool = False
    #: This many messages have been started.
    messages: float = inf
    seconds: float = inf
    #: The process's resident memory has passed this many bytes.
    memory: int | None = None
    #: One handler call has been made, or no message has come for this many seconds.
    once: float | None = None


class Quota:
    """How far a shift has come towards its limits. Times are on the monotonic clock."""

    def __init__(self, until: Until) -> None:
        self._until = until
        self._began = time.monotonic()
        self.once = until.once is not None
        #: When a shift for one message stops waiting for it.
        self.waits_until = inf if until.once is None else self._began + until.once
        #: How many more messages may be claimed.
        self.allowance = until.messages
        #: Since when it has claimed no more.
        self.closed_at: float | None = None
        #: Whether any message has come its way, and whether it ended for want of more.
        self.found = False
        self.emptied = False

    @property
    def open(self) -> bool:
        """Whether the shift still claims."""
        return self.closed_at is None

    def close(self) -> None:
        """Claim no more."""
        if self.open:
            self.closed_at = time.monotonic()

    def out_of_time(self, now: float) -> bool:
        """Whether it has run for as long as it may."""
        return now - self._began >= self._until.seconds

    def out_of_memory(self) -> bool:
        """Whether the process has passed its memory limit. A fresh one would do no better."""
        if self._until.memory is None or not self.found:
            return False
        import psutil

        return psutil.Process().memory_info().rss > self._until.memory

    def close_if_done(self, driver: Driver, rota: Rota) -> None:
        """With no claim in hand, see whether the shift has done what it was for."""
        now = time.monotonic()
        if self._until.empty and self.open and rota.dormant(now) == len(rota.sources):
            self.emptied = _is_empty(driver.stats(list(rota.sources)))
        if self.emptied or self.allowance <= 0 or (now >= self.waits_until and rota.all_seen()):
            self.close()

    def due(self, now: float, idle: bool) -> float:
        """When a limit may next be reached with nothing to say so."""
        return min(
            self._began + self._until.seconds,
            now + _EMPTY_POLL if self._until.empty and idle else inf,
            max(self.waits_until, now + 0.001) if idle else inf,
        )


def _is_empty(stats: Mapping[str, Stats]) -> bool:
    """Whether these queues are empty as `Until.empty` means it. If so, log what else they hold."""
    if any((each.ready or each.claimed) and not each.paused for each in stats.values()):
        return False
    for queue, each in stats.items():
        counts = {"delayed": each.delayed, "blocked": each.blocked, "failed": each.failed}
        counts["ready but paused"] = each.ready
        if left := ", ".join(f"{count:,} {state}" for state, count in counts.items() if count):
            log.warning("%s has nothing to run now, but still holds %s.", queue, left)
    return True
