"""Following one message: `status`, `cancel` and `result`."""

import asyncio
import time
from decimal import Decimal

import pytest

from tests.support.apps import LONG, Job, counts, drain, numbers, raising, record, running
from tests.support.queues import DriverQueue
from workline import App, Message, MessageFailed, NoResult, NotFinished, Reject, UsageError
from workline.drivers.memory import MemoryDriver

pytestmark = pytest.mark.needs("status", "cancel", "keep_result")


class Sum(Message, keep_result=1000):
    n: int


def test_status_follows_a_plain_message_through_its_states(app):
    states = []

    def handle(msg, ctx):
        states.append(app.status(ctx.id))
        raise OSError("down")

    record(app, then=handle, backoff=LONG)
    id = app.send(Job(1), headers={"a": "b"})
    ready = app.status(id)
    assert (ready.id, ready.state, ready.attempt, ready.error) == (id, "ready", 0, None)
    assert (ready.name, ready.value, ready.headers) == ("Job", {"n": 1}, {"a": "b"})
    drain(app)
    assert [(each.state, each.attempt) for each in states] == [("claimed", 1)]
    later = app.status(id)
    assert (later.state, later.attempt, later.error) == ("delayed", 1, "OSError: down")
    assert later.next_run.timestamp() == pytest.approx(time.time() + LONG, abs=60)


@pytest.mark.parametrize("move", ["claimed", "given back"])
@pytest.mark.parametrize("after_scan", [1, 2])
def test_a_message_that_moves_during_the_search_is_found(move, after_scan):
    class Busy(MemoryDriver):
        scans = 0

        def scan(self, *arguments):
            page = super().scan(*arguments)
            self.scans += 1
            if self.scans == after_scan:
                queue.give_back(claim) if claim else queue.claim()
            return page

    app = App(Busy())
    id, queue = app.send(Job(1)), DriverQueue(app.driver, "default")
    claim = queue.claim() if move == "given back" else None
    assert app.status(id).state in ("ready", "claimed")


def test_an_id_with_nothing_behind_it_is_unknown(app):
    record(app)
    ids = ["never-sent", "%", app.send(Job(1))]
    drain(app)
    app.send(Job(2))
    for id in ids:
        assert (app.status(id).state, app.cancel(id)) == ("unknown", False)
        with pytest.raises(NoResult, match="No result is kept"):
            app.result(id)


def test_cancel_removes_one_message_from_deep_in_a_backlog(app):
    seen = record(app)
    ids = app.send_many(map(Job, range(3000)))
    assert app.status(ids[2950]).value == {"n": 2950}
    assert (app.cancel(ids[2950]), app.cancel(ids[2950])) == (True, False)
    drain(app)
    assert numbers(seen) == [n for n in range(3000) if n != 2950]


def test_cancel_takes_what_is_delayed_or_blocked_but_not_what_runs_or_failed(app):
    class Step(Message, ordered_by="key"):
        n: int
        key: str = "one"

    def cancel_itself(msg, ctx):
        raise Reject(app.cancel(ctx.id))

    seen = record(app, Step, cancel_itself)
    ids = [app.send(Step(0), delay=LONG), *app.send_many([Step(1), Step(2)])]
    assert app.cancel(ids[1])
    assert app.cancel(ids[0])
    drain(app)
    assert (numbers(seen), app.status(ids[2]).error) == ([2], "Reject: False")
    assert (app.cancel(ids[2]), counts(app)) == (False, {"failed": 1})


def test_a_result_is_waited_for_and_can_be_read_again(app):
    record(app, Sum, lambda msg, ctx: {"total": Decimal(msg.n)} if msg.n else None)
    id, nothing = app.send_many([Sum(3), Sum(0)])
    with pytest.raises(NotFinished, match="still ready"):
        app.result(id, wait=0.01)
    with running(app.consumer()):
        assert app.result(id, wait=60) == app.result(id) == {"total": "3"}
        assert app.result(nothing, wait=60) is None
    assert (app.status(id).state, app.status(id).attempt, app.cancel(id)) == ("done", 1, False)


def test_a_failed_message_gives_its_error_until_a_retry_succeeds(app):
    seen = record(app, Sum, raising(Reject("too big"), lambda *_: len(seen) == 1))
    id = app.send(Sum(1))
    drain(app)
    with pytest.raises(MessageFailed, match="too big"):
        app.result(id, wait=60)
    app.queue("default").retry_failed()
    drain(app)
    assert app.result(id) is None


@pytest.mark.parametrize(
    ("value", "cause"),
    [(object(), "not JSON"), ([None, float("nan")], "not JSON"), ("x" * 2**20, "1 MiB")],
    ids=type,
)
def test_a_result_that_cannot_be_kept_does_not_repeat_the_work(value, cause):
    app = App("memory://")
    seen = record(app, Sum, lambda msg, ctx: value, backoff=0)
    id = app.send(Sum(1))
    drain(app)
    with pytest.raises(NoResult, match=f"has succeeded, but.*{cause}"):
        app.result(id)
    assert len(seen) == 1


def test_a_result_expires_by_itself():
    app = App("memory://")
    record(app, Sum, lambda msg, ctx: 0)
    id = app.send(Sum(1))
    drain(app)
    app.driver.advance(900)
    assert app.result(id) == 0
    app.driver.advance(101)
    assert app.status(id).state == "unknown"
    with pytest.raises(NoResult, match="time is over"):
        app.result(id)


def test_the_async_twins_leave_the_loop_free_for_a_consumer(app):
    @app.handler
    async def double(msg: Sum):
        return msg.n * 2

    async def main():
        id, spare = await app.asend_many([Sum(21), Sum(0)])
        assert (await app.astatus(id)).state == "ready"
        assert await app.acancel(spare)
        with pytest.raises(NotFinished):
            await app.aresult(id, wait=0.01)
        return await asyncio.gather(app.aresult(id, wait=60), app.consumer().arun(until_empty=True))

    assert asyncio.run(main()) == [42, None]


@pytest.mark.parametrize("id", [None, 7, "", ["id"], "a\0b"])
def test_what_is_not_an_id_is_refused(id):
    app = App("memory://")
    for call in (app.status, app.cancel, app.result):
        with pytest.raises(UsageError, match="not a message's id"):
            call(id)
