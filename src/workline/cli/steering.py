"""`workline pause`, `resume` and `limit`."""

from typing import Annotated

from msgspec.structs import replace
from typer import Option

from workline import units
from workline.app import App
from workline.cli.options import AsJson, Namespace, OneQueue, Url, connect
from workline.cli.output import complain, print_json
from workline.drivers.records import Limits
from workline.errors import UsageError


def pause(
    queue: OneQueue,
    duration: Annotated[
        str | None, Option("--for", metavar="DURATION", help="Resume by itself after this long.")
    ] = None,
    url: Url = None,
    namespace: Namespace = None,
) -> None:
    """Stop workers from taking a queue's messages. Running handlers finish, and sends go on."""
    length = None
    if duration is not None:
        length = units.seconds(units.parse_duration(duration), "--for", positive=True)
    with connect(url, namespace) as app:
        _remark_if_new(app, queue)
        app.queue(queue).pause(length)
    until = f"for {units.format_duration(length)}" if length else f"until `workline resume {queue}`"
    print(f"{queue} is paused {until}.")


def resume(queue: OneQueue, url: Url = None, namespace: Namespace = None) -> None:
    """End a queue's pause."""
    from workline.operations.finding import known_queues

    with connect(url, namespace, existing=True) as app:
        paused = known_queues(app.driver, [queue])[queue].paused
        app.queue(queue).resume()
    print(f"{queue} is running again." if paused else f"{queue} was not paused.")


def limit(
    queue: OneQueue,
    rate: Annotated[str | None, Option(help="Such as 20/minute, or none.")] = None,
    max_running: Annotated[
        str | None, Option(metavar="N", help="The most that run at once, or none.")
    ] = None,
    clear: Annotated[bool, Option("--clear", help="Go back to what the code declares.")] = False,
    url: Url = None,
    namespace: Namespace = None,
    as_json: AsJson = False,
) -> None:
    """Show a queue's limits, or override them for all workers until --clear."""
    from workline.operations.finding import known_queues

    changes: dict[str, float] = {}
    if rate is not None:
        changes["rate"], changes["period"] = (0, 0) if _is_none(rate) else units.parse_rate(rate)
    if max_running is not None:
        changes["max_running"] = 0 if _is_none(max_running) else _read_count(max_running)
    with connect(url, namespace, existing=not changes) as app:
        driver = app.driver
        if changes:
            for feature in changes.keys() - {"period"}:
                driver.require(feature)
            _remark_if_new(app, queue)
        else:
            known_queues(driver, [queue])
        if changes or clear:
            kept = Limits() if clear else app.queue(queue).stats().override
            driver.configure(queue, "override", replace(kept, **changes))
        stats = app.queue(queue).stats()
    if as_json:
        layers = {"limits": stats.limits, "declared": stats.declared, "override": stats.override}
        print_json({"queue": queue, **layers})
    elif stats.override == Limits():
        print(f"{queue} has {_in_words(stats.limits)}.")
    else:
        print(
            f"{queue} has {_in_words(stats.limits)}, until `workline limit {queue} --clear`. "
            f"The code declares {_in_words(stats.declared)}."
        )


def _remark_if_new(app: App, queue: str) -> None:
    """A queue may be steered before its first message, but more often the name is a typo."""
    if app.queue(queue).name not in app.driver.stats():
        complain(f"{queue} is a new queue on {app.driver.location}. Is that the one you meant?")


def _is_none(text: str) -> bool:
    return text.strip().lower() == "none"


def _read_count(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 20):
        raise UsageError(f"--max-running is {text!r}. Give a whole number, or none.")
    return units.whole(int(text), "--max-running")


def _in_words(limits: Limits) -> str:
    parts = limits.in_words()
    return f"a limit of {' and '.join(parts)}" if parts else "no limit"
