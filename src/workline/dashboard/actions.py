"""What the buttons do. Each returns the errand that it began, if it began one."""

from math import inf

from starlette.exceptions import HTTPException

from workline import backlog, units
from workline.dashboard.errands import Errand, Errands
from workline.dashboard.glimpses import OfCause
from workline.dashboard.pages import Visit
from workline.drivers.base import Change
from workline.errors import UsageError
from workline.operations import OnProgress, changes
from workline.operations.selection import Filter, Selection


def pause(visit: Visit, _: Errands) -> None:
    """Pause a queue, for a time or until it is resumed."""
    length = visit.given.get("for")
    [name] = visit.queues()
    visit.app.queue(name).pause(units.parse_duration(length) if length else None)


def resume(visit: Visit, _: Errands) -> None:
    """End a queue's pause."""
    [name] = visit.queues()
    visit.app.queue(name).resume()


def retry(visit: Visit, errands: Errands) -> Errand:
    """Make failed or delayed messages ready."""
    return _change(visit, errands, "retry", inf)


def delete(visit: Visit, errands: Errands) -> Errand:
    """Delete what someone has been asked about, and nothing that has failed since."""
    try:
        asked_at = float(visit.given.get("confirmed", ""))
    except ValueError:
        raise UsageError("A delete must be confirmed. Use the dashboard's own link.") from None
    return _change(visit, errands, "delete", asked_at)


def _change(visit: Visit, errands: Errands, change: Change, before: float) -> Errand:
    driver, given = visit.app.driver, visit.given
    state = backlog.check_state(given.get("state", "failed"))
    if "id" in given:
        row = visit.row()
        found = backlog.describe(row, driver.now()).state
        if found != state or state not in changes.CHANGEABLE[change]:
            raise HTTPException(409, f"The message is {found} now, so it was left as it is.")
        return errands.run(change, lambda _: driver.change([row], change))
    if change == "delete" and state != "failed":
        raise UsageError(f"To delete all {state} messages, use `workline purge`.")
    wanted = Filter(states=[state])
    if "cause" in given or before != inf:
        wanted = OfCause(states=[state], cause=given.get("cause"), before=before)
    selection = Selection(driver, list(visit.queues()) if "queue" in given else None, wanted)
    changes.check(selection, change)

    def work(progress: OnProgress) -> int:
        selection.progress = progress
        return changes.apply(selection, change)

    return errands.run(change, work)
