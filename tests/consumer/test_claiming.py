"""What is claimed when: fairly, by time, with no hoarding and no spinning."""

import time
from collections import Counter

import pytest
import redis

from tests.support.servers import RedisServer
from tests.support.waiting import wait_until
from workline import App, Context, Message
from workline.drivers.base import Driver
from workline.errors import Unavailable
from workline.system.waiting import Alarm


class Job(Message):
    n: int
    slow: bool = False


def spy(app, monkeypatch):
    """Count the calls that reach the app's driver, and the sizes of the claims that come back."""
    calls, sizes = Counter(), []

    def counted(name, method):
        def call(*arguments, **options):
            calls[name] += 1
            answer = method(*arguments, **options)
            if claim := getattr(answer, "claim", None):
                sizes.append(sum(piece.count for piece in claim.pieces))
            return answer

        return call

    for name in Driver.__abstractmethods__:
        monkeypatch.setattr(app.driver, name, counted(name, getattr(app.driver, name)))
    return calls, sizes


def test_no_queue_starves_another(app):
    turns = []

    @app.handler
    def handle(msg: Job, ctx: Context):
        turns.append(ctx.queue)
        ctx.send(msg, queue=ctx.queue)  # So that no queue is ever empty.

    for queue, count in {"a": 50, "b": 1, "c": 1}.items():
        app.send_many([Job(0)] * count, queue=queue)
    app.consumer(["a", "b", "c"]).run(max_messages=300)
    assert min(map(turns.count, "abc")) >= 3


def test_fast_work_is_claimed_by_many_and_slow_work_singly(local, monkeypatch):
    @local.handler
    def handle(msg: Job):
        if msg.slow:
            time.sleep(0.035)

    _, sizes = spy(local, monkeypatch)
    local.send_many([Job(0, slow=True)] * 5)
    local.consumer().run(until_empty=True)
    assert sizes == [1] * 5
    local.send_many([Job(0)] * 10_000)
    local.consumer().run(until_empty=True)
    assert max(sizes) > 8


@pytest.mark.parametrize("on_loop", [False, True], ids=["thread", "blocked loop"])
def test_behind_a_slow_handler_acks_are_sent_and_the_rest_goes_back(app, gate, background, on_loop):
    def plain(msg: Job):
        if msg.slow:
            gate.wait()

    async def blocking(msg: Job):
        plain(msg)

    app.handler(blocking if on_loop else plain)
    app.send_many(Job(n, slow=n == 1000) for n in range(1100))
    ended = background(app.consumer(), until_empty=True)

    def settled():
        stats = app.queue("default").stats()
        return (stats.ready, stats.claimed) == (99, 1)

    wait_until(settled)
    gate.set()
    ended.result(30)
    assert app.queue("default").stats().ready == 0


def calls_while_waiting(app, monkeypatch):
    """The backend calls, and the pump's wake-ups, of a run that has nothing that it may start."""
    calls, _ = spy(app, monkeypatch)
    sleep = Alarm.sleep
    monkeypatch.setattr(Alarm, "sleep", lambda *given: calls.update(["sleep"]) or sleep(*given))
    app.consumer().run(max_seconds=0.25)
    return calls.total()


def idle(msg: Job):
    pass


def test_an_idle_worker_does_not_spin(app, monkeypatch):
    app.handler(idle)
    app.send(Job(0), delay=600)
    assert calls_while_waiting(app, monkeypatch) < 25


def test_a_paused_worker_does_not_spin(app, monkeypatch):
    app.handler(idle)
    app.send(Job(0))
    app.queue("default").pause()
    assert calls_while_waiting(app, monkeypatch) < 25


@pytest.mark.needs("rate")
def test_a_throttled_worker_does_not_spin(app, monkeypatch):
    app.handler(idle)
    app.queue("default", rate="1/hour")
    app.send_many([Job(0)] * 3)
    assert calls_while_waiting(app, monkeypatch) < 35


def test_a_blocked_event_loop_does_not_keep_claiming(local, monkeypatch):
    @local.handler
    async def block(msg: Job):
        time.sleep(0.3)

    local.send_many([Job(0)] * 50)
    assert calls_while_waiting(local, monkeypatch) < 35


def test_a_worker_in_an_outage_does_not_spin(monkeypatch, caplog):
    with RedisServer() as server:
        app = App(server.url)
    app.handler(idle)
    assert calls_while_waiting(app, monkeypatch) < 25
    assert caplog.text.count("The backend is unavailable") == 1
    with pytest.raises(Unavailable):
        app.consumer().once()


def test_a_full_backend_is_drained_though_it_refuses_schedules_and_notes(cleanup, caplog):
    server = cleanup.enter_context(RedisServer())
    app, seen = App(server.url), []
    cleanup.callback(app.close)

    @app.handler
    def handle(msg: Job):
        seen.append(msg.n)

    app.schedule(Job(-1), every=0.01)
    app.send_many(Job(n) for n in range(100))
    with redis.Redis.from_url(server.url) as client:
        client.config_set("maxmemory", 1)
    app.consumer().run(until_empty=True, max_seconds=30)
    assert [n for n in seen if n >= 0] == list(range(100))
    assert "unavailable" not in caplog.text
