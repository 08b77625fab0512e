"""Sending, and its options."""

import asyncio
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.apps import LONG, Job, counts, drain, numbers, record, running
from tests.support.waiting import wait_until
from workline import App, InvalidMessage, Message, Producer, UsageError


class Urgent(Message, priority=5):
    n: int


def test_messages_run_once_each_in_the_order_sent(app):
    ids = []
    seen = record(app, then=lambda msg, ctx: ids.append(ctx.id))
    sent = [app.send(Job(0)), *app.send_many(Job(n) for n in range(1, 2500)), app.send(Job(2500))]
    drain(app)
    assert numbers(seen) == list(range(2501))
    assert ids == sent
    assert len(set(ids)) == 2501
    assert not counts(app)


def test_a_higher_priority_runs_first(app):
    seen = record(app, Job | Urgent)
    app.send(Job(4), priority=-1)
    app.send_many([Job(2), Urgent(1)])
    app.send(Urgent(3), priority=0)
    app.send(Job(0), priority=9)
    drain(app)
    assert numbers(seen) == [0, 1, 2, 3, 4]


def test_queue_and_headers_reach_the_handler(app):
    got = []
    record(app, then=lambda msg, ctx: got.append((ctx.queue, ctx.headers)))
    app.send(Job(1), queue="other", headers={"trace": "a\n%s"})
    assert not app.consumer().once()
    drain(app, "other")
    assert got == [("other", {"trace": "a\n%s"})]


def test_a_delayed_message_runs_when_it_is_due_and_no_sooner(app):
    times = []
    record(app, then=lambda msg, ctx: times.append(datetime.now(UTC)))
    due = datetime.now(UTC) + timedelta(seconds=0.2)
    app.send(Job(1), at=due)
    app.send(Job(2), delay=timedelta(seconds=0.2))
    app.send(Job(3), delay=LONG)
    with running(app.consumer()):
        wait_until(lambda: len(times) == 2)
    assert min(times) >= due - timedelta(milliseconds=2)
    assert counts(app) == {"delayed": 1}


def test_a_time_in_the_past_means_now(app):
    app.send(Job(1), at=datetime(2000, 1, 1, tzinfo=UTC))
    assert counts(app) == {"ready": 1}


def test_an_expired_message_is_failed_and_not_dropped(app):
    seen = record(app)
    app.send(Job(1), expires_in=0)
    app.send(Job(2), expires_in=LONG)
    drain(app)
    [failed] = app.queue("default").peek("failed")
    assert (seen, failed.value, failed.attempt) == ([Job(2)], {"n": 1}, 0)
    assert "expired" in failed.error


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"delay": -1}, "delay="),
        ({"delay": "5m"}, "delay="),
        ({"delay": float("nan")}, "delay="),
        ({"at": datetime(2030, 1, 1)}, "time zone"),
        ({"at": datetime(9999, 1, 1, tzinfo=UTC)}, "100 years"),
        ({"at": datetime(2030, 1, 1, tzinfo=UTC), "delay": 1}, "Keep one"),
        ({"priority": 1.5}, "priority="),
        ({"queue": ""}, "queue name"),
        ({"expires_in": -1}, "expires_in="),
        ({"headers": {"n": 1}}, "strings to strings"),
        ({"headers": {"big": "x" * 2**20}}, "1 MiB"),
        ({"countdown": 1}, "no option countdown="),
    ],
    ids=lambda value: str(value)[:25],
)
def test_a_bad_option_is_refused_and_nothing_is_stored(options, cause):
    app = App("memory://")
    with pytest.raises((ValueError, TypeError), match=cause):
        app.send(Job(1), **options)
    assert not counts(app)


def test_send_many_stores_whole_chunks_and_says_how_far_it_got(app):
    with pytest.raises(InvalidMessage) as refusal:
        app.send_many([*map(Job, range(2500)), Job("bad"), Job(0)])
    assert len(refusal.value.sent) == 2000
    assert counts(app) == {"ready": 2000}


def test_send_many_reads_a_generator_no_further_than_a_chunk_ahead():
    app, stored = App("memory://"), set()

    def jobs():
        for n in range(4001):
            if n % 1000 == 0:
                stored.add(counts(app).get("ready", 0))
            yield Job(n)

    assert len(app.send_many(jobs())) == 4001
    assert stored == {0, 2000, 4000}
    assert app.send_many([]) == []
    with pytest.raises(UsageError, match="Wrap it"):
        app.send_many(Job(1))


def test_threads_and_event_loops_share_one_app(app):
    async def from_a_loop(first):
        ids = await asyncio.gather(*(app.asend(Job(n)) for n in range(first, first + 10)))
        return ids + await app.asend_many(map(Job, range(first + 10, first + 20)))

    def send(first):
        if first % 40:
            return asyncio.run(from_a_loop(first))
        return [app.send(Job(n)) for n in range(first, first + 20)]

    with ThreadPoolExecutor(8) as pool:
        sent = [id for ids in pool.map(send, range(0, 320, 20)) for id in ids]
    ids = {}
    seen = record(app, then=lambda msg, ctx: ids.update({msg.n: ctx.id}))
    drain(app)
    assert sorted(numbers(seen)) == list(range(320))
    assert [ids[n] for n in range(320)] == sent


def test_one_bad_send_among_concurrent_ones_fails_alone(app):
    async def main():
        sends = [app.asend(Job(n)) for n in (1, "bad", 3)]
        return await asyncio.gather(*sends, return_exceptions=True)

    assert list(map(type, asyncio.run(main()))) == [str, InvalidMessage, str]
    assert counts(app) == {"ready": 2}


def test_an_app_is_a_producer():
    assert isinstance(App("memory://"), Producer)


def test_a_connection_that_cannot_be_joined_is_refused(app):
    with closing(sqlite3.connect(":memory:")) as other, pytest.raises(UsageError):
        app.send(Job(1), connection=other)
    assert not counts(app)
