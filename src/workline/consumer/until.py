"""When a shift ends by itself."""

import logging
from collections.abc import Mapping
from math import inf

from msgspec import Struct

from workline.drivers.records import Stats

log = logging.getLogger("workline")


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

    def out_of_memory(self) -> bool:
        """Whether the process has passed its memory limit."""
        if self.memory is None:
            return False
        import psutil

        return psutil.Process().memory_info().rss > self.memory


def is_empty(stats: Mapping[str, Stats]) -> bool:
    """Whether these queues are empty as `Until.empty` means it. If so, log what else they hold."""
    if any((each.ready or each.claimed) and not each.paused for each in stats.values()):
        return False
    for queue, each in stats.items():
        counts = {"delayed": each.delayed, "blocked": each.blocked, "failed": each.failed}
        counts["ready but paused"] = each.ready
        if left := ", ".join(f"{count:,} {state}" for state, count in counts.items() if count):
            log.warning("%s has nothing to run now, but still holds %s.", queue, left)
    return True
