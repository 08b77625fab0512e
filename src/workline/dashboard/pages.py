"""What each page shows. They only read, and each returns its template's name and values."""

from collections.abc import Mapping
from math import ceil
from typing import Any, TypeVar

from msgspec import Struct
from starlette.exceptions import HTTPException

from workline import backlog
from workline.app import App
from workline.dashboard import glimpses
from workline.dashboard.glimpses import Glimpse
from workline.drivers.records import Row, State, Stats
from workline.forecast.forecaster import Reading
from workline.forecast.model import TONES

T = TypeVar("T")
View = tuple[str, dict[str, Any]]

_CARDS, _ROWS = 24, 50
_SPANS = {"120": 120, "900": 900}
#: Is in the envelope of every group's gate.
_GATE = b'"members"'


class Visit(Struct, frozen=True):
    """A request, and the look at the backend that it is answered from."""

    app: App
    reading: Reading
    #: From the path, the query and the form.
    given: Mapping[str, str]

    def queues(self) -> dict[str, Stats]:
        """The queue that the request names, or else all."""
        if (name := self.given.get("queue")) is None:
            return self.reading.stats
        if name not in self.reading.stats:
            raise HTTPException(404, f"There is no queue named {name!r:.120} here.")
        return {name: self.reading.stats[name]}

    def row(self) -> Row:
        """The message that the request names, if it is indexed. Any other would take a search."""
        name = self.given.get("id", "")
        if not (0 < len(name) <= 100 and "\0" not in name and (row := self.app.driver.find(name))):
            raise HTTPException(
                404,
                "No delayed, blocked or failed message has this id. It may be ready, running or "
                "done by now: `workline show ID` searches further.",
            )
        return row

    def page_of(self, items: list[T], size: int) -> dict[str, Any]:
        """The part of a list that the request asks for, and where that is in the whole."""
        last = max(1, ceil(len(items) / size))
        asked = self.given.get("page", "")
        page = max(1, min(int(asked), last)) if asked.isdecimal() and len(asked) < 9 else 1
        return {"items": items[(page - 1) * size : page * size], "page": page, "last_page": last}


def overview(visit: Visit) -> View:
    """Every queue, with its verdict and charts."""
    everything = list(visit.reading.forecasts.values())
    troubled = [each for each in everything if TONES[each.condition] == "bad"]
    part = visit.given.get("find", "").strip().casefold()
    pool = troubled if "troubled" in visit.given else everything
    return "overview", {
        **visit.page_of([each for each in pool if part in each.queue.casefold()], _CARDS),
        "everything": everything,
        "troubled": len(troubled),
    }


def queue(visit: Visit) -> View:
    """One queue, and the messages at the head of a state."""
    [(name, stats)] = visit.queues().items()
    state = backlog.check_state(visit.given.get("state", "ready"))
    return "queue", {
        "queue": visit.reading.forecasts[name],
        "state": state,
        "span": _SPANS.get(visit.given.get("span", ""), 3600),
        "messages": glimpses.first_messages(visit.app.driver, name, stats, state),
    }


def workers(visit: Visit) -> View:
    """The workers, and what each is running."""
    return "workers", visit.page_of(visit.reading.workers, _ROWS)


def failed(visit: Visit) -> View:
    """Failed messages by cause, or those of one cause."""
    driver, chosen = visit.app.driver, visit.given.get("cause")
    glimpse = Glimpse(driver, visit.queues(), "failed")
    causes = glimpses.causes(glimpse, driver.now(), chosen)
    if chosen is None:
        return "failed", {**visit.page_of(causes, _ROWS), "glimpse": glimpse}
    for cause in causes:
        if cause.id == chosen:
            return "cause", {"cause": cause, "glimpse": glimpse}
    raise HTTPException(404, "No failed message has this error any more.")


def message(visit: Visit) -> View:
    """One message."""
    return "message", {"message": backlog.describe(visit.row(), visit.app.driver.now())}


def confirm_delete(visit: Visit) -> View:
    """What a delete would destroy."""
    _, about = message(visit) if "id" in visit.given else failed(visit)
    return "delete", {"message": None, "cause": None, **about}


def schedules(visit: Visit) -> View:
    """The schedules that workers have seen. Their timing is known only to an app's code."""
    driver, declared = visit.app.driver, visit.app.schedules
    ticks = {name: int(millis) / 1000 for name, millis in driver.notes("tick").items()}
    names = sorted({*declared, *ticks, *driver.notes("seen")})
    rows = [(name, ticks.get(name), declared.get(name)) for name in names]
    return "schedules", {**visit.page_of(rows, _ROWS), "timed": bool(declared)}


def groups(visit: Visit) -> View:
    """The groups whose last step has yet to run."""
    driver = visit.app.driver
    states: tuple[State, ...] = ("failed", "blocked")
    looks = [Glimpse(driver, visit.reading.stats, state, _GATE) for state in states]
    shown = visit.page_of([row for look in looks for row in look if row.entry.gate], _ROWS)
    shown["items"] = [backlog.describe(row, driver.now()) for row in shown["items"]]
    return "groups", {**shown, "partial": any(look.partial for look in looks)}
