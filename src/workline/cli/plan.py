"""`workline plan`."""

import re
from typing import TYPE_CHECKING, Annotated

from msgspec import structs
from typer import Option

from workline import units
from workline.cli import charts
from workline.cli.options import AsJson
from workline.cli.output import complain, plural, print_json, print_table
from workline.errors import UsageError

if TYPE_CHECKING:
    from fractions import Fraction

    from workline.forecast.planning import Load, Minute, Outlook


def plan(
    worker_rate: Annotated[
        str, Option(metavar="RATE", help="What one worker handles, like 20/minute.")
    ],
    backlog: Annotated[int, Option(min=0, max=10**15, help="Messages waiting now.")] = 0,
    arrivals: Annotated[
        str | None,
        Option(help="Messages in each minute, like 50,50,10,0, or a steady rate like 50/minute."),
    ] = None,
    workers: Annotated[
        str | None, Option(help="The numbers of workers to compare, like 1,2,3. Default: 1.")
    ] = None,
    rate: Annotated[str | None, Option(help="A limit on all workers together.")] = None,
    within: Annotated[
        str | None, Option(metavar="DURATION", help="Find the workers that empty it by then.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Work out a backlog and the workers it needs, before there is a queue."""
    from workline.forecast.planning import Load

    if arrivals is None and not backlog:
        raise UsageError("There is nothing to plan for. Give --backlog, --arrivals or both.")
    if workers is not None and within is not None:
        raise UsageError("--within finds the number of workers. Leave out --workers.")
    load = Load(
        worker_rate=_per_minute(worker_rate),
        backlog=backlog,
        limit=None if rate is None else _per_minute(rate),
    )
    if arrivals is not None and "/" in arrivals:
        load = structs.replace(load, steady=_per_minute(arrivals))
    elif arrivals is not None:
        load = structs.replace(load, arrivals=_numbers(arrivals, "--arrivals", least=0))
    if rate and not load.steady and backlog + sum(load.arrivals) <= units.parse_rate(rate)[0]:
        load = structs.replace(load, limit=None)  # One window has room for all of it.
    if within is not None:
        _find_workers(
            load, units.seconds(units.parse_duration(within), "--within", positive=True), as_json
        )
    else:
        _compare(load, _numbers(workers or "1", "--workers", least=1), as_json)


def _compare(load: "Load", counts: tuple[int, ...], as_json: bool) -> None:
    minutes = [minute for count in counts for minute in load.minutes(count)]
    outlooks = [load.outlook(count) for count in counts]
    if as_json:
        return print_json(minutes or outlooks)
    if minutes:
        _print_minutes(minutes)
    return _print_outlooks(outlooks)


def _find_workers(load: "Load", deadline: float, as_json: bool) -> None:
    outlook = load.outlook(load.workers_within(deadline))
    in_time = outlook.seconds is not None and outlook.seconds <= deadline
    time = units.format_duration(deadline)
    refusal = f"No number of workers empties it within {time}: raise --rate."
    if as_json:
        print_json([structs.asdict(outlook) | {"in_time": in_time}])
        return None if in_time else complain(refusal)
    _compare(load, (outlook.workers,), as_json)
    needed = plural(outlook.workers, "worker")
    return print(f"\nIt takes {needed} to empty it within {time}." if in_time else f"\n{refusal}")


def _print_minutes(minutes: list["Minute"]) -> None:
    most = max(each.backlog for each in minutes)
    rows = [
        (*map(round, structs.astuple(each)), charts.bar(each.backlog, most)) for each in minutes
    ]
    print_table(["workers", "minute", "arrived", "handled", "backlog", ""], rows)
    print()


def _print_outlooks(outlooks: list["Outlook"]) -> None:
    most = max(each.seconds or 0 for each in outlooks)
    rows = [
        (
            each.workers,
            f"{round(each.per_minute, 2):,}/minute",
            "never" if each.seconds is None else _time(each.seconds),
            charts.bar(each.seconds or 0, most) if len(outlooks) > 1 else "",
            "held by --rate" if each.limited else "",
        )
        for each in outlooks
    ]
    right = {"justify": "right"}
    print_table(
        ["workers", "handle", "empty in", "", ""], rows, {"handle": right, "empty in": right}
    )


def _time(seconds: float) -> str:
    return "1 min" if seconds == 60 else units.format_duration(seconds)


def _per_minute(text: str) -> "Fraction":
    from fractions import Fraction

    count, period = units.parse_rate(text)
    return 60 * count / Fraction(str(period))


def _numbers(text: str, option: str, least: int) -> tuple[int, ...]:
    words = re.split(r"\s*,\s*|\s+", text.strip())
    # A zero in front is a thousands separator's doing: "1,000" must not pass for 1 and 0.
    if not all(re.fullmatch(r"0|[1-9][0-9]{0,14}", word) and int(word) >= least for word in words):
        raise UsageError(
            f"{option} is {text!r:.100}. Give whole numbers from {least} up, with commas only "
            "between them, like 50,1000,10."
        )
    return tuple(map(int, words))
