"""`workline retry`, `delete`, `move` and `purge`."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from workline.cli import filters
from workline.cli.meter import meter
from workline.cli.options import AsJson, Namespace, OneQueue, Queues, Url, connect
from workline.cli.output import one_line, plural, print_json
from workline.drivers.base import Change
from workline.drivers.records import State
from workline.errors import UsageError

if TYPE_CHECKING:
    from workline.operations.selection import Filter, Selection

DryRun = Annotated[bool, Option("--dry-run", help="Only count the messages that would change.")]
Yes = Annotated[bool, Option("--yes", "-y", help="Don't ask first.")]

_PAST = {"retry": "retried", "delete": "deleted", "move": "moved"}


def retry(
    queues: Queues = None,
    states: filters.States = None,
    ids: filters.Ids = None,
    type_name: filters.Type = None,
    key: filters.Key = None,
    error: filters.Error = None,
    older_than: filters.OlderThan = None,
    newer_than: filters.NewerThan = None,
    dry_run: DryRun = False,
    yes: Annotated[bool, Option("--yes", "-y", hidden=True)] = False,
    url: Url = None,
    namespace: Namespace = None,
    as_json: AsJson = False,
) -> None:
    """Run failed messages again. With --state delayed, skip their delay or backoff."""
    chosen = _states("retry", states, None if ids else "failed")
    wanted = filters.read_filter(chosen, ids, type_name, key, error, older_than, newer_than)
    _change("retry", queues, wanted, url, namespace, dry_run=dry_run, as_json=as_json)


def delete(
    queues: Queues = None,
    states: filters.States = None,
    ids: filters.Ids = None,
    type_name: filters.Type = None,
    key: filters.Key = None,
    error: filters.Error = None,
    older_than: filters.OlderThan = None,
    newer_than: filters.NewerThan = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    url: Url = None,
    namespace: Namespace = None,
    as_json: AsJson = False,
) -> None:
    """Delete failed messages, or those in another --state."""
    chosen = _states("delete", states, None if ids else "failed")
    wanted = filters.read_filter(chosen, ids, type_name, key, error, older_than, newer_than)
    _change("delete", queues, wanted, url, namespace, dry_run=dry_run, ask=not yes, as_json=as_json)


def move(
    queue: OneQueue,
    to: Annotated[str, Option(metavar="QUEUE", help="Where they go.", show_default=False)],
    states: filters.States = None,
    ids: filters.Ids = None,
    type_name: filters.Type = None,
    key: filters.Key = None,
    error: filters.Error = None,
    older_than: filters.OlderThan = None,
    newer_than: filters.NewerThan = None,
    dry_run: DryRun = False,
    yes: Annotated[bool, Option("--yes", "-y", hidden=True)] = False,
    url: Url = None,
    namespace: Namespace = None,
    as_json: AsJson = False,
) -> None:
    """Move a queue's unclaimed messages to another, keeping their states and order."""
    chosen = _states("move", states, None)
    wanted = filters.read_filter(chosen, ids, type_name, key, error, older_than, newer_than)
    _change("move", [queue], wanted, url, namespace, dry_run=dry_run, as_json=as_json, target=to)


def purge(
    queue: OneQueue,
    states: filters.States = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    url: Url = None,
    namespace: Namespace = None,
    as_json: AsJson = False,
) -> None:
    """Delete all of a queue's ready messages, or those in another --state."""
    wanted = filters.read_filter(_states("delete", states, "ready"))
    _change(
        "delete", [queue], wanted, url, namespace, dry_run=dry_run, ask=not yes, as_json=as_json
    )


def _states(change: Change, given: list[str] | None, default: State | None) -> list[State]:
    from workline.operations.changes import CHANGEABLE

    possible = CHANGEABLE[change]
    return list(filters.read_states(given, [default] if default else possible, possible))


def _change(
    change: Change,
    queues: list[str] | None,
    wanted: "Filter",
    url: str | None,
    namespace: str | None,
    *,
    dry_run: bool,
    as_json: bool,
    ask: bool = False,
    target: str = "",
) -> None:
    from workline.operations import changes
    from workline.operations.selection import Selection

    with connect(url, namespace, existing=True) as app:
        selection = Selection(app.driver, queues, wanted)
        changes.check(selection, change, target)
        count = 0
        if dry_run or ask:
            with meter("Counting") as selection.progress:
                count = selection.count()
        if ask and count and not dry_run:
            _confirm(f"Delete {_described(count, selection)} on {app.driver.location}?")
        if not dry_run and (count or not ask):
            with meter(change.title()) as selection.progress:
                count = changes.apply(selection, change, target)
    if as_json:
        print_json({"change": change, "count": count, "dry_run": dry_run})
    else:
        verb = f"Would {change}" if dry_run else _PAST[change].title()
        print(f"{verb} {_described(count, selection)}{target and f' to {target}'}.")


def _described(count: int, selection: "Selection") -> str:
    states, queues = selection.wanted.states, list(selection.stats)
    kind = "" if selection.wanted.ids or len(states) > 2 else f"{' or '.join(states)} "
    place = f"from {queues[0]}" if len(queues) == 1 else f"across {len(queues):,} queues"
    return f"{plural(count, f'{kind}message')} {place}"


def _confirm(question: str) -> None:
    if not (sys.stdin and sys.stdin.isatty()):
        raise UsageError(f"{question} There is no terminal to ask on. Give --yes to go ahead.")
    typer.confirm(one_line(question), abort=True, err=True)
