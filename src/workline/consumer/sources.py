"""Which queue to claim from next, and how much."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from math import inf

from workline.claims.opened import MAX_CLAIM
from workline.consumer.held import Held
from workline.consumer.lanes import Lanes
from workline.drivers.base import Watch
from workline.drivers.records import Limits

#: A claim is at most this many times what was handled during the last one.
_GROWTH = 32


class Source:
    """A queue, as one consumer sees it."""

    def __init__(self, name: str, lanes: list[Lanes], batch: int, declared: Limits | None) -> None:
        self.name = name
        #: The lanes of the handlers whose messages go to this queue.
        self.lanes = lanes
        self.batch = batch
        self.declared = declared
        #: How many messages its handlers have lately finished in the time that a claim should last.
        self.size = 1
        #: How many they have finished in all.
        self.handled = 0
        #: The monotonic time at which a claim is next worth trying.
        self.look_at = 0.0
        #: How long its calls have lately taken to prepare, where a rate limit must allow for that.
        self.lag = 0.0
        #: The busy lanes that its first messages were last given back by.
        self.stuck_on: Lanes | None = None

    def room(self) -> int:
        """How many of its messages could start now."""
        if self.stuck_on and not self.stuck_on.idle:
            return 0
        idle = 0
        for lanes in self.lanes:
            if not (free := lanes.idle) and lanes.jobs:
                return 0
            idle += free
        return idle * self.batch

    def count(self) -> int:
        """How many messages to claim."""
        return min(max(self.size, self.room()), MAX_CLAIM)

    def measure(self, held: Held, now: float, span: float) -> None:
        """Size the next claim to last for `span`, by what was handled during one that has ended."""
        self.lag = max(held.lag, self.lag * 0.9)
        messages = self.handled - held.handled_before
        fit = messages * span / max(now - held.began, 1e-6)
        self.size = max(1, int(min(fit, max(self.size, messages * _GROWTH))))


class Rota:
    """Gives each queue its turn, and leaves the empty ones alone until they may have work."""

    def __init__(self, sources: Sequence[Source], watch: Callable[[list[str]], Watch]) -> None:
        self.sources = {source.name: source for source in sources}
        self._turns = deque(sources)
        self._lanes = {lanes for source in sources for lanes in source.lanes}
        self._open_watch = watch
        self._watch: Watch | None = None
        # Hints can get lost, so each queue is polled too: less often if there are many.
        self._poll = max(1.0, len(sources) / 25)

    def next(self, now: float) -> Source | None:
        """The queue whose turn it is, among those that may have work that could start."""
        if self._watch and any(source.look_at > now for source in self._turns):
            self.wake(self._watch.collect())
        for passed, source in enumerate(self._turns if self._has_room() else (), 1):
            if source.look_at <= now and source.room():
                self._turns.rotate(-passed)
                return source
        return None

    def looked(self, source: Source, now: float, retry_in: float) -> None:
        """Note what a claim has found out."""
        source.look_at = now + min(retry_in, self._poll) if retry_in > 0 else 0.0
        source.stuck_on = None

    def wake(self, queues: Iterable[str]) -> None:
        """Have these queues looked at on their next turn."""
        for queue in queues:
            if source := self.sources.get(queue):
                source.look_at = 0.0

    def dormant(self, now: float) -> int:
        """How many queues are known to have nothing to give."""
        return sum([source.look_at > now for source in self._turns])

    def all_seen(self) -> bool:
        """Whether no queue is waiting for a look that it was promised."""
        return all(source.look_at for source in self._turns)

    def due(self) -> float:
        """When a queue with room is next worth a look."""
        soonest = inf
        for source in self._turns if self._has_room() else ():
            if source.look_at < soonest and source.room():
                soonest = source.look_at
        return soonest

    def listen(self, now: float) -> Sequence[int]:
        """The descriptors on which to wait for hints."""
        if not (self._has_room() and any(source.look_at > now for source in self._turns)):
            return ()
        if self._watch is None:
            self._watch = self._open_watch(list(self.sources))
            self.wake(self.sources)  # For what was sent before anyone was listening.
        return self._watch.descriptors()

    def _has_room(self) -> bool:
        return any(lanes.idle for lanes in self._lanes)

    def close(self) -> None:
        """Stop listening."""
        if self._watch:
            self._watch.close()
