"""Limits that hold across a queue's shards, wherever its messages are.

Every shard has the queue's settings, and keeps to them by itself. On top of that, a start needs a
*permit*: a blank message, claimed from an internal queue with the same rate on the home shard.
"""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from math import inf
from time import monotonic

from msgspec.structs import replace

from workline.drivers.base import Driver, ShardDown
from workline.drivers.records import (
    Action,
    Entry,
    Layer,
    Limits,
    Reply,
    Settlement,
    Verdict,
    Want,
    in_force,
)
from workline.drivers.shards.health import INTERNAL, Shard, ask_each
from workline.drivers.shards.layout import Layout

_PERMITS = INTERNAL + "permits."
_POOL = 1000


class Limiter:
    """Reads and writes queues' settings, and counts across shards what they limit."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._read: dict[str, tuple[float, Limits, Limits]] = {}

    def of(self, queue: str, max_age: float, declared: Limits | None = None) -> Limits:
        """A queue's settings, as they were at most `max_age` seconds ago if a shard is up."""
        at, stored, override = self._read.get(queue) or (-inf, Limits(), Limits())
        if monotonic() - at >= max_age:
            for shard in filter(Shard.is_up, self._layout.of(queue)):
                with suppress(ShardDown):
                    stats = shard.ask(lambda driver: driver.stats([queue]))[queue]
                    stored, override = stats.declared, stats.override
                    self._read[queue] = monotonic(), stored, override
                    break
        return in_force(declared if declared and stored == Limits() else stored, override)

    def configure(self, queue: str, layer: Layer, limits: Limits) -> None:
        """Store a layer on every shard. A worker needn't wait for one that is down."""

        def store(is_home: bool, driver: Driver) -> None:
            if is_home:
                driver.configure(_PERMITS + queue, layer, _rate_of(limits))
            driver.configure(queue, layer, limits)

        shards, missed = self._layout.of(queue), []
        has_permits = len(shards) > 1 and not self._layout.is_plain
        for shard in shards:
            work = partial(store, has_permits and shard is shards[0])
            shard.owed.pop(queue, None)
            if not ask_each([shard], work):
                missed.append(shard)
                if layer == "declared":
                    shard.owed[queue] = work
        self._read.pop(queue, None)
        if missed and layer != "declared":
            raise self._layout.error(missed)

    def running(self, queue: str, lease: float) -> list[float]:
        """How many messages each shard has out. One that is down may have any, for a lease."""
        shards = self._layout.of(queue)
        answers = ask_each(shards, lambda driver: driver.stats([queue])[queue].claimed)
        return [answers.get(s, 0 if monotonic() - s.down_since > lease else inf) for s in shards]

    def take_permits(self, queue: str, want: Want) -> Reply:
        """Claim as many permits as a want asks for and the rate allows."""
        name = _PERMITS + queue
        declared = want.declared and _rate_of(want.declared)
        asking = replace(want, token=INTERNAL + want.token, declared=declared)

        def take(driver: Driver) -> Reply:
            reply = driver.exchange(name, (), asking)
            if reply.claim is None and reply.retry_in == inf:
                driver.put([Entry(name, b"\n".join([b"1"] * _POOL), _POOL)])
                return driver.exchange(name, (), asking)
            return reply

        return self._layout.of(queue)[0].ask(take)

    def return_permits(self, queue: str, token: str, permits: Sequence[tuple[int, bool]]) -> None:
        """Give back permits, each with whether it was used. The sweep finds any that are left."""
        verdicts = [Verdict(Action.RETURN, seq, 1, used) for seq, used in sorted(permits)]
        if verdicts:
            back = [Settlement(INTERNAL + token, verdicts)]
            ask_each(self._layout.of(queue)[:1], lambda d: d.exchange(_PERMITS + queue, back))


def _rate_of(limits: Limits) -> Limits:
    return Limits(limits.rate, limits.period)
