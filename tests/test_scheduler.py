"""Schedules."""

import json
import sys
import time
from datetime import UTC, datetime, timedelta
from itertools import pairwise, permutations

import pytest

from tests.support.apps import Job, counts, drain, record, running
from tests.support.waiting import wait_until
from workline import App, InvalidMessage, Message, UsageError
from workline.drivers.memory import MemoryDriver
from workline.scheduler import Cron

pytestmark = pytest.mark.needs("schedule")


class Clock(MemoryDriver):
    """A backend whose time stands still between visits."""

    moment = 0.0

    def now(self):
        return self.moment

    def visit(self, moment, **timing):
        """Start a new worker at a time in UTC, and return the ticks that it handles."""
        self.moment = datetime.fromisoformat(f"{moment}+00:00").timestamp()
        app, ticks = App(self), []
        app.schedule(Job(1), **timing)
        record(app, then=lambda msg, ctx: ticks.append(f"{ctx.scheduled_at:%Y-%m-%d %H:%M}"))
        drain(app)
        return ticks


def test_each_tick_is_sent_once_on_many_consumers(app):
    ticks = []
    app.schedule(Job(1), every=0.05)
    record(app, then=lambda msg, ctx: ticks.append(round(ctx.scheduled_at.timestamp() * 1000)))
    with running(*(app.consumer() for _ in range(4))):
        wait_until(lambda: len(ticks) >= 10)
    assert len(set(ticks)) == len(ticks)
    assert all(tick % 50 == 0 for tick in ticks)


@pytest.mark.parametrize("timing", [{"every": timedelta(hours=1)}, {"cron": "0 * * * *"}])
def test_nothing_is_owed_at_first_and_missed_ticks_collapse_into_the_last(timing):
    clock = Clock()
    assert clock.visit("2030-01-01 08:30", **timing) == []
    assert clock.visit("2030-01-01 09:00", **timing) == ["2030-01-01 09:00"]
    assert clock.visit("2030-01-01 09:59:59", **timing) == []
    assert clock.visit("2030-03-05 17:20", **timing) == ["2030-03-05 17:00"]
    assert clock.visit("2030-03-05 16:20", **timing) == []  # A worker whose clock is behind.
    assert clock.visit("2030-03-05 17:21", **timing) == []


NIGHTS = [
    # Paris skips 02:00 to 03:00, so the run is at 03:00. In October it has that hour twice.
    ("2030-03-31", "2030-03-31 01:00"),
    ("2030-10-27", "2030-10-27 00:30"),
]
DAILY = {"cron": "30 2 * * *", "tz": "Europe/Paris"}


@pytest.mark.parametrize(("day", "tick"), NIGHTS)
def test_a_daily_run_happens_once_on_the_nights_when_clocks_change(day, tick):
    clock = Clock()
    times = [f"{day} {hour:02}:{minute:02}" for hour in range(4) for minute in range(0, 60, 10)]
    assert [each for moment in times for each in clock.visit(moment, **DAILY)] == [tick]


@pytest.mark.parametrize(("day", "tick"), NIGHTS)
@pytest.mark.parametrize("back_at", ["01:00", "01:10", "01:30", "01:45", "02:30"])
def test_workers_that_come_back_in_such_a_night_run_it_once(day, tick, back_at):
    clock = Clock()
    clock.visit(f"{day[:8]}20 12:00", **DAILY)
    assert clock.visit(f"{day} {back_at}", **DAILY) == [tick]
    assert clock.visit(f"{day} 03:00", **DAILY) == []


@pytest.mark.parametrize("day", [day for day, _ in NIGHTS])
def test_a_frequent_schedule_keeps_its_pace_through_a_clock_change(day):
    cron = Cron("*/20 * * * *", "Europe/Paris")
    ticks = [datetime.fromisoformat(f"{day} 00:00+00:00").timestamp()]
    for _ in range(9):
        ticks.append(cron.after(ticks[-1]))
    assert {b - a for a, b in pairwise(ticks)} == {1200}
    assert [cron.latest(tick + 1199.5) for tick in ticks] == ticks


def test_scheduled_at_is_the_tick_also_on_a_retry():
    app, ticks = App(clock := Clock()), []
    app.schedule(Job(1), cron="0 9 * * 1-5", tz="Europe/Paris")

    def report(msg, ctx):
        ticks.append(ctx.scheduled_at)
        assert ctx.attempt == 2

    record(app, then=report, backoff=600)
    for day, hour in [(4, 12), (6, 12), (7, 9), (7, 10)]:  # Friday to Monday.
        clock.moment = datetime(2030, 1, day, hour, tzinfo=UTC).timestamp()
        drain(app)
    assert (ticks, counts(app)) == ([datetime(2030, 1, 7, 8, tzinfo=UTC)] * 2, {})


def test_like_schedules_do_not_swallow_each_other():
    app = App(clock := Clock())
    seen = record(app)
    for n in (1, 2):
        app.schedule(Job(n), every=60)
    for clock.moment in (6001, 6061):
        drain(app)
    assert seen == [Job(1), Job(2)]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "either every= or cron="),
        ({"every": 1, "cron": "* * * * *"}, "either every= or cron="),
        ({"every": 0}, "every="),
        ({"every": "5m"}, "every="),
        ({"every": 86400, "tz": "Europe/Paris"}, "no time zone"),
        ({"cron": "61 * * * *"}, "Bad minute"),
        ({"cron": "* * *"}, "number of fields"),
        ({"cron": "0 0 30 2 *"}, "not valid"),
        ({"cron": "9" * 5000 + " * * * *"}, "not valid"),
        ({"cron": "0 9 * * *", "tz": "Mars/Olympus"}, "is unknown"),
        ({"cron": "0 9 * * *", "tz": "Europe"}, "is unknown"),
        ({"every": 1, "name": "taken"}, "already"),
        ({"every": 1, "name": "a\nb"}, "printable"),
    ],
)
def test_a_bad_schedule_is_refused_where_it_is_declared(options, cause):
    app = App("memory://")
    app.schedule(Job(1), every=1, name="taken")
    with pytest.raises(UsageError, match=cause):
        app.schedule(Job(1), **options)
    with pytest.raises(InvalidMessage):
        app.schedule(Job("text"), every=1)
    assert list(app.schedules) == ["taken"]


def test_namesakes_are_numbered_alike_in_any_order():
    for order in permutations(range(3)):
        app = App("memory://")
        made = {n: app.schedule(Job(n), every=60) for n in order}
        names = ["Job every 60s", "Job every 60s #2", "Job every 60s #3"]
        assert [made[n].name for n in range(3)] == names
        assert [app.schedules[name].message.n for name in names] == [0, 1, 2]


def test_namesakes_are_numbered_alike_however_a_set_is_listed():
    class Sync(Message):
        regions: frozenset[int]

    for regions in ([0, 8], [8, 0]):  # They share a slot, so they keep this order.
        app = App("memory://")
        app.schedule(Sync(frozenset([4])), every=60)
        assert app.schedule(Sync(frozenset(regions)), every=60).name == "Sync every 60s"


def test_the_command_lists_last_and_next_runs(spawn, tmp_path):
    (tmp_path / "plans.py").write_text("""
from workline import App, Message
app = App()
class Job(Message):
    n: int
app.schedule(Job(1), every=0.05, name="often")
app.schedule(Job(2), cron="0 9 29 2 *", tz="Asia/Tokyo")
""")
    app = App(f"sqlite:///{tmp_path}/workline.db")
    schedule, began = app.schedule(Job(1), every=0.05, name="often"), time.time()
    record(app)
    app.consumer().run(max_messages=1)
    command = (sys.executable, "-m", "workline", "schedules", "plans:app")
    data, table = spawn(*command, "--json"), spawn(*command)
    assert (data.wait(), table.wait()) == (0, 0)
    often, leap = json.loads(data.output)
    last, following = (datetime.fromisoformat(often[key]).timestamp() for key in ("last", "next"))
    assert began <= last == schedule.last_tick(app.driver) < following
    assert (leap["last"], leap["next"][4:]) == (None, "-02-29T00:00:00+00:00")
    assert all(text in table.output for text in ("often", "0 9 29 2 * Asia/Tokyo", "never"))
