"""Follow-ups and groups."""

import asyncio
from itertools import repeat

import pytest

from tests.support.apps import LONG, Job, counts, drain, numbers, raising, record, running
from tests.support.waiting import wait_until
from workline import App, InvalidMessage, Message, Progress, Reject, Snooze, UsageError

groups = pytest.mark.needs("send_group")


class Start(Message):
    pass


class Finish(Message, queue="last"):
    n: int = 0


def test_a_plain_context_has_no_tick_headers_or_state():
    app, got = App("memory://"), []
    record(app, then=lambda msg, ctx: got.append((ctx.scheduled_at, ctx.headers, ctx.state)))
    app.send(Job(1))
    drain(app)
    assert got == [(None, {}, None)]


@pytest.mark.parametrize("error", [OSError(), Snooze(0)])
def test_follow_ups_are_sent_only_by_the_attempt_that_succeeds(app, error):
    sent, handled, early = [], [], []

    def start(msg, ctx):
        sent[:] = [ctx.send(Finish(len(starts))), *ctx.send_many([Finish(9)])]
        ctx.send(Finish(), delay=LONG)
        early.append(counts(app, "last"))
        if len(starts) == 1:
            raise error

    starts = record(app, Start, start, backoff=0)
    seen = record(app, Finish, lambda msg, ctx: handled.append(ctx.id))
    app.send(Start())
    drain(app)
    assert (numbers(seen), handled, early) == ([2, 9], sent, [{}, {}])
    assert counts(app, "last") == {"delayed": 1}


def test_follow_ups_from_a_loop_share_rows_and_keep_their_order(app):
    def start(msg, ctx):
        sent.extend(ctx.send(Finish(n), priority=int(n == 150)) for n in range(300))

    sent, handled = [], []
    record(app, Start, start)
    app.send(Start())
    drain(app)
    if not app.driver.plain:
        assert len(app.driver.scan("last", "ready").rows) <= 5
    seen = record(app, Finish, lambda msg, ctx: handled.append(ctx.id))
    drain(app)
    assert numbers(seen) == [150, *range(150), *range(151, 300)]
    assert handled == [sent[n] for n in numbers(seen)]


def test_a_context_cannot_send_once_its_handler_has_ended():
    app, contexts = App("memory://"), []
    record(app, then=lambda msg, ctx: contexts.append(ctx))
    app.send(Job(1))
    drain(app)
    with pytest.raises(UsageError, match="has ended"):
        contexts[0].send(Job(2))


def test_a_refused_call_adds_no_follow_up_and_an_endless_one_is_refused():
    def start(msg, ctx):
        with pytest.raises(InvalidMessage):
            ctx.send_many([*[Finish()] * 2500, Finish("bad")])
        with pytest.raises(InvalidMessage, match="120,000 follow-ups"):
            ctx.send_many(repeat(Finish()))
        with pytest.raises(InvalidMessage, match="120,000 follow-ups"):
            ctx.send_group(repeat(Finish()), then=Finish())
        ctx.send(Finish())

    app = App("memory://")
    record(app, Start, start, max_attempts=1)
    app.send(Start())
    drain(app)
    assert (counts(app), counts(app, "last")) == ({}, {"ready": 1})


@groups
@pytest.mark.parametrize("sender", ["app", "async", "handler"])
def test_then_runs_once_after_every_member(app, sender):
    members, done_by_then = [Job(n) for n in range(2100 if sender == "app" else 50)], []
    flaky = raising(OSError(), lambda msg, ctx: msg.n == 7 and ctx.attempt == 1)
    seen = record(app, then=flaky, backoff=0.05)
    record(app, Finish, lambda msg, ctx: done_by_then.append(len(seen)))
    record(app, Start, lambda msg, ctx: ctx.send_group(members, Finish()))
    with running(app.consumer(), app.consumer()):
        if sender == "app":
            app.send_group(iter(members), then=Finish())
        elif sender == "async":
            asyncio.run(app.asend_group(members, then=Finish()))
        else:
            app.send(Start())
        wait_until(lambda: done_by_then and not counts(app, "last"))
    assert done_by_then == [len(members) + 1]


@groups
def test_an_empty_group_fires_at_once(app):
    app.send_group([], then=Finish())
    assert counts(app, "last") == {"ready": 1}


@groups
def test_a_failed_member_holds_then_until_it_is_retried(app):
    seen = record(app, then=raising(Reject(), lambda *_: len(seen) == 1))
    finished = record(app, Finish)
    id = app.send_group([Job(1)] * 3, then=Finish())
    assert app.status(id).group == Progress(0, 3)
    drain(app)
    assert (app.status(id).state, app.status(id).group) == ("blocked", Progress(2, 3))
    app.queue("default").retry_failed()
    drain(app)
    assert finished == [Finish()]


@groups
@pytest.mark.parametrize("fate", ["cancelled", "deleted", "expired"])
def test_a_member_that_can_no_longer_succeed_fails_then(app, fate):
    record(app)
    finished, queue = record(app, Finish), app.queue("default")
    id = app.send_group([Job(1), Job(2)], Finish(), expires_in=0 if fate == "expired" else None)
    if fate == "cancelled":
        assert app.cancel(queue.peek()[0].id)
    elif fate == "deleted":
        queue.purge()
    drain(app)
    assert (finished, app.status(id).state) == ([], "failed")
    assert fate in app.status(id).error


@groups
def test_a_member_counts_once_however_often_it_is_acked(app):
    queue = app.queue("default")
    id = app.send_group([Job(1), Job(2)], then=Finish())
    items = queue.claim(1)
    queue.ack(items)
    queue.ack(items)
    assert (app.status(id).state, app.status(id).group) == ("blocked", Progress(1, 2))


@groups
def test_members_may_be_ordered(app):
    class Step(Message, ordered_by="key"):
        n: int
        key: str = "one"

    seen = record(app, Step | Finish)
    app.send_group(map(Step, range(5)), then=Finish(5))
    drain(app, concurrency=3)
    assert numbers(seen) == [0, 1, 2, 3, 4, 5]


class Single(Message, unique_by="n"):
    n: int


class Newest(Message, latest_by="n"):
    n: int


@pytest.mark.parametrize(
    ("last", "then", "cause"),
    [
        (Finish(), Finish(), "share one queue"),
        (Single(1), Finish(), "unique_by= or latest_by="),
        (Newest(1), Finish(), "unique_by= or latest_by="),
        (Job("bad"), Finish(), "read back"),
        (Job(1), None, "Can't send a NoneType"),
    ],
)
def test_a_bad_group_is_refused_whole(last, then, cause):
    app = App("memory://")
    with pytest.raises(ValueError, match=cause):
        app.send_group([*[Job(1)] * 2000, last], then=then)
    assert not app.driver.stats()
