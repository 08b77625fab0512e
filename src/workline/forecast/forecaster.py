"""Forecasts from a backend, for the command line, the dashboard, metrics and scaling."""

from collections.abc import Sequence
from operator import attrgetter

from msgspec import Struct

from workline.drivers.base import Driver
from workline.drivers.records import Stats
from workline.forecast import presence
from workline.forecast.model import Forecast, forecast
from workline.forecast.samples import TIERS, Sample, recorded, take


class Reading(Struct, frozen=True):
    """All that one look at a backend shows. The dictionaries are by queue, in order of name."""

    forecasts: dict[str, Forecast]
    stats: dict[str, Stats]
    #: Up to an hour of them, the oldest first. `flow.between` gives the rates between two.
    samples: dict[str, list[Sample]]
    workers: list[presence.WorkerNote]


class Forecaster:
    """Reads forecasts. Keep one to read again: its own samples give rates with no worker up.

    It writes nothing to the backend. One thread uses it at a time.
    """

    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        #: By tier, the samples that it has taken itself, and when.
        self._own: dict[str, list[tuple[float, dict[str, Sample]]]] = {tier: [] for tier in TIERS}

    def read(self, queues: Sequence[str] | None = None) -> Reading:
        """Look at these queues, or else at all that exist or that a worker listens to."""
        driver = self._driver
        workers = presence.workers(driver)
        past = recorded(driver) + [each for own in self._own.values() for _, each in own]
        stats, now = driver.stats(queues), driver.now()
        if queues is None:
            stats = {queue: Stats() for worker in workers for queue in worker.queues} | stats
        stats = dict(sorted(stats.items()))
        present = take(stats, workers, now)
        self._remember(present, now)
        samples = {}
        for queue in stats:
            earlier = {each[queue] for each in past if queue in each and each[queue].at < now}
            samples[queue] = [*sorted(earlier, key=attrgetter("at")), present[queue]]
        forecasts = {queue: forecast(queue, stats[queue], samples[queue]) for queue in stats}
        return Reading(forecasts, stats, samples, workers)

    def _remember(self, present: dict[str, Sample], now: float) -> None:
        for tier, (gap, keep) in TIERS.items():
            own = self._own[tier] = [(at, each) for at, each in self._own[tier] if at > now - keep]
            if not own or now - own[-1][0] >= gap:
                own.append((now, present))
