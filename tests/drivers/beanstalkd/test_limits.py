"""What is refused, what is cut to fit, and listing without a command for it."""

import pytest

from tests.support.apps import LONG, Job, counts, drain, record
from tests.support.waiting import wait_until
from workline import App, InvalidMessage, Message, Unsupported, UsageError
from workline.drivers.beanstalkd import listing
from workline.drivers.beanstalkd.refusals import LACKING

NOWHERE = "beanstalkd://127.0.0.1:1"


class Text(Message):
    text: str


@pytest.mark.parametrize("feature", LACKING)
def test_a_missing_feature_is_refused_by_name_without_a_connection(feature):
    with pytest.raises(Unsupported, match=f"{feature}.* beanstalkd.* SQLite, Redis or PostgreSQL"):
        App(NOWHERE).driver.require(feature)


@pytest.mark.parametrize(
    ("rest", "cause"),
    [
        ("kim:hunter2@localhost", "no user, password or path"),
        ("localhost/email", "no user, password or path"),
        ("localhost:port", "host:11300"),
        ("localhost?ttr=0", "whole number"),
        ("localhost?priority=high", "whole number"),
        ("localhost?password=hunter2", "no option 'password'"),
    ],
)
def test_a_bad_url_is_explained(rest, cause):
    with pytest.raises(UsageError, match=cause) as raised:
        App(f"beanstalkd://{rest}")
    assert "hunter2" not in str(raised.value)


def test_a_server_with_no_binlog_is_warned_of(app):
    [warning] = app.driver.warnings()
    assert "-b" in warning


def test_what_the_server_has_no_room_for_is_refused_whole(app):
    with pytest.raises(InvalidMessage, match="-z"):
        app.send_many([Text(""), Text("x" * 65_200)])
    with pytest.raises(Unsupported, match="32,767"):
        app.send(Job(1), priority=32_768)
    assert counts(app) == {}


@pytest.mark.parametrize(("bare", "size"), [(False, 65_084), (Text, 63_920), (False, 63_000)])
def test_a_history_is_cut_to_fit_and_the_message_is_not(app, queue, bare, size):
    def fail(msg, ctx):
        raise OSError("disk full " + "é" * 1500)

    app.queue("default", bare=bare)
    seen = record(app, Text, fail, max_attempts=2, backoff=0)
    app.send(sent := Text("x" * size))
    drain(app)
    [failed] = queue.peek("failed")
    assert (seen, failed.attempt, failed.value) == ([sent, sent], 2, {"text": sent.text})
    assert failed.error.startswith("OSError: disk full")


def test_a_follow_up_that_is_too_large_fails_its_sender_alone(app, queue):
    seen = record(app, then=lambda msg, ctx: msg.n == 1 and ctx.send(Text("x" * 70_000)))
    app.send_many([Job(1), Job(2)])
    drain(app)
    assert (len(seen), counts(app)) == (2, {"failed": 1})
    assert "-z" in queue.peek("failed")[0].error


def test_an_expired_note_leaves_no_tube_behind(app, client):
    app.driver.note("worker", "killed", b"{}", 0.1)
    assert "workline;worker;killed" in client.tubes()
    wait_until(lambda: not app.driver.notes("worker"))
    app.driver.abandoned()
    assert client.tubes() == ["default"]


@pytest.fixture
def scatter(app, monkeypatch):
    """A function that puts more ids between two jobs than a listing will walk."""
    monkeypatch.setattr(listing, "LEG_IDS", 30)
    monkeypatch.setattr(listing, "BARREN_IDS", 30)
    return lambda: app.queue("noise").put_many(range(200))


def test_failed_messages_are_listed_and_retried_however_far_apart(queue, scatter):
    for n in range(5):
        queue.put(n)
        queue.fail(queue.claim(), f"why {n}")
        scatter()
    for _ in range(2):
        assert [each.error for each in queue.peek("failed")] == [f"why {n}" for n in range(5)]
    assert queue.retry_failed() == 5
    assert [(item.value, item.attempt) for item in queue.claim(9)] == [(n, 1) for n in range(5)]


@pytest.mark.parametrize("state", ["ready", "delayed"])
def test_a_purge_reaches_messages_however_far_apart(app, queue, scatter, state):
    for n in (3, 1, 4, 0, 2):
        queue.put(n, priority=n, delay=LONG * (n + 1) if state == "delayed" else None)
        scatter()
    assert (queue.purge(state), counts(app), counts(app, "noise")) == (5, {}, {"ready": 1000})


def test_a_long_queue_is_listed_in_order_and_left_untouched(client, queue):
    queue.put_many(range(2500))
    assert [each.value for each in queue.peek(limit=3000)] == list(range(2500))
    assert client.stats_job(client.peek_ready())["reserves"] == 0


def test_a_failed_message_that_is_retried_among_new_ones_starts_afresh(app, queue):
    source = app.queue("source")
    source.put("failed")
    source.fail(source.claim(), "why")
    queue.put("before")
    app.driver.change(app.driver.scan("source", "failed").rows, "move", "default")
    queue.put("after")
    queue.retry_failed()
    attempts = [(item.value, item.attempt) for item in queue.claim(3)]
    assert attempts == [("before", 1), ("failed", 1), ("after", 1)]


def test_a_retry_goes_ahead_of_newer_messages_and_no_further(queue):
    queue.put_many(["a", "b", "c"])
    for _ in range(3):
        queue.release(queue.claim())
    queue.put("urgent", priority=1)
    assert queue.take(4) == ["urgent", "a", "b", "c"]
