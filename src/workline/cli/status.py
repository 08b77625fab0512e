"""`workline status`."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

from typer import Option

from workline.cli.options import AsJson, Namespace, Queues, Url, connect
from workline.cli.output import (
    COLOURS,
    complain,
    display,
    make_table,
    one_line,
    print_json,
    to_json,
)
from workline.drivers.records import STATES
from workline.errors import Unavailable
from workline.units import format_duration, parse_duration, seconds

if TYPE_CHECKING:
    from rich.console import RenderableType

    from workline.forecast.model import Forecast

#: The queues, and sentences about the backend as a whole.
Look = tuple[list["Forecast"], list[str]]

_FIGURES = (*STATES, "oldest", "in/min", "out/min", "handler", "workers")


def status(
    queues: Queues = None,
    watch: Annotated[bool, Option("--watch", "-w", help="Keep it up to date.")] = False,
    interval: Annotated[str, Option(metavar="DURATION", help="How often, with --watch.")] = "1s",
    url: Url = None,
    namespace: Namespace = None,
    as_json: AsJson = False,
) -> None:
    """Show each queue's messages and rates, and whether it is catching up."""
    from workline.forecast.forecaster import Forecaster
    from workline.operations.finding import absence, known_queues, lost_shards

    pause = seconds(parse_duration(interval), "--interval", positive=True)
    with connect(url, namespace) as app:
        driver, forecaster = app.driver, Forecaster(app.driver)

        def look() -> Look:
            if missing := absence(driver):
                return [], [missing]
            known = known_queues(driver, queues)
            named = list(known) if queues else None
            forecasts = list(forecaster.read(named).forecasts.values())
            nothing = f"There are no queues on {driver.location} in the namespace {app.namespace}."
            return forecasts, lost_shards(driver) or ([] if forecasts else [nothing])

        if watch:
            with suppress(KeyboardInterrupt):
                _watch(_looks(look, pause), as_json)
        elif as_json:
            forecasts, remarks = look()
            print_json(forecasts)
            for remark in remarks:
                complain(remark)
        else:
            display(_picture(*look()))


def _looks(look: Callable[[], Look], pause: float) -> Iterator[Look]:
    while True:
        try:
            yield look()
        except Unavailable as error:
            yield [], [str(error)]
        time.sleep(pause)


def _watch(looks: Iterator[Look], as_json: bool) -> None:
    if as_json:
        for forecasts, remarks in looks:
            print(to_json(forecasts), flush=True)
            for remark in remarks:
                complain(remark)
    elif sys.stdout.isatty():
        from rich.live import Live

        with Live(auto_refresh=False) as live:
            for each in looks:
                live.update(_picture(*each), refresh=True)
    else:
        for each in looks:
            print(time.strftime("%Y-%m-%d %H:%M:%S"))
            display(_picture(*each))


def _picture(forecasts: Sequence["Forecast"], remarks: Sequence[str]) -> "RenderableType":
    from rich.console import Console, Group
    from rich.text import Text

    parts: list[RenderableType] = [Text(one_line(remark)) for remark in remarks]
    if not forecasts:
        return Group(*parts)
    verdicts = [Text(each.verdict, COLOURS[each.condition]) for each in forecasts]
    right = {column: {"justify": "right"} for column in _FIGURES}
    rows = [[each.queue, *_figures(each)] for each in forecasts]
    whole = make_table(
        ["queue", *_FIGURES, "verdict"],
        [[*row, verdict] for row, verdict in zip(rows, verdicts, strict=True)],
        right,
    )
    if not sys.stdout.isatty() or Console(width=10_000).measure(whole).maximum <= Console().width:
        return Group(whole, *parts)
    # On a narrow terminal, the counts go above the rates and the verdict.
    cut = 1 + _FIGURES.index("oldest")
    counts = make_table(["queue", *_FIGURES[:cut]], [row[: cut + 1] for row in rows], right)
    rates = make_table(
        ["queue", *_FIGURES[cut:], "verdict"],
        [[row[0], *row[cut + 1 :], verdict] for row, verdict in zip(rows, verdicts, strict=True)],
        right,
    )
    return Group(counts, "", rates, *parts)


def _figures(queue: "Forecast") -> list[object]:
    from workline.forecast.model import format_amount

    rates = (queue.rate_in, queue.rate_out)
    return [
        *(getattr(queue, state) for state in STATES),
        format_duration(queue.oldest_age) if queue.ready else "-",
        *("-" if rate is None else format_amount(60 * rate) for rate in rates),
        format_duration(queue.handler_time) if queue.handler_time else "-",
        queue.workers,
    ]
