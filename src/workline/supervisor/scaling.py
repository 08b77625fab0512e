"""How many workers `--workers MIN:MAX` wants. It does no I/O, and is told the time."""

from collections import deque
from collections.abc import Mapping, Sequence
from math import ceil, inf

from msgspec import Struct

from workline.forecast.model import Forecast
from workline.forecast.presence import Running

#: It wants enough workers to empty a backlog in this many seconds.
_WITHIN = 5.0
#: A message that has waited less than this many seconds is no reason to add a worker.
_PROMPT = 1.0
#: No worker is retired if that would leave the others busier than this.
_BUSIEST = 0.8
#: Retirements that prove premature stretch the wait before the next up to this many times.
_MOST_STRETCH = 16


class Fleet(Struct, frozen=True):
    """The workers of one supervisor that scales. Such supervisors tell each other of theirs."""

    queues: list[str]
    least: int
    most: int
    wanted: int
    #: The host and pid of each.
    workers: list[tuple[str, int]] = []


class Demand(Struct, frozen=True, kw_only=True):
    """One queue, as far as scaling cares."""

    forecast: Forecast
    #: How many of its messages one of our workers can run at once.
    lanes: int = 1
    #: Whether a handler has returned or raised since the last look.
    moved: bool = False
    #: What its workers are running, from any queue.
    running: Sequence[Running] = ()
    #: How many of its workers belong to no fleet.
    fixed: int = 0


def target(demands: Sequence[Demand], fleets: Mapping[str, Fleet], ours: str, now: float) -> int:
    """How many workers the fleet named `ours` should have, for the queues that it consumes."""
    fleet = fleets[ours]
    load = sum(
        (each.forecast.rate_out or 0) * (each.forecast.handler_time or 0) / each.lanes
        for each in demands
        if each.moved or each.forecast.claimed
    )
    best = fleet.least
    for demand in demands:
        queue = demand.forecast
        startable = _startable(demand, now)
        sharing = {name: each for name, each in fleets.items() if queue.queue in each.queues}
        share = _share(_needed(demand, startable, load, now) - demand.fixed, sharing)[ours]
        # Workers serve all their queues, and the need of each allows for that.
        best = max(best, share if _is_pressing(queue, startable) else min(share, fleet.wanted))
    return best


def _startable(demand: Demand, now: float) -> int:
    """The messages that could start now. Those still running have used part of a rate limit."""
    queue, limits = demand.forecast, demand.forecast.limits
    if not (limits.rate and limits.period):
        return queue.runnable
    began = now - limits.period
    used = sum(each.queue == queue.queue and each.since > began for each in demand.running)
    return max(0, min(queue.runnable, limits.rate - used))


def _is_pressing(queue: Forecast, startable: int) -> bool:
    """Whether messages are waiting for nothing but a worker."""
    overdue = queue.oldest_age >= _PROMPT or not queue.workers
    return bool(startable) and overdue and queue.condition != "limited"


def _needed(demand: Demand, startable: int, load: float, now: float) -> int:
    """How many workers should listen to a queue, under all supervisors together."""
    queue = demand.forecast
    if queue.paused or not (queue.runnable or queue.claimed or demand.moved):
        return 0
    # Just after a change nothing is measured, and more workers would only fail faster.
    if queue.rate_out is None or (queue.condition == "stalled" and demand.moved):
        return max(1, queue.workers)
    elsewhere = sum(each.queue != queue.queue for each in demand.running)
    occupied = (queue.claimed + startable + elsewhere) / demand.lanes
    enough = queue.workers_to_drain(_WITHIN)
    if enough is None:
        # Nothing has finished, so handlers take at least as long as they have run so far.
        slowest = max((now - each.since for each in demand.running), default=0.0)
        enough = ceil(occupied * max(slowest, queue.handler_time or 0) / _WITHIN)
    elif not demand.moved and queue.oldest_age > _WITHIN:
        enough = max(enough, queue.workers + 1)  # What was measured no longer holds.
    useful = ceil(queue.useful_workers + elsewhere / demand.lanes) if queue.useful_workers else None
    # Doubling at most lets each step be measured before the next.
    enough = min(enough, ceil(occupied), 2 * queue.workers, useful or enough)
    return max(1, enough, min(queue.workers, ceil(load / _BUSIEST)))


def _share(total: int, fleets: Mapping[str, Fleet]) -> dict[str, int]:
    """Divide workers as every supervisor will: add to the smallest, and take from the largest."""
    shares = {name: fleets[name].wanted for name in sorted(fleets)}
    for _ in range(total - sum(shares.values())):
        if growing := [name for name, share in shares.items() if share < fleets[name].most]:
            shares[min(growing, key=shares.__getitem__)] += 1
    for _ in range(sum(shares.values()) - total):
        if shrinking := [name for name, share in shares.items() if share > fleets[name].least]:
            shares[max(shrinking, key=shares.__getitem__)] -= 1
    return shares


class Damper:
    """Follows a target up at once, and down only as far as it has stayed for `calm` seconds."""

    def __init__(self, wanted: int, calm: float) -> None:
        self.wanted = wanted
        self._calm = self._wait = calm
        self._targets: deque[tuple[float, int]] = deque()
        self._shrank_at = -inf

    def follow(self, target: int, now: float) -> int:
        """Take in the target at this monotonic time, and return the workers now wanted."""
        if target > self.wanted and self._shrank_at > -inf:
            premature = now - self._shrank_at < self._wait
            longer = min(2 * self._wait, _MOST_STRETCH * self._calm)
            self._wait, self._shrank_at = longer if premature else self._calm, -inf
        self._targets.append((now, target))
        while self._targets[0][0] < now - self._wait:
            self._targets.popleft()
        highest = max(each for _, each in self._targets)
        if highest < self.wanted:
            self._shrank_at = now
        self.wanted = highest
        return highest
