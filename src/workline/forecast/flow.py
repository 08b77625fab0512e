"""Rates, from the stretch of samples that best describes the present."""

from collections.abc import Sequence

from msgspec import Struct

from workline.forecast.samples import Sample

#: A stretch grows until it is this many seconds long and has seen this many messages finish.
_ENOUGH_SECONDS, _ENOUGH_MESSAGES = 20.0, 100
#: Rates over less than the first say nothing, and what is older than the second is stale.
_SHORTEST, _LONGEST = 1.0, 900.0


class Flow(Struct, frozen=True, kw_only=True):
    """What happened between two samples. Rates are in messages a second."""

    seconds: float
    rate_in: float
    #: Messages that succeeded or failed for good.
    rate_out: float
    #: Handler calls, retries included.
    runs: float
    #: Of the backlog. A message that waits out a backoff has not left it.
    growth: float
    #: How many handlers ran at once, on average.
    busy: float


def between(first: Sample, last: Sample) -> Flow | None:
    """The flow from one sample to a later one, or None if the counters began again in between."""
    seconds = last.at - first.at
    if seconds <= 0 or last.sent < first.sent or last.done < first.done or last.runs < first.runs:
        return None
    runs = last.runs - first.runs
    finished = last.done - first.done + max(0, last.failed - first.failed)
    backing_off = max(0, min(last.delayed - first.delayed, runs - finished))
    return Flow(
        seconds=seconds,
        rate_in=(last.sent - first.sent) / seconds,
        rate_out=finished / seconds,
        runs=runs / seconds,
        growth=(last.backlog - first.backlog + backing_off) / seconds,
        busy=max(0.0, last.busy - first.busy) / seconds,
    )


def recent(samples: Sequence[Sample], at_least: float = 0.0) -> Flow | None:
    """The flow that leads up to the last sample, over `at_least` seconds if there are that many.

    It doesn't reach back past a change of workers or of the pause, or past the start of the
    present backlog, since the queue moved at another speed before those.
    """
    now = later = samples[-1]
    behind = now.ready > now.lanes
    flow = None
    for sample in reversed(samples[:-1]):
        if now.at - sample.at < _SHORTEST:
            continue
        if (
            (sample.workers, sample.paused) != (now.workers, now.paused)
            or (flow and behind and not sample.ready)
            or now.at - sample.at > max(_LONGEST, at_least)
            or (sample.at < later.at and between(sample, later) is None)
        ):
            break
        flow, later = between(sample, now), sample
        if (
            flow
            and flow.seconds >= max(_ENOUGH_SECONDS, at_least)
            and now.done - sample.done >= _ENOUGH_MESSAGES
        ):
            break
    return flow
