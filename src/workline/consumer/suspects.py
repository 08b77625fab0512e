"""Running a message that may have killed a process with nothing beside it, to find out."""

from math import inf

from workline.consumer.held import Held
from workline.consumer.sources import Source

#: How often a worker that is clearing its lanes for a suspect checks that it is still there.
_POLL = 1.0


class Suspects:
    """Holds back all other claims while the lanes clear for a suspect, and while it runs."""

    def __init__(self) -> None:
        #: The queue that had a suspect at its head. While there is one, only it is claimed from.
        self.source: Source | None = None
        self._check_at = 0.0

    def due(self, clear: bool) -> float:
        """When to claim one message from `source`. `clear` says that no other claim is open."""
        if not (self.source and self.source.room()):
            return inf
        return 0.0 if clear else self._check_at

    def screen(self, source: Source, held: Held, alone: bool, now: float) -> int:
        """Look through a new claim, and return how many of its first messages may run."""
        suspects = [index for index, history in held.histories.items() if history.suspect]
        if not suspects:
            return len(held.seqs)
        self.source, self._check_at = source, inf if alone else now + _POLL
        return 1 if alone else min(suspects)
