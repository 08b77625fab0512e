"""`workline check`."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option
from typer.core import TyperCommand

from workline.cli.options import AsJson, Namespace, Queues, Url, connect
from workline.cli.output import one_line, plural, print_json
from workline.errors import BackendError, WorklineError
from workline.units import parse_duration

if TYPE_CHECKING:
    from workline.operations.checks import Report

Warn = Annotated[int | None, Option(min=0, metavar="N", help="WARNING above this.")]
Most = Annotated[int | None, Option(min=0, metavar="N", help="CRITICAL above this.")]


class Plugin(TyperCommand):
    """A command whose wrong options exit with 3, since to Nagios the usual 2 means CRITICAL."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except Exception as error:
            if getattr(error, "exit_code", None) == 2:
                vars(error)["exit_code"] = 3
            raise


def check(
    queues: Queues = None,
    warn_backlog: Warn = None,
    max_backlog: Most = None,
    warn_age: Annotated[str | None, Option(metavar="DURATION", help="WARNING above this.")] = None,
    max_age: Annotated[str | None, Option(metavar="DURATION", help="CRITICAL above this.")] = None,
    warn_failed: Warn = None,
    max_failed: Most = None,
    min_workers: Annotated[int, Option(min=0, metavar="N", help="CRITICAL below this.")] = 0,
    url: Url = None,
    namespace: Namespace = None,
    as_json: AsJson = False,
) -> None:
    """Test the backend and each queue. Exit with 0 for OK, 1 WARNING, 2 CRITICAL, 3 UNKNOWN."""
    from workline.operations import checks
    from workline.operations.checks import Finding, Level, Report, Thresholds

    try:
        thresholds = {
            Level.WARNING: Thresholds(warn_backlog, _seconds(warn_age), warn_failed),
            Level.CRITICAL: Thresholds(max_backlog, _seconds(max_age), max_failed),
        }
        with connect(url, namespace) as app:
            report = checks.check(app.driver, queues, thresholds, min_workers)
    except WorklineError as error:
        level = Level.CRITICAL if isinstance(error, BackendError) else Level.UNKNOWN
        report = Report([Finding(level, str(error))])
    if as_json:
        findings = [{"level": each.level.name, "text": each.text} for each in report.findings]
        print_json({"level": report.level.name, "findings": findings, "queues": report.queues})
    else:
        _print_report(report)
    raise Exit(int(report.level))


def _seconds(text: str | None) -> float | None:
    return None if text is None else parse_duration(text)


def _print_report(report: "Report") -> None:
    # Nagios takes whatever follows a "|" as figures.
    lines = [f"{f.level.name}: {one_line(f.text).replace('|', '/')}" for f in report.findings]
    first, *rest = lines or [
        f"OK: The backend answers, with {plural(len(report.queues), 'queue')}."
    ]
    figures = " ".join(
        f"{q.queue}_backlog={q.backlog} {q.queue}_age={q.oldest_age:.0f}s "
        f"{q.queue}_failed={q.failed}"
        for q in report.queues
    )
    print(f"{first} | {figures}" if figures else first, *rest, sep="\n")
