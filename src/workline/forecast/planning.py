"""What a backlog would do, before there is a queue. Fractions keep whole answers whole."""

from fractions import Fraction
from math import ceil

from msgspec import Struct

from workline.errors import UsageError


class Minute(Struct, frozen=True):
    """One minute of a plan, with the backlog at its end."""

    workers: int
    minute: int
    arrived: float
    handled: float
    backlog: float


class Outlook(Struct, frozen=True):
    """How a number of workers would do."""

    workers: int
    #: What they handle together.
    per_minute: float
    #: From now until the backlog is gone, or None for never.
    seconds: float | None
    #: The rate limit keeps them from doing all that they could.
    limited: bool


class Load(Struct, frozen=True, kw_only=True):
    """A load, and what handles it. Rates are a minute, and arrivals are spread evenly."""

    worker_rate: Fraction
    backlog: int = 0
    #: The messages that arrive in each of the first minutes.
    arrivals: tuple[int, ...] = ()
    #: What arrives for ever, in place of `arrivals`.
    steady: Fraction = Fraction(0)
    #: The rate limit on all workers together.
    limit: Fraction | None = None

    def minutes(self, workers: int) -> list[Minute]:
        """The backlog through each minute of `arrivals`."""
        rows, backlog = [], Fraction(self.backlog)
        for minute, arrived in enumerate(self.arrivals, 1):
            handled = min(backlog + arrived, self._pace(workers))
            backlog += arrived - handled
            rows.append(Minute(workers, minute, arrived, _plain(handled), _plain(backlog)))
        return rows

    def outlook(self, workers: int) -> Outlook:
        """When this many workers would have handled everything."""
        pace = self._pace(workers)
        spare, seconds = pace - self.steady, None
        if spare > 0 or spare == self.backlog == 0:
            ends = [start + left / spare for start, left in self._work_left()]
            seconds = _plain(60 * max([*ends, Fraction(self._last_arrival)]))
        return Outlook(workers, _plain(pace), seconds, pace < workers * self.worker_rate)

    def workers_within(self, seconds: float) -> int:
        """The fewest workers that handle everything in this time, or else reach the limit."""
        deadline = Fraction(str(seconds)) / 60
        if deadline < self._last_arrival:
            raise UsageError(
                f"Messages arrive for {self._last_arrival} min, so the queue can't be empty "
                "before that. Give a longer --within."
            )
        paces = [left / (deadline - start) for start, left in self._work_left()]
        pace = self.steady + max(paces, default=0)
        return max(1, ceil(min(pace, self.limit or pace) / self.worker_rate))

    @property
    def _last_arrival(self) -> int:
        return max((minute for minute, count in enumerate(self.arrivals, 1) if count), default=0)

    def _pace(self, workers: int) -> Fraction:
        return min(workers * self.worker_rate, self.limit or workers * self.worker_rate)

    def _work_left(self) -> list[tuple[int, Fraction]]:
        """For the start of each minute, the messages that can't have been handled before it."""
        left, rows = sum(self.arrivals), []
        for start, count in enumerate(self.arrivals or (0,)):
            rows.append((start, Fraction(left + (0 if start else self.backlog))))
            left -= count
        return [row for row in rows if row[1]]


def _plain(number: Fraction) -> float:
    return int(number) if number.denominator == 1 else float(number)
