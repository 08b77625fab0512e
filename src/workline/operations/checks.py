"""Whether a backend and its queues are well, in the terms of a Nagios plugin."""

from collections.abc import Iterator, Sequence
from enum import IntEnum

from msgspec import Struct

from workline.drivers.base import Driver
from workline.errors import BackendError
from workline.forecast.forecaster import Forecaster
from workline.forecast.model import Forecast
from workline.operations.finding import absence, known_queues, lost_shards
from workline.units import format_duration


class Level(IntEnum):
    """How bad it is. The values are Nagios's exit codes."""

    OK = 0
    WARNING = 1
    CRITICAL = 2
    UNKNOWN = 3


class Thresholds(Struct, frozen=True):
    """The most that each queue may have. None allows any."""

    backlog: int | None = None
    oldest_age: float | None = None
    failed: int | None = None


class Finding(Struct, frozen=True):
    """Something that is wrong."""

    level: Level
    text: str


class Report(Struct, frozen=True):
    """The findings, the worst first, and the queues that were looked at."""

    findings: list[Finding]
    queues: list[Forecast] = []

    @property
    def level(self) -> Level:
        """That of the worst finding."""
        return self.findings[0].level if self.findings else Level.OK


def check(
    driver: Driver,
    queues: Sequence[str] | None,
    thresholds: dict[Level, Thresholds],
    min_workers: int = 0,
) -> Report:
    """Test the connection, the backend's settings, and these queues or else all."""
    if missing := absence(driver):
        return Report([Finding(Level.CRITICAL, missing)])
    findings: list[Finding] = []
    forecasts: list[Forecast] = []
    try:
        findings += [Finding(Level.CRITICAL, text) for text in lost_shards(driver)]
        if not findings:  # The warnings would only say the same again.
            findings += [Finding(Level.WARNING, warning) for warning in driver.warnings()]
        known = known_queues(driver, queues)
        named = list(known) if queues else None
        forecasts += Forecaster(driver).read(named).forecasts.values()
    except BackendError as error:
        findings.append(Finding(Level.CRITICAL, str(error)))
    if min_workers and not forecasts and not any(f.level is Level.CRITICAL for f in findings):
        findings.append(Finding(Level.CRITICAL, "There is no queue, and so no worker."))
    for queue in forecasts:
        findings += _examine(queue, thresholds, min_workers)
    return Report(sorted(findings, key=lambda finding: -finding.level), forecasts)


def _examine(
    queue: Forecast, thresholds: dict[Level, Thresholds], min_workers: int
) -> Iterator[Finding]:
    if queue.workers < min_workers:
        text = f"{queue.queue} has {queue.workers} of at least {min_workers} workers."
        yield Finding(Level.CRITICAL, text)
    for measure, wording, write in (
        ("backlog", "a backlog of {}", "{:,}".format),
        ("oldest_age", "a message that has waited {}", format_duration),
        ("failed", "{} failed", "{:,}".format),
    ):
        value = getattr(queue, measure)
        for level in sorted(thresholds, reverse=True):
            if (most := getattr(thresholds[level], measure)) is not None and value > most:
                found = wording.format(write(value))
                yield Finding(level, f"{queue.queue} has {found}, over {write(most)}.")
                break
