"""Readings of the queues' counters, which workers take turns to keep in the backend's notes."""

from collections.abc import Callable, Iterable, Mapping
from typing import Protocol

from msgspec import Struct, json

from workline.drivers.base import Driver
from workline.drivers.records import Stats

#: For each tier, the least seconds between two samples and how long one is kept.
TIERS = {"fine": (1.5, 120.0), "coarse": (30.0, 3600.0)}
#: With more queues and workers than this, samples are taken less often in proportion.
_CHEAP = 50


class Listener(Protocol):
    """A worker, as far as forecasts care."""

    @property
    def queues(self) -> Mapping[str, int]:
        """By the queues that it consumes, how many of their messages it can run at once."""


class Sample(Struct, frozen=True, array_like=True, gc=False):
    """One queue at one moment. The fields are those of `Stats`, and `at` is in Unix seconds."""

    at: float
    ready: int = 0
    #: Ready, blocked and claimed messages together.
    backlog: int = 0
    delayed: int = 0
    failed: int = 0
    sent: int = 0
    done: int = 0
    runs: int = 0
    busy: float = 0.0
    paused: bool = False
    workers: int = 0
    #: How many handlers those workers can run at once.
    lanes: int = 0


def take(
    queues: Mapping[str, Stats], listeners: Iterable[Listener], now: float
) -> dict[str, Sample]:
    """Make a sample of each queue."""
    lanes: dict[str, list[int]] = {queue: [] for queue in queues}
    for listener in listeners:
        for queue in lanes.keys() & listener.queues:
            lanes[queue].append(listener.queues[queue])
    return {
        queue: Sample(
            *(now, each.ready, each.ready + each.blocked + each.claimed, each.delayed, each.failed),
            *(each.sent, each.done, each.runs, each.busy, each.paused),
            *(len(lanes[queue]), sum(lanes[queue])),
        )
        for queue, each in queues.items()
    }


def record(driver: Driver, find_listeners: Callable[[], Iterable[Listener]]) -> None:
    """Store a sample of every queue, unless another worker has just done so.

    Most calls are one small read. Two workers that both find it due only store one sample more.
    """
    due = TIERS.keys() - driver.notes("sampled").keys()
    if not due:
        return
    queues, now = driver.stats(), driver.now()
    listeners = list(find_listeners())
    stretch = max(1.0, (len(queues) + len(listeners)) / _CHEAP)
    for tier in due:
        driver.note("sampled", tier, b"1", TIERS[tier][0] * stretch)
    keep = max(TIERS[tier][1] for tier in due)
    driver.note("sample", f"{now:.3f}", json.encode(take(queues, listeners, now)), keep)


def recorded(driver: Driver) -> list[dict[str, Sample]]:
    """The stored samples by queue, in no order."""
    return [json.decode(note, type=dict[str, Sample]) for note in driver.notes("sample").values()]
