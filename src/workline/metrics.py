"""Prometheus metrics, for a worker's `--http` and for the dashboard."""

from collections.abc import Callable, Iterator, Mapping
from http import HTTPStatus
from typing import get_args

from workline.drivers.records import STATES
from workline.errors import UsageError
from workline.extras import needing
from workline.forecast.forecaster import Reading
from workline.forecast.model import Condition
from workline.operations.lookout import Look, Lookout

#: Of the text format, which a scraper also takes for plain text.
CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

#: A metric's type, name and help, and its values with their labels.
_Family = tuple[str, str, str, list[tuple[Mapping[str, str], float]]]

#: By name, the field of a `Forecast` and the help.
_GAUGES = {
    "runnable_messages": ("runnable", "Ready messages that could start now, within any limits."),
    "oldest_message_age_seconds": ("oldest_age", "How long the oldest ready message has waited."),
    "paused": ("paused", "Whether the queue is paused."),
    "workers": ("workers", "Workers that listen to the queue."),
    "workers_needed": ("workers_needed", "The fewest workers that keep up with what comes in."),
    "drain_seconds": ("drain_seconds", "Until the backlog is gone, while it is shrinking."),
}
#: By name, the field of a `Stats` and the help.
_COUNTERS = {
    "sent_total": ("sent", "Messages stored."),
    "succeeded_total": ("done", "Messages that succeeded."),
    "runs_total": ("runs", "Messages that a handler has run, retries included."),
    "handler_seconds_total": ("busy", "Time that handlers spent on those."),
}


class Metrics:
    """The page of metrics. Making one does its imports, so no later fork can interrupt those."""

    def __init__(self, lookout: Lookout, namespace: str) -> None:
        self._lookout = lookout
        self._namespace = namespace
        self._write: Callable[[list[_Family]], str] | None = None
        try:
            self._write = _writer()
        except UsageError as error:
            self._why_not = f"{error}\n"

    def page(self) -> tuple[HTTPStatus, str]:
        """Give a status and a text. What an outage hides is left out, never given as 0."""
        if self._write is None:
            return HTTPStatus.NOT_IMPLEMENTED, self._why_not
        # Kubernetes' scrapers add a label "namespace" of their own.
        ours = {"workline_namespace": self._namespace}
        families: list[_Family] = [
            (kind, name, text, [({**ours, **labels}, value) for labels, value in values])
            for kind, name, text, values in _families(self._lookout.look())
            if values
        ]
        return HTTPStatus.OK, self._write(families)


def _writer() -> Callable[[list[_Family]], str]:
    with needing("metrics", "/metrics"):
        from prometheus_client import CollectorRegistry, Metric, generate_latest
        from prometheus_client.registry import Collector

    class Families(Collector):
        def __init__(self, families: list[_Family]) -> None:
            self._families = families

        def collect(self) -> Iterator[Metric]:
            for kind, name, text, values in self._families:
                metric = Metric(f"workline_{name.removesuffix('_total')}", text, kind)
                for labels, value in values:
                    metric.add_sample(f"workline_{name}", dict(labels), float(value))
                yield metric

    def write(families: list[_Family]) -> str:
        registry = CollectorRegistry()
        registry.register(Families(families))
        return generate_latest(registry).decode()

    return write


def _families(look: Look) -> Iterator[_Family]:
    yield "gauge", "up", "Whether the backend answers.", [({}, look.reading is not None)]
    yield (
        "gauge",
        "shard_up",
        "Whether a shard answers. The gauges leave out what is on one that doesn't.",
        [({"shard": where}, not why) for where, why in look.shards.items()],
    )
    if look.reading:
        yield from _gauges(look.reading)
        # Without a shard's part a counter would fall, and Prometheus would take that for a reset.
        if not any(look.shards.values()):
            yield from _by_queue("counter", _COUNTERS, look.reading.stats)


def _gauges(reading: Reading) -> Iterator[_Family]:
    queues = reading.forecasts.values()
    yield (
        "gauge",
        "messages",
        "Messages by state.",
        [({"queue": q.queue, "state": each}, getattr(q, each)) for q in queues for each in STATES],
    )
    yield (
        "gauge",
        "condition",
        "1 for the condition that the queue is in, and 0 for the others.",
        [
            ({"queue": q.queue, "condition": each}, q.condition == each)
            for q in queues
            for each in get_args(Condition)
        ],
    )
    yield from _by_queue("gauge", _GAUGES, reading.forecasts)


def _by_queue(
    kind: str, table: Mapping[str, tuple[str, str]], queues: Mapping[str, object]
) -> Iterator[_Family]:
    for name, (field, text) in table.items():
        values = (({"queue": queue}, getattr(each, field)) for queue, each in queues.items())
        yield kind, name, text, [(labels, value) for labels, value in values if value is not None]
