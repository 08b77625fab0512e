"""Retries, failures, snoozes, pauses, and messages that a worker doesn't know."""

from datetime import timedelta

import pytest

from tests.support.apps import LONG, Job, counts, drain, numbers, raising, record
from workline import App, Message, PauseQueue, Reject, Snooze, UsageError
from workline.claims.verdicts import default_backoff

HOUR = 3600


def wait_left(app, id):
    return app.status(id).next_run.timestamp() - app.driver.now()


def test_a_message_is_retried_and_then_kept_with_its_traceback_until_someone_retries_it(app):
    tries = []

    def charge_the_card(msg, ctx):
        tries.append((ctx.id, ctx.attempt, ctx.is_last_attempt))
        if len(tries) <= 3:
            raise ValueError("declined")

    record(app, then=charge_the_card, max_attempts=3, backoff=0)
    id = app.send(Job(1))
    drain(app)
    drain(app)
    assert tries == [(id, 1, False), (id, 2, False), (id, 3, True)]
    [failed] = app.queue("default").peek("failed")
    assert (failed.id, failed.attempt, failed.error) == (id, 3, "ValueError: declined")
    assert "in charge_the_card" in failed.traceback
    assert app.queue("default").retry_failed() == 1
    drain(app)
    assert (tries[3:], counts(app)) == ([(id, 1, False)], {})


def test_a_retry_that_is_due_goes_ahead_of_newer_messages(app):
    seen = record(app, then=raising(OSError(), lambda msg, ctx: len(seen) == 1), backoff=0)
    app.send_many(map(Job, range(3)))
    while app.consumer().once():
        pass
    assert numbers(seen) == [0, 0, 1, 2]


def test_the_default_backoff_doubles_from_a_second_to_an_hour_with_jitter():
    for attempt, longest in [(1, 1), (2, 2), (5, 16), (13, HOUR), (10**9, HOUR)]:
        waits = {default_backoff(attempt) for _ in range(20)}
        assert len(waits) > 1
        assert longest * 0.75 <= min(waits) <= max(waits) <= longest


@pytest.mark.parametrize(
    ("backoff", "waits"),
    [(500, [500, 500]), (lambda attempt: timedelta(hours=attempt), [HOUR, 2 * HOUR])],
)
def test_a_retry_waits_for_its_backoff(backoff, waits):
    app = App("memory://")
    seen = record(app, then=raising(OSError()), backoff=backoff)
    id = app.send(Job(1))
    for attempt, wait in enumerate(waits, 1):
        drain(app)
        assert len(seen) == attempt
        assert wait_left(app, id) == pytest.approx(wait, abs=30)
        app.driver.advance(wait)


def test_a_broken_backoff_function_loses_nothing(caplog):
    app = App("memory://")
    record(app, then=raising(OSError()), backoff=lambda attempt: 1 / 0)
    id = app.send(Job(1))
    app.consumer().once()
    assert app.status(id).state in ("delayed", "ready")
    assert "backoff= failed" in caplog.text


class Unprintable(Exception):
    def __str__(self):
        raise RuntimeError


@pytest.mark.parametrize(
    "error", [Unprintable(), OSError("\udcff\0" + "x" * 10**6), SystemExit(1), StopIteration()]
)
def test_any_exception_can_be_stored(app, error, caplog):
    caplog.set_level("CRITICAL", "workline")  # A report can't carry a lone surrogate.
    record(app, then=raising(error), max_attempts=1)
    app.send(Job(1))
    drain(app)
    [failed] = app.queue("default").peek("failed")
    assert failed.error.startswith(type(error).__name__)
    assert len(failed.error + failed.traceback) < 25_000


def test_reject_fails_at_once(app):
    seen = record(app, then=raising(Reject("no such order")), backoff=0)
    app.send(Job(1))
    drain(app)
    [failed] = app.queue("default").peek("failed")
    assert (len(seen), failed.error) == (1, "Reject: no such order")


def test_snooze_uses_no_attempt(app):
    attempts = []

    def snooze(msg, ctx):
        attempts.append(ctx.attempt)
        raise Snooze(0 if len(attempts) < 3 else LONG)

    record(app, then=snooze, max_attempts=1)
    app.send(Job(1))
    drain(app)
    assert (attempts, counts(app)) == ([1, 1, 1], {"delayed": 1})


def test_pause_queue_stops_every_consumer_and_starts_again_on_the_oldest(app):
    seen = record(app, then=raising(PauseQueue(LONG), lambda *_: len(seen) == 3), max_attempts=1)
    app.send_many(map(Job, range(50)))
    drain(app)
    assert not app.consumer().once()
    assert (numbers(seen), app.queue("default").stats().paused) == ([0, 1, 2], True)
    app.queue("default").resume()
    drain(app)
    assert (numbers(seen[3:]), counts(app)) == (list(range(2, 50)), {})


def test_a_message_that_has_paused_its_queue_for_an_hour_steps_behind():
    app = App("memory://")
    seen = record(app, then=raising(PauseQueue(600), lambda msg, ctx: msg.n == 0), max_attempts=1)
    id, _ = app.send_many([Job(0), Job(1)])
    for _ in range(8):
        drain(app)
        app.driver.advance(600)
    assert numbers(seen) == [0] * 7 + [1]
    assert (app.status(id).state, app.status(id).attempt) == ("ready", 0)


@pytest.mark.parametrize("control", [Snooze, PauseQueue])
def test_a_bad_duration_is_refused(control):
    with pytest.raises(UsageError, match=control.__name__):
        control("5m")


class NewJob(Message, name="Job"):
    n: int
    added: str


class NewType(Message):
    n: int


def test_a_rolling_deploy_loses_nothing(app):
    new, attempts = App(app.driver), []
    old_seen = record(app, max_attempts=1)
    new_seen = record(new, NewJob | NewType, lambda msg, ctx: attempts.append(ctx.attempt))
    new.send_many([NewJob(1, "x"), NewType(2), Job(3)])
    drain(app)
    new.consumer().run(max_messages=2, max_seconds=30)
    assert (old_seen, sorted(numbers(new_seen)), attempts) == ([Job(3)], [1, 2], [1, 1])


@pytest.mark.parametrize("message", [NewJob(1, "x"), NewType(2)])
def test_what_no_worker_knows_fails_after_a_day(message):
    app = App("memory://")
    record(app)
    id = app.send(message)
    for hours, state in [(0, "delayed"), (23.9, "delayed"), (0.1, "failed")]:
        app.driver.advance(hours * HOUR)
        app.consumer().once()
        assert (app.status(id).state, app.status(id).attempt) == (state, 0)
