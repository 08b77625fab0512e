"""Writing a backlog as JSON Lines, in an order that `importing` can simply store."""

from collections.abc import Callable, Sequence

from msgspec import Struct

from workline.drivers.base import Driver
from workline.drivers.records import Row, State, Stats
from workline.errors import UsageError
from workline.operations import OnProgress, unwatched
from workline.operations.lines import VERSION, Heading, encode_lines, lines_of
from workline.operations.selection import Filter, Selection
from workline.operations.spool import Spool, spooling

#: In the order in which a message moves, so that it is seen twice rather than never.
_STATES: tuple[State, ...] = ("blocked", "delayed", "ready", "claimed", "failed")


class Exported(Struct, frozen=True):
    """What an export wrote."""

    messages: int
    #: The queues that were sent to or worked on meanwhile, so that the export may be inexact.
    disturbed: list[str]


def export(
    driver: Driver,
    queues: Sequence[str] | None,
    write: Callable[[bytes], object],
    progress: OnProgress = unwatched,
) -> Exported:
    """Write the messages of these queues, or else of all. It changes none of them."""
    selection = Selection(
        driver, queues, Filter(states=_STATES), lambda done, total: progress(done, 2 * total)
    )
    with spooling() as spool:
        _collect(selection, spool, partial=bool(queues))
        after = driver.stats(list(selection.stats))
        done, total = 0, spool.count()
        write(encode_lines([Heading(VERSION, total)]))
        for page in spool.pages():
            lines = [line for row in page for line in lines_of(row)]
            write(encode_lines(lines))
            done += len(lines)
            progress(total + done, 2 * total)
    disturbed = [q for q, was in selection.stats.items() if _traffic(was) != _traffic(after[q])]
    return Exported(total, disturbed)


def _collect(selection: Selection, spool: Spool, partial: bool) -> None:
    """Sort each queue by seq, which puts a key's head first, and all gates after all queues."""
    waiting: dict[str, str] = {}
    groups: set[str] = set()
    for number, (queue, stats) in enumerate(selection.stats.items()):
        for state in _STATES:
            for page in selection.candidates(queue, state):
                now, parts = selection.driver.now(), []
                for row in page:
                    entry = row.entry
                    entry.delay = entry.delay and round(now + entry.delay, 3)
                    part = len(selection.stats) + number if entry.gate else number
                    parts.append((3 * part + _turn(row, bool(stats.limits.lifo)), row))
                    if partial and entry.group:
                        groups.add(entry.group)
                    if partial and entry.gate and row.pending:
                        waiting[entry.id] = queue
                spool.add(parts)
    for gate in waiting.keys() - groups:
        raise UsageError(
            f"{gate} in {waiting[gate]} waits for a group in another queue, and would run early "
            "without it. Export that queue too, or all of them."
        )


def _turn(row: Row, lifo: bool) -> int:
    """Claimed messages go to the end that is claimed next, but never behind their own key."""
    if row.state != "claimed" or (lifo and row.entry.key):
        return 1
    return 2 if lifo else 0


def _traffic(stats: Stats) -> tuple[int, ...]:
    return stats.sent, stats.done, stats.runs, stats.claimed, stats.failed
