"""Sharing tubes with a client that knows nothing of workline."""

import json

import pytest

from tests.support.apps import LONG, Job, counts, drain, numbers, raising, record
from tests.support.waiting import wait_until
from workline import InvalidMessage, Message, UsageError


class Other(Message):
    n: int


@pytest.mark.parametrize(
    "body",
    [b'{"a":1}', b'{\r\n  "a": [1,\n2]\n}\n', b'\xef\xbb\xbf"\xc3\xa9"', b"7", b"null", b'[1,"a"]'],
)
def test_their_json_is_a_plain_value_with_no_declaration(client, queue, body):
    queue.put("before")
    client.put(body)
    queue.put("after")
    assert queue.take(5) == ["before", json.loads(body), "after"]


def test_their_jobs_are_handled_as_a_declared_class(client, app):
    app.queue("default", bare=Job)
    seen = record(app)
    for n in range(5):
        client.put(b'{"n": %d}' % n)
    drain(app)
    assert (numbers(seen), counts(app)) == (list(range(5)), {})


def test_they_read_our_bare_bodies(client, app):
    app.queue("default", bare=Job)
    app.send_many([Job(1), Job(2)])
    app.queue("values", bare=True).put([1, "a", "b", 2])
    client.watch("values")
    bodies = [client.reserve(0).body for _ in range(3)]
    assert bodies == [b'{"n":1}', b'{"n":2}', b'[1,"a","b",2]']


def test_a_bare_list_is_not_mistaken_for_an_envelope(app):
    queue = app.queue("default", bare=True)
    queue.put([1, "a", "b", 2])
    assert queue.take() == [[1, "a", "b", 2]]


def test_what_a_bare_body_cannot_carry_is_refused(app):
    queue = app.queue("default", bare=Job)
    for send, cause in [
        (lambda: app.send(Job(1), headers={"a": "b"}), "headers="),
        (lambda: app.send(Job(1), expires_in=5), "expires_in="),
        (lambda: app.send_many([Job(1), Other(1)]), "holds only Job"),
        (lambda: queue.put({"n": 1}), "holds only Job"),
    ]:
        with pytest.raises(InvalidMessage, match=cause):
            send()
    with pytest.raises(UsageError, match="already declared as Job"):
        app.queue("default", bare=Other)
    assert counts(app) == {}


def test_a_bare_body_goes_without_its_trace(client, app):
    app.queue("default", bare=Job)
    app.send(Job(1), headers={"traceparent": f"00-{'1' * 32}-{'2' * 16}-01"})
    assert client.reserve(0).body == b'{"n":1}'


def test_their_job_stays_the_same_json_through_retries_and_failure(client, app, queue):
    app.queue("default", bare=Job)
    runs = []

    def fail(msg, ctx):
        runs.append((ctx.id, ctx.attempt))
        raise OSError("disk full")

    record(app, then=fail, max_attempts=3, backoff=0)
    client.put(b'{"n": 5}', priority=1024, ttr=77)
    drain(app)
    [failed] = queue.peek("failed")
    assert runs == [(failed.id, 1), (failed.id, 2), (failed.id, 3)]
    assert (failed.error, failed.value) == ("OSError: disk full", {"n": 5})
    buried = client.peek_buried()
    assert json.loads(buried.body) == {"n": 5}
    assert [client.stats_job(buried)[name] for name in ("pri", "ttr")] == [1023, 77]


def test_a_failed_message_shows_its_reason_and_their_kick_retries_it(client, app):
    attempts = []
    record(app, then=lambda msg, ctx: attempts.append(ctx.attempt) or 1 / 0, max_attempts=1)
    id = app.send(Job(1))
    drain(app)
    message, tag, history = map(json.loads, client.peek_buried().body.split(b"\n"))
    assert (message, tag["failed"]) == ([1, id, "Job", {"n": 1}], True)
    assert history["error"].startswith("ZeroDivisionError")
    client.kick(1)
    drain(app)
    assert attempts == [1, 1]


def test_a_job_that_they_buried_is_failed_here(client, queue):
    client.put(b"1")
    client.bury(client.reserve(0))
    assert "buried by another client" in queue.peek("failed")[0].error
    assert queue.retry_failed() == 1
    assert [(item.value, item.attempt) for item in queue.claim()] == [(1, 1)]


@pytest.mark.parametrize("body", [b"", b"\xff\r\nnot json\n", b'{"a":\n{"workline":1,"size":9}\n'])
def test_what_is_not_json_is_buried_with_its_bytes(client, queue, body):
    client.put(body)
    queue.put("next")
    assert queue.take(5) == ["next"]
    assert "unreadable" in queue.peek("failed")[0].error
    assert client.peek_buried().body.startswith(body + b'\n{"workline":1')


def test_a_newer_trailer_is_left_as_it_is(client, app):
    body = b'[1,"a","Job",{"n":1}]\n{"workline":2}\nwho knows'
    id, seen = client.put(body), record(app)
    app.consumer().once()
    assert (seen, client.peek(id).body) == ([], body)


def test_states_and_priorities_are_the_servers_own(client, app, new_app):
    client.use("email")
    email = app.queue("email")
    email.put_many(["claimed", "failed"])
    email.fail(email.claim(2)[1], "why")
    email.put("delayed", delay=LONG - 0.5)
    email.put("low", priority=-1)
    client.put(b'"theirs"')
    email.put("ours")
    new_app("?priority=1024").queue("email").put("urgent")
    new_app(namespace="shop").queue("email").put("apart")
    stats = client.stats_tube("email")
    states = ("ready", "delayed", "reserved", "buried")
    assert [stats[f"current-jobs-{state}"] for state in states] == [4, 1, 1, 1]
    assert client.stats_job(client.peek_delayed())["delay"] == LONG
    assert client.stats_tube("shop/email")["current-jobs-ready"] == 1
    assert list(app.driver.stats()) == ["email"]
    assert email.take(9) == ["urgent", "theirs", "ours", "low"]


def test_a_pause_is_shared_both_ways(client, queue, new_app):
    queue.put(1)
    queue.pause()
    assert client.stats_tube("default")["pause"] > LONG
    client.pause_tube("default", 0)
    wait_until(lambda: not queue.stats().paused)
    assert new_app().queue("default").take() == [1]
    client.pause_tube("default", LONG)
    assert queue.stats().resumes_in == pytest.approx(LONG, abs=100)


def test_waiting_for_work_hides_no_job_from_them(client, queue):
    assert queue.take(wait=0.05) == []
    id = client.put(b"1")
    assert client.stats_job(client.reserve(0))["reserves"] == 1
    assert client.stats_job(id)["releases"] == 0


def test_a_full_size_job_of_theirs_still_runs_out_of_attempts(client, app, queue):
    app.queue("default", bare=Job)
    seen = record(app, then=raising(OSError()), max_attempts=3, backoff=0)
    body = b'{"n":' + b" " * 65528 + b"1}"
    client.put(body)
    drain(app)
    assert (len(seen), client.peek_buried().body) == (3, body)
    assert "no room for the reason" in queue.peek("failed")[0].error
