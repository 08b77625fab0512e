"""`once`, `run`, `arun` and `stop`."""

import asyncio
import gc
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.support.waiting import wait_until
from workline import Context, Message
from workline.errors import UsageError


class Plain(Message):
    n: int


class Awaited(Message):
    n: int


KINDS = {"threads": [Plain], "tasks": [Awaited], "both": [Plain, Awaited]}


def collect(app, classes=(Plain,), then=lambda: None):
    seen = []

    def plain(msg: Plain):
        seen.append(msg.n)
        then()

    async def awaited(msg: Awaited):
        seen.append(msg.n)
        then()

    for cls in classes:
        app.handler(plain if cls is Plain else awaited)
    return seen


def fill(app, classes, count):
    app.send_many(classes[n % len(classes)](n) for n in range(count))


def left(app):
    stats = app.queue("default").stats()
    return stats.ready, stats.claimed


@pytest.mark.parametrize("kind", KINDS)
def test_each_message_runs_exactly_once(app, kind):
    seen = collect(app, KINDS[kind])
    fill(app, KINDS[kind], 600)
    app.consumer(concurrency=4).run(until_empty=True)
    assert sorted(seen) == list(range(600))
    assert left(app) == (0, 0)


def test_at_concurrency_one_handlers_run_in_order_in_the_calling_thread(app):
    threads = set()
    seen = collect(app, then=lambda: threads.add(threading.current_thread()))
    fill(app, [Plain], 600)
    app.consumer().run(until_empty=True)
    assert (seen, threads) == (list(range(600)), {threading.current_thread()})


def test_threads_and_tasks_each_run_as_many_at_once_as_asked(local, gate, background):
    started = []

    @local.handler
    def plain(msg: Plain):
        started.append(Plain)
        gate.wait()

    @local.handler
    async def awaited(msg: Awaited):
        started.append(Awaited)
        while not gate.is_set():
            await asyncio.sleep(0.01)

    fill(local, [Plain, Awaited], 10)
    ended = background(local.consumer(concurrency=3), until_empty=True)
    wait_until(lambda: len(started) == 6 and left(local) == (4, 6))
    assert started.count(Plain) == 3
    gate.set()
    ended.result(30)
    assert len(started) == 10


@pytest.mark.parametrize("kind", KINDS)
def test_once_handles_one_message(local, kind):
    seen, consumer = collect(local, KINDS[kind]), local.consumer(concurrency=4)
    assert consumer.once() is False
    fill(local, KINDS[kind], 3)
    assert consumer.once() is True
    assert (seen, left(local)) == ([0], (2, 0))


def test_once_waits(app):
    seen = collect(app)
    assert app.consumer().once(wait=0.02) is False
    app.send(Plain(7), delay=0.05)
    assert app.consumer().once(wait=60) is True
    assert seen == [7]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("most", [0, 1, 137])
def test_max_messages_is_exact(local, kind, most):
    seen = collect(local, KINDS[kind])
    fill(local, KINDS[kind], 300)
    local.consumer(concurrency=4).run(max_messages=most)
    assert (len(seen), left(local)) == (most, (300 - most, 0))


def test_max_seconds_ends_an_idle_run(local):
    seen = collect(local)
    local.consumer().run(max_seconds=0.05)
    assert seen == []


def test_until_empty_leaves_delayed_and_paused_messages_and_says_so(local, caplog):
    seen = collect(local)
    local.send(Plain(1), delay=600)
    local.send(Plain(2), queue="resting")
    local.queue("resting").pause()
    local.consumer(["default", "resting"]).run(until_empty=True)
    assert seen == []
    assert "1 delayed" in caplog.text and "1 ready but paused" in caplog.text


@pytest.mark.parametrize("kind", ["threads", "tasks"])
def test_a_handler_may_stop_its_consumer_which_can_run_again(local, kind):
    seen = collect(local, KINDS[kind], then=lambda: len(seen) == 200 and consumer.stop())
    fill(local, KINDS[kind], 500)
    (consumer := local.consumer()).run()
    assert (len(seen), left(local)) == (200, (300, 0))
    consumer.run(until_empty=True)
    assert seen == list(range(500))


def test_a_stop_before_the_run_is_not_lost(local):
    seen, consumer = collect(local), local.consumer()
    local.send(Plain(1))
    consumer.stop()
    consumer.run()
    assert seen == []


def test_run_in_an_event_loop_points_to_arun(local):
    collect(local, [Awaited])

    async def main():
        local.consumer().run()

    with pytest.raises(UsageError, match="arun"):
        asyncio.run(main())


@pytest.mark.parametrize("cancellations", [1, 20])
def test_cancelling_arun_gives_back_what_was_running(app, cancellations):
    started = []

    @app.handler
    async def hang(msg: Awaited, ctx: Context):
        started.append(msg.n)
        await asyncio.Event().wait()

    async def main():
        task = asyncio.create_task(app.consumer().arun())
        while len(started) < 3:
            await asyncio.sleep(0.005)
        for _ in range(cancellations):
            task.cancel()
            await asyncio.sleep(0)
        with pytest.raises(asyncio.CancelledError):
            await task

    fill(app, [Awaited], 3)
    asyncio.run(main())
    wait_until(lambda: left(app) == (3, 0), timeout=10)
    assert [each.attempt for each in app.queue("default").peek()] == [0, 0, 0]


def test_arun_ends_though_the_default_executor_is_full(local, gate):
    seen = collect(local, [Awaited])

    async def main():
        loop = asyncio.get_running_loop()
        loop.set_default_executor(ThreadPoolExecutor(1))
        blocker = loop.run_in_executor(None, gate.wait, 30)
        await local.consumer().arun(until_empty=True)
        assert not blocker.done()
        gate.set()

    local.send(Awaited(1))
    asyncio.run(main())
    assert seen == [1]


def test_a_lane_survives_a_handler_that_cancels_its_own_task(local):
    def cancel_soon():
        asyncio.get_running_loop().call_soon(asyncio.current_task().cancel)

    seen = collect(local, [Awaited], then=cancel_soon)
    fill(local, [Awaited], 5)
    local.consumer(concurrency=1).run(until_empty=True, max_seconds=30)
    assert seen == list(range(5))


@pytest.mark.parametrize("kind", ["threads", "tasks"])
def test_an_error_in_a_lane_itself_ends_the_run_and_loses_nothing(local, kind, monkeypatch):
    def broken(*_):
        raise MemoryError

    collect(local, KINDS[kind], then=lambda: 1 / 0)
    monkeypatch.setattr("workline.consumer.calls.ending_for", broken)
    fill(local, KINDS[kind], 1)
    with pytest.raises(MemoryError):
        local.consumer(concurrency=2).run(until_empty=True)
    assert left(local) == (1, 0)


def test_runs_leave_no_threads_or_descriptors(app):
    collect(app, KINDS["both"])

    def use():
        fill(app, KINDS["both"], 4)
        app.consumer(concurrency=3).once()
        app.consumer(concurrency=3).run(max_seconds=0.02)

    use()
    gc.collect()
    descriptors, threads = psutil.Process().num_fds(), threading.active_count()
    for _ in range(5):
        use()
    wait_until(lambda: psutil.Process().num_fds() < descriptors + 5)
    wait_until(lambda: threading.active_count() <= threads)
