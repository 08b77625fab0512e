"""`workline list` and `workline show`."""

import sys
import time
from collections.abc import Iterable, Iterator
from enum import StrEnum
from itertools import islice
from typing import Annotated

from msgspec import json, structs
from typer import Argument, Option

from workline import backlog
from workline.backlog import Status
from workline.cli import filters
from workline.cli.meter import meter
from workline.cli.options import AsJson, Namespace, Queues, Url, connect
from workline.cli.output import complain, one_line, print_json, print_table, to_json
from workline.drivers.records import STATES
from workline.errors import WorklineError
from workline.logs import printable
from workline.units import format_duration

_DEFAULT_LIMIT = 50
_COLUMNS = ("id", "queue", "state", "type", "age", "attempt", "details")
#: The first rows set the columns' widths, so that the rest can stream.
_MEASURED = 200
_LONGEST_DETAILS = 200


class GroupBy(StrEnum):
    """What messages can be counted by."""

    TYPE = "type"
    KEY = "key"
    ERROR = "error"


def list_messages(
    queues: Queues = None,
    states: filters.States = None,
    type_name: filters.Type = None,
    key: filters.Key = None,
    error: filters.Error = None,
    older_than: filters.OlderThan = None,
    newer_than: filters.NewerThan = None,
    group_by: Annotated[
        GroupBy | None, Option(case_sensitive=False, help="Count them by this instead.")
    ] = None,
    limit: Annotated[
        int | None,
        Option("--limit", "-n", min=0, help="0 for all. Default: 50, and all with --json."),
    ] = None,
    url: Url = None,
    namespace: Namespace = None,
    as_json: AsJson = False,
) -> None:
    """List messages in any state, or count them by type, key or error."""
    from workline.operations.finding import absence
    from workline.operations.selection import Selection

    chosen = filters.read_states(states, STATES, STATES)
    wanted = filters.read_filter(chosen, None, type_name, key, error, older_than, newer_than)
    most = (_DEFAULT_LIMIT * (not as_json) if limit is None else min(limit, sys.maxsize)) or None
    with connect(url, namespace) as app:
        if missing := absence(app.driver):
            print("[]" if as_json else one_line(missing))
            return complain(missing) if as_json else None
        selection = Selection(app.driver, queues, wanted)
        if group_by:
            with meter("Counting") as selection.progress:
                groups = selection.tally(group_by.value).most_common()
            _print_groups(group_by.value, groups[:most], as_json)
            more = bool(most and groups[most:])
        else:
            messages = selection.messages()
            (_print_array if as_json else _print_rows)(islice(messages, most))
            more = limit is None and next(messages, None) is not None
    if more:
        complain(f"These are the first {most:,}. For all, give --limit 0.")
    return None


def show(
    message_id: Annotated[str, Argument(metavar="ID", show_default=False)],
    url: Url = None,
    namespace: Namespace = None,
    as_json: AsJson = False,
) -> None:
    """Show one message, with its fields, error and traceback."""
    with connect(url, namespace, existing=True) as app:
        about = backlog.status(app.driver, message_id)
        if about.state == "done":
            about = structs.replace(about, value=backlog.result_now(app.driver, message_id))
    if about.state == "unknown":
        raise WorklineError(
            f"No message has the id {message_id!r} on {app.driver.location}. It may have finished."
        )
    if as_json:
        return print_json(about)
    facts = {
        "id": about.id,
        "type": about.name or "a plain value",
        "queue": about.queue,
        "state": about.state,
        "attempt": about.attempt,
        "priority": about.priority,
        "key": about.key,
        "since": about.since and about.since.isoformat(" ", "seconds"),
        "next run": about.next_run and about.next_run.isoformat(" ", "seconds"),
        "group": about.group and f"{about.group.done:,} of {about.group.total:,} done",
        "headers": about.headers and to_json(about.headers),
        "error": about.error,
        "result" if about.state == "done" else "body": json.format(to_json(about.value), indent=2),
        "traceback": about.traceback and about.traceback.rstrip(),
    }
    for label, fact in facts.items():
        if fact:  # Further lines are indented, so that no text can pose as another fact.
            print(f"{label:11}{printable(str(fact))}".replace("\n", "\n" + " " * 11))
    return None


def _print_groups(trait: str, groups: list[tuple[str, int]], as_json: bool) -> None:
    if as_json:
        _print_array({trait: value or None, "count": count} for value, count in groups)
    elif groups:
        print_table(["count", trait], [(count, value or "(none)") for value, count in groups])
    else:
        print("No message matches.")


def _print_array(items: Iterable[object]) -> None:
    remaining, lead = iter(items), "["
    while some := list(islice(remaining, _MEASURED)):
        sys.stdout.write(lead + "\n" + ",\n".join(map(to_json, some)))
        lead = ","
    print("[]" if lead == "[" else "\n]")


def _print_rows(messages: Iterator[Status]) -> None:
    from shutil import get_terminal_size

    now, pattern = time.time(), ""
    room = get_terminal_size().columns if sys.stdout.isatty() else None
    while rows := [_cells(each, now) for each in islice(messages, _MEASURED)]:
        if not pattern:
            rows.insert(0, _COLUMNS)
            widths = [max(map(len, column)) for column in zip(*rows, strict=True)][:-1]
            # The details are what one came for, so on a narrow terminal they get their own line.
            narrow = room and room < sum(widths) + 2 * len(widths) + 50
            pattern = "".join(f"%-{width}s  " for width in widths) + "\n  " * bool(narrow) + "%s"
        text = "\n".join([pattern % row for row in rows])
        print("\n".join(_clipped(line, room) for line in text.split("\n")) if room else text)
    if not pattern:
        print("No message matches.")


def _cells(about: Status, now: float) -> tuple[str, ...]:
    age = now - about.since.timestamp() if about.since else 0
    details = about.error or json.encode(about.value).decode()
    if about.next_run:
        wait = format_duration(max(1, round(about.next_run.timestamp() - now)))
        details = f"due in {wait}: {details}"
    return (
        _safe(about.id),
        about.queue,
        about.state,
        _safe(about.name) or "-",
        format_duration(round(age)) if age >= 0 else "-",
        str(about.attempt),
        _safe(_clipped(details, _LONGEST_DETAILS)),
    )


def _safe(text: str) -> str:
    return text if text.isprintable() else one_line(text)


def _clipped(text: str, width: int) -> str:
    return text if len(text) <= width else f"{text[: width - 3]}..."
