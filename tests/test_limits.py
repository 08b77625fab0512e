"""Rate limits and `max_running`, which bind all consumers together."""

import os
import threading
import time

import pytest

from tests.support.apps import Job, counts, drain, numbers, raising, record, running
from tests.support.waiting import wait_until
from workline import App, Message, UsageError
from workline.drivers.records import Limits

pytestmark = pytest.mark.needs("rate", "max_running")


def assert_within(starts, limit, period):
    starts = sorted(starts)
    assert len(starts) > limit
    assert min(b - a for a, b in zip(starts, starts[limit:], strict=False)) >= period


def test_twenty_a_minute_counts_retries_and_keeps_the_rest_in_order():
    app, starts = App("memory://"), []
    app.queue("default", rate="20/minute")

    def send_mail(msg, ctx):
        starts.append(app.driver.now())
        if msg.n % 5 == 0 and ctx.attempt == 1:
            raise OSError

    seen = record(app, then=send_mail, backoff=0)
    app.send_many(map(Job, range(50)))
    for _ in range(20):
        while app.consumer().once():
            pass
        app.driver.advance(13)
    assert numbers(seen) == sorted([*range(50), *range(0, 50, 5)])
    assert_within(starts, 20, 60)


@pytest.mark.parametrize("limit", [20, 500, 10_000])
def test_no_window_holds_more_starts_than_the_limit(app, limit):
    starts = []
    app.queue("default", rate=f"{limit}/second")

    @app.handler
    def handle(msg: Job):
        starts.append(time.time())

    app.send_many(map(Job, range(limit * 3 // 2)))
    with running(*(app.consumer(concurrency=2) for _ in range(3))):
        wait_until(lambda: len(starts) == limit * 3 // 2, timeout=60)
    assert_within(starts, limit, 1)


def test_stored_settings_bind_a_process_that_does_not_declare_them(app):
    other = App(app.driver)
    app.queue("default", rate="3/hour")
    seen, others = record(app), record(other)
    other.send_many(map(Job, range(10)))
    assert app.consumer().once()
    while other.consumer().once():
        pass
    assert (numbers(seen + others), counts(app)) == ([0, 1, 2], {"ready": 7})
    other.queue("default", rate=None)
    drain(other)
    assert not counts(app)


def test_an_override_wins_until_it_is_cleared(app):
    queue = app.queue("default", rate="2/hour")
    app.driver.configure("default", "override", Limits(5, 3600))
    queue.put_many(range(20))
    assert queue.take(20) == [0, 1, 2, 3, 4]
    app.driver.configure("default", "override", Limits())
    assert (queue.stats().limits.rate, queue.take(20)) == (2, [])


def test_max_running_is_reached_and_not_passed(app):
    go_on, inside, peaks = threading.Event(), set(), []

    def work(msg, ctx):
        inside.add(msg)
        peaks.append(len(inside))
        assert go_on.wait(60)
        inside.remove(msg)

    app.queue("default", max_running=3)
    record(app, then=work)
    app.send_many(map(Job, range(40)))
    with running(app.consumer(concurrency=4), app.consumer(concurrency=4)):
        wait_until(lambda: len(inside) >= 3)
        held = counts(app)
        go_on.set()
        wait_until(lambda: not counts(app))
    assert (held, max(peaks), len(peaks)) == ({"claimed": 3, "ready": 37}, 3, 40)


def test_a_failure_gives_back_its_place_among_the_running(app):
    app.queue("default", max_running=1)
    record(app, then=raising(OSError()), max_attempts=1)
    app.send_many(map(Job, range(3)))
    drain(app)
    assert counts(app) == {"failed": 3}


def test_a_second_declaration_keeps_the_settings_that_it_leaves_out():
    app = App("memory://")
    queue = app.queue("q", rate="20/minute", order="lifo")
    assert app.queue("q") is app.queue("q", max_running=2) is queue
    assert queue.declared == Limits(20, 60, 2, True)
    assert app.queue("q", rate=None, order="fifo").declared == Limits(max_running=2)


@pytest.mark.parametrize("settings", [{"rate": "fast"}, {"max_running": 0}, {"order": "random"}])
def test_a_bad_setting_is_refused_and_changes_nothing(settings):
    app = App("memory://")
    with pytest.raises(UsageError, match=str(*settings)):
        app.queue("q", **{"rate": "1/s", **settings})
    assert app.queue("q").declared is None


class Weighty(Message):
    n: int

    def __post_init__(self):
        time.sleep(0.15)


def test_a_message_that_is_slow_to_decode_still_starts_under_a_limit():
    app = App("memory://")
    app.queue("default", rate="20/minute")
    seen = record(app, Weighty)
    app.send(Weighty(1))
    drain(app)
    assert numbers(seen) == [1]


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_an_isolated_handler_keeps_to_the_limit_however_long_forks_take(tmp_path, monkeypatch):
    app, ledger, fork = App("memory://"), tmp_path / "starts", os.fork
    app.queue("default", rate="4/second")
    waits = iter([0, 0, 0.2])  # The forker, a minder, and then the first call's child.
    monkeypatch.setattr(os, "fork", lambda: time.sleep(next(waits, 0)) or fork())

    @app.handler(isolate=True)
    def handle(msg: Job):
        with ledger.open("a") as file:
            print(time.time(), file=file)

    app.send_many(map(Job, range(8)))
    drain(app, concurrency=4)
    assert_within(map(float, ledger.read_text().split()), 4, 0.9)
