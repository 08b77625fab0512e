"""Schedules. Every consumer sends their ticks, and the backend lets each tick through once."""

from bisect import bisect_right, insort
from collections.abc import Iterable
from datetime import datetime
from itertools import count
from math import floor, inf
from operator import itemgetter
from zoneinfo import ZoneInfo

from msgspec import json

from workline import units
from workline.backend import Backend
from workline.drivers.base import Driver
from workline.drivers.records import Mark
from workline.envelope import Meta
from workline.errors import UsageError
from workline.message import Message, spec_of
from workline.producer.packing import Parcel, Route
from workline.units import Duration


class Every:
    """Ticks at the multiples of a period since 1970, so that all workers agree on them."""

    def __init__(self, period: Duration) -> None:
        self._millis = round(units.seconds(period, "every=") * 1000)
        if self._millis < 10:
            raise UsageError(f"every= is {period!r}. Give 0.01 seconds or more.")

    def latest(self, now: float) -> float:
        """The last tick up to this time."""
        return _millis(now) // self._millis * self._millis / 1000

    def after(self, moment: float) -> float:
        """The first tick after this time."""
        return (_millis(moment) // self._millis + 1) * self._millis / 1000

    def __str__(self) -> str:
        return f"every {self._millis / 1000:.12g}s"


class Cron:
    """Ticks by a cron expression. As in Debian's cron, a daily time survives clock changes."""

    def __init__(self, expression: str, tz: str | ZoneInfo) -> None:
        from cronsim import CronSimError

        self._expression = " ".join(str(expression).split())
        try:
            self._zone = tz if isinstance(tz, ZoneInfo) else ZoneInfo(tz)
        except (KeyError, OSError, TypeError, ValueError):
            raise UsageError(f"tz={tz!r} is unknown. Give a name like 'Europe/Paris'.") from None
        try:
            self.after(datetime.now().timestamp())
        except (CronSimError, StopIteration, ValueError) as error:
            raise UsageError(
                f"cron={expression!r:.200} is not valid: {str(error) or 'it never ticks'}. "
                "Give minute, hour, day, month and weekday, as in '0 9 * * 1-5'."
            ) from None

    def latest(self, now: float) -> float:
        """The last tick up to this time."""
        # Going backwards from within a repeated hour, cronsim misses the tick just gone.
        return bisect_right(range(floor(now) + 1), now, key=self.after)

    def after(self, moment: float) -> float:
        """The first tick after this time."""
        from cronsim import CronSim

        ticks = CronSim(self._expression, datetime.fromtimestamp(floor(moment), self._zone))
        # Within a repeated hour, the wall clock's next tick may be in the past.
        return next(at for at in map(datetime.timestamp, ticks) if at > moment)

    def __str__(self) -> str:
        return f"{self._expression} {self._zone.key}"


class Schedule:
    """A message and when to send it. `App.schedule` makes one."""

    def __init__(self, name: str, message: Message, timing: Every | Cron) -> None:
        self.name = name
        self.message = message
        self.timing = timing

    def last_tick(self, driver: Driver) -> float | None:
        """The last tick that any worker has sent, in Unix seconds."""
        return _read_time(driver, "tick", self.name)

    def __repr__(self) -> str:
        return f"<Schedule {self.name}>"


class Schedules(dict[str, Schedule]):
    """An app's schedules, by name."""

    def __init__(self) -> None:
        super().__init__()
        self._unnamed: dict[str, list[tuple[tuple[str, bytes], Schedule]]] = {}

    def add(self, name: str | None, message: Message, timing: Every | Cron) -> Schedule:
        """Make a schedule. With no name, it is called after its message's type and its timing."""
        if name is None:
            return self._add_unnamed(message, timing)
        if not (isinstance(name, str) and name.isprintable() and 0 < len(name) <= 200):
            raise UsageError(f"name= is {name!r}. Give 1 to 200 printable characters.")
        if name in self:
            raise UsageError(f"There is a schedule named {name!r} already. Give another name=.")
        return self.setdefault(name, Schedule(name, message, timing))

    def _add_unnamed(self, message: Message, timing: Every | Cron) -> Schedule:
        spec = spec_of(type(message))
        base = f"{spec.name} {timing}"
        names = (base if number == 1 else f"{base} #{number}" for number in count(1))
        schedule = Schedule(next(each for each in names if each not in self), message, timing)
        # Namesakes are numbered by their fields, since workers may declare them in any order.
        alike = self._unnamed.setdefault(base, [])
        taken = [*(each.name for _, each in alike), schedule.name]
        [body] = spec.codec.encode_all([message])
        insort(alike, ((_unordered(json.decode(body)), body), schedule), key=itemgetter(0))
        for name, (_, each) in zip(taken, alike, strict=True):
            each.name, self[name] = name, each
        return schedule


class Scheduler:
    """Sends due ticks for one consumer."""

    def __init__(self, backend: Backend, driver: Driver, schedules: Iterable[Schedule]) -> None:
        self._packer = backend.packer
        self._driver = driver
        self._next: dict[Schedule, float | None] = dict.fromkeys(schedules)

    def send_due(self) -> float:
        """Send what is due, and return the seconds until more is."""
        soonest = inf
        for schedule, tick in self._next.items():
            now = self._driver.now()
            tick = tick or schedule.timing.after(self._caught_up_to(schedule, now))
            if tick <= now:
                if schedule.timing.after(tick) <= now:
                    tick = schedule.timing.latest(now)  # Missed ticks collapse into one.
                route = Route(meta=Meta(scheduled_at=tick))
                parcel = self._packer.messages([schedule.message], route, Parcel())
                self._driver.put(parcel.entries, Mark("tick", schedule.name, _millis(tick)))
                tick = schedule.timing.after(now)
            self._next[schedule] = tick
            soonest = min(soonest, tick - now)
        return soonest

    def _caught_up_to(self, schedule: Schedule, now: float) -> float:
        """Its last tick, or when a worker first saw it: it owes no tick from before that."""
        last = schedule.last_tick(self._driver) or _read_time(self._driver, "seen", schedule.name)
        if last is None:
            self._driver.note("seen", schedule.name, b"%d" % _millis(now), inf)
        return last or now


def _unordered(value: object) -> str:
    """A JSON value as text that doesn't depend on the order in which a process lists a set."""
    if isinstance(value, dict):
        value = [f"{key}: {_unordered(each)}" for key, each in value.items()]
    if isinstance(value, list):
        return f"[{', '.join(sorted(map(_unordered, value)))}]"
    return str(value)


def _millis(moment: float) -> int:
    return floor(moment * 1000 + 0.001)  # A tick's float may fall a hair short of its millisecond.


def _read_time(driver: Driver, kind: str, name: str) -> float | None:
    stored = driver.notes(kind, name).get(name)
    return int(stored) / 1000 if stored else None
