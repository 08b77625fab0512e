"""The forecast of one queue, from its counts and its samples. It does no I/O."""

from collections.abc import Sequence
from math import ceil, inf
from typing import Literal

from msgspec import Struct

from workline.drivers.records import Limits, Stats
from workline.forecast.flow import Flow, recent
from workline.forecast.samples import Sample
from workline.units import format_duration, format_rate

Condition = Literal[
    "empty",
    "keeping_up",
    "draining",
    "level",
    "growing",
    "stalled",
    "limited",
    "blocked",
    "paused",
    "no_worker",
    "measuring",
]
_Limit = Literal["rate", "max_running"] | None

#: Whether a condition is well, is held up on purpose, or needs someone.
TONES = {
    **dict.fromkeys(("empty", "keeping_up", "draining"), "good"),
    **dict.fromkeys(("level", "limited", "blocked", "paused"), "warn"),
    **dict.fromkeys(("growing", "stalled", "no_worker"), "bad"),
    "measuring": "plain",
}

#: A backlog that changes by less than this share of the messages going out is level.
_LEVEL = 0.02
#: Messages that have waited less than this many seconds are on their way, not a backlog.
_PROMPT = 2.0


class Forecast(Struct, kw_only=True):
    """A queue now, and where it is heading. Rates are a second, and None where nothing is known."""

    queue: str
    ready: int
    delayed: int
    blocked: int
    claimed: int
    failed: int
    oldest_age: float
    paused: bool
    resumes_in: float | None
    #: The settings in force.
    limits: Limits
    #: Ready, blocked and claimed messages together.
    backlog: int
    #: Ready messages that could start now: none if paused, and no more than the limits allow.
    runnable: int
    workers: int
    rate_in: float | None = None
    rate_out: float | None = None
    #: Of the backlog. It is negative while that drains.
    growth: float | None = None
    #: The mean seconds of a handler call.
    handler_time: float | None = None
    #: What one worker finishes when it has enough to do.
    worker_rate: float | None = None
    #: Until the backlog is gone, if it is shrinking.
    drain_seconds: float | None = None
    #: The fewest workers that keep up with what comes in, or that reach the queue's limit.
    workers_needed: int | None = None
    #: The most workers that could be kept busy under its pause, limits or keys, if those bind.
    useful_workers: int | None = None
    condition: Condition = "measuring"
    #: The condition in words, such as "empty in about 12 min".
    verdict: str = ""

    def workers_to_drain(self, within: float) -> int | None:
        """The fewest workers that empty it within these seconds, or else all that are of use."""
        if self.useful_workers == 0:
            return 0
        if not self.worker_rate or self.rate_out is None or self.growth is None:
            return None
        pace = max(0.0, self.rate_out + self.growth) + self.backlog / within
        needed = ceil(round(pace / self.worker_rate, 6))
        return min(needed, self.useful_workers or needed)


def forecast(queue: str, stats: Stats, samples: Sequence[Sample]) -> Forecast:
    """Judge a queue. The samples are in order of time, and the last was taken with `stats`."""
    now, limits = samples[-1], stats.limits
    room = limits.max_running - stats.claimed if limits.max_running else stats.ready
    about = Forecast(
        queue=queue,
        ready=stats.ready,
        delayed=stats.delayed,
        blocked=stats.blocked,
        claimed=stats.claimed,
        failed=stats.failed,
        oldest_age=stats.oldest_age,
        paused=stats.paused,
        resumes_in=stats.resumes_in,
        limits=limits,
        backlog=now.backlog,
        runnable=0 if stats.paused else max(0, min(stats.ready, room, limits.rate or room)),
        workers=now.workers,
    )
    flow = recent(samples, 2 * (limits.period or 0) if limits.rate else 0)
    if flow:
        about.rate_in, about.rate_out, about.growth = flow.rate_in, flow.rate_out, flow.growth
    if flow and flow.runs and flow.busy:
        about.handler_time = flow.busy / flow.runs
    elif now.runs and now.busy:
        about.handler_time = now.busy / now.runs
    limit = _binding_limit(about, now, flow)
    _size_up(about, now, flow, limit)
    about.condition, about.verdict = _judge(about, now, flow, limit)
    about.workers_needed = about.workers_to_drain(inf)
    if about.condition in ("growing", "level"):
        about.verdict += _advice(about)
    return about


def _allowed(limits: Limits) -> float:
    """The starts a second that a rate limit allows in the long run."""
    return limits.rate / limits.period if limits.rate and limits.period else inf


def _binding_limit(about: Forecast, now: Sample, flow: Flow | None) -> _Limit:
    """The limit that holds the queue back, if one does."""
    limits = about.limits
    if not (about.ready and now.workers):
        return None
    if limits.rate and limits.period:
        lanes = min(now.lanes, limits.max_running or now.lanes)
        could = lanes / about.handler_time if about.handler_time else 0.0
        # Workers that are busy with other queues could, but don't.
        falls_short = flow and flow.runs * flow.seconds < (
            0.8 * limits.rate * (flow.seconds // (1.1 * limits.period))
        )
        fits_in_a_window = about.claimed and about.ready <= limits.rate
        if could >= _allowed(limits) and not falls_short and not fits_in_a_window:
            return "rate"
    if limits.max_running and limits.max_running <= now.lanes:
        return "max_running"
    return None


def _size_up(about: Forecast, now: Sample, flow: Flow | None, limit: _Limit) -> None:
    """Work out what a worker does, how many are of use, and when the backlog will be gone."""
    limits, each = about.limits, now.lanes / now.workers if now.workers else 1
    finishing = min(1.0, flow.rate_out / flow.runs) if flow and flow.runs else 1.0
    if flow and now.workers and _is_behind(about, now) and not (limit or about.paused):
        about.worker_rate = flow.rate_out / now.workers or None
    elif about.handler_time:
        about.worker_rate = finishing * each / about.handler_time or None

    if limit == "rate":
        # A rate limit lets messages through in bursts, so a short stretch shows too much or none.
        arrivals = max(0.0, flow.rate_out + flow.growth) if flow else 0.0
        about.rate_out = finishing * _allowed(limits)
        about.growth = arrivals - about.rate_out if flow else None
    moving = not about.paused and (about.ready or about.claimed)
    if moving and about.growth and about.rate_out and about.growth < -_LEVEL * about.rate_out:
        about.drain_seconds = about.backlog / -about.growth

    most = [ceil(limits.max_running / each)] if limits.max_running else []
    if limits.rate and about.worker_rate:
        most.append(ceil(round(finishing * _allowed(limits) / about.worker_rate, 6)))
    if about.blocked:
        most.append(ceil((about.ready + about.claimed) / each))
    about.useful_workers = 0 if about.paused else min(most, default=None)


def _is_behind(about: Forecast, now: Sample) -> bool:
    passing = max(now.lanes, (about.rate_out or 0) * _PROMPT)
    return about.ready > passing or about.oldest_age > _PROMPT + (about.handler_time or 0)


def _judge(about: Forecast, now: Sample, flow: Flow | None, limit: _Limit) -> tuple[Condition, str]:
    empty_in = about.drain_seconds and f"empty in about {_roughly(about.drain_seconds)}"
    aside = f" ({empty_in})" if empty_in else ""
    if about.paused:
        left = f" for another {_roughly(about.resumes_in)}" if about.resumes_in else ""
        return "paused", f"paused{left}"
    if about.blocked and about.failed and not (about.ready or about.claimed or about.delayed):
        return "blocked", "blocked behind failed messages: retry or delete those"
    # Programs that use a plain `Queue` aren't workers, and show only in what goes out.
    if not (now.workers or about.rate_out) and (about.backlog or about.delayed):
        return "no_worker", "no worker is listening"
    if not about.backlog:
        if about.rate_out:
            return "keeping_up", "keeping up"
        return "empty", "nothing is due yet" if about.delayed else "empty"
    if about.blocked and not about.ready:
        return "blocked", f"waiting on keys or groups: more workers won't help{aside}"
    if limit:
        limits = about.limits
        rate = format_rate(limits.rate or 0, limits.period or 0)
        what = rate if limit == "rate" else f"{limits.max_running:,} at once"
        return "limited", f"held by its limit of {what}: more workers won't help{aside}"
    if not _is_behind(about, now):
        return "keeping_up", "keeping up"
    if flow is None or (not flow.rate_out and flow.seconds < 2 * (about.handler_time or 5)):
        return "measuring", "measuring: ask again in a few seconds"
    if not flow.rate_out:
        cause = "every attempt has failed" if flow.runs else "nothing has finished"
        return "stalled", f"{cause} for {_roughly(flow.seconds)}"
    if empty_in:
        return "draining", empty_in
    if flow.growth > _LEVEL * flow.rate_out:
        return "growing", f"growing by {format_amount(flow.growth * 60)} a minute"
    return "level", "not catching up"


def _advice(about: Forecast) -> str:
    if about.workers_needed is None:
        return ""
    if about.condition == "level":
        return ": another worker would drain it"
    if about.workers_needed == about.useful_workers and not about.blocked:
        return f": {about.workers_needed:,} workers would reach its limit"
    return f": {about.workers_needed:,} workers would hold it"


def format_amount(number: float) -> str:
    """Write a measured number to the two or three digits that it is good for."""
    return f"{number:.2g}" if number < 10 else f"{float(f'{number:.3g}'):,.0f}"


def _roughly(seconds: float) -> str:
    step = 1 if seconds < 90 else 30 if seconds < 600 else 60
    return format_duration(max(1, round(seconds / step)) * step)
