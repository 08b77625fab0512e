"""Retrying, deleting and moving any number of messages, a page at a time."""

from collections.abc import Iterator

from msgspec.structs import replace

from workline import units
from workline.drivers.base import Change
from workline.drivers.records import Row, State
from workline.errors import Unsupported, UsageError
from workline.operations.selection import Selection, count_of, part_of
from workline.operations.spool import spooling

#: The states that each change works on, in the order that it goes through them. Blocked messages
#: come first because changing others frees them, and delayed before ready because they fall due.
CHANGEABLE: dict[Change, tuple[State, ...]] = {
    "retry": ("delayed", "failed"),
    "delete": ("blocked", "delayed", "ready", "failed"),
    "move": ("blocked", "delayed", "ready", "failed"),
}
#: A moved row is written anew, and the backend serves nobody else meanwhile.
_AT_ONCE = 250


def check(selection: Selection, change: Change, target: str = "") -> None:
    """Raise `UsageError` if the change makes no sense for this selection."""
    for state in selection.wanted.states:
        if state not in CHANGEABLE[change]:
            raise UsageError(
                f"Can't {change} {state} messages. Choose from {', '.join(CHANGEABLE[change])}."
            )
    if change == "move" and [units.name(target, "queue")] == list(selection.stats):
        raise UsageError(f"The messages are in {target} already. Name another queue.")


def apply(selection: Selection, change: Change, target: str = "") -> int:
    """Change the selected messages as `Driver.change` does, and return how many that reached.

    It looks at no more messages than there were when the selection was made, so it ends however
    fast others arrive. If it is interrupted, what it has changed stays changed.
    """
    check(selection, change, target)
    selection.restart()
    changed = 0
    for queue in selection.stats:
        if queue != target:
            pages = _matching(selection, queue, change)
            for page in _in_order_sent(selection, pages) if change == "move" else pages:
                changed += selection.driver.change(page, change, target)
    return changed


def _matching(selection: Selection, queue: str, change: Change) -> Iterator[list[Row]]:
    wanted, left = selection.wanted, selection.size(queue)
    # Deleting a key's head lets the next one in, which was not in that state when we began.
    frees = change == "delete" and selection.stats[queue].blocked > 0
    freed: set[str] = set()
    for state in (state for state in CHANGEABLE[change] if state in wanted.states):
        for page in selection.candidates(queue, state):
            rows = []
            for row in page:
                if left > 0 and row.entry.key not in freed:
                    # A run may have grown since, by messages that nobody was asked about.
                    rows.append(row if row.entry.count <= left else part_of(row, 0, left))
                    left -= row.entry.count
            if rows := wanted.narrow(rows, selection.driver.now()):
                yield rows
            if frees and state != "blocked":
                freed.update(row.entry.key for row in rows if row.entry.key)
            if left <= 0:
                return


def _in_order_sent(selection: Selection, pages: Iterator[list[Row]]) -> Iterator[list[Row]]:
    """Sort rows by seq, which a move gives anew: claim order would put some behind their place."""
    driver = selection.driver
    with spooling() as spool:
        for page in pages:
            if not driver.moves_members and any(r.entry.group and r.entry.key for r in page):
                raise Unsupported(
                    f"A {driver.name} can't move a group's members, and the other messages of "
                    "their keys would overtake them. Let the groups finish. Nothing was moved."
                )
            spool.add((0, row) for row in page)
        done, total = 0, spool.count()
        for page in spool.pages():
            for start in range(0, len(page), _AT_ONCE):
                yield [each for row in page[start : start + _AT_ONCE] for each in _guises(row)]
            done += count_of(page)
            selection.progress(done, total)


def _guises(row: Row) -> list[Row]:
    """A row in each state that it may be in by its turn, when those ahead of it have left."""
    later: dict[State, tuple[State, ...]] = {"blocked": ("delayed", "ready"), "delayed": ("ready",)}
    return [row, *(replace(row, state=state) for state in later.get(row.state, ()))]
