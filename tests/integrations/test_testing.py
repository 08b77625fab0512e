"""The `workline` fixture, as an application's tests use it."""

import asyncio
import os
import sys
import threading
from datetime import UTC, datetime, timedelta

import pytest

from workline import App, Context, Message, PauseQueue, Reject, Snooze, UsageError
from workline.integrations.testing import Box, Unhandled


class Order(Message, queue="orders"):
    number: int


class RushOrder(Order, priority=5):
    pass


class Receipt(Message, queue="email"):
    number: int


class Refresh(Message, unique_by="page"):
    page: str


@pytest.fixture
def app(tmp_path):
    return App(f"sqlite:///{tmp_path}/real.db", secret="s3cret")


@pytest.fixture(params=["drain", "adrain"])
def drain(request, app, workline):
    """Drains the app's box, which is `drain.box`."""
    box = workline(app)

    def drain(*queues, **options):
        ran = getattr(box, request.param)(*queues, **options)
        return asyncio.run(ran) if request.param == "adrain" else ran

    drain.box = box
    return drain


def outcomes(runs):
    return [(run.message.number, run.attempt, run.outcome) for run in runs]


def test_the_app_leaves_its_backend_untouched_and_comes_back(app, tmp_path):
    home = app.driver
    for _ in range(2):
        with Box(app) as box:
            app.send(Order(1), connection=object())
            assert box.sent() == [Order(1)]
    assert (app.driver, list(tmp_path.iterdir())) == (home, [])


def test_sent_gives_typed_messages_in_order(app, drain):
    @app.handler
    def take(msg: Order | RushOrder, ctx: Context):
        ctx.send_many([Receipt(msg.number), Refresh("/")])

    app.send_many([Order(1), RushOrder(2)])
    app.queue("orders-raw").put({"plain": "value"})
    drain("orders")
    app.send(Refresh("/"))
    assert drain.box.sent(Order) == [Order(1), RushOrder(2)]
    assert drain.box.sent()[2:] == [Receipt(2), Refresh("/"), Receipt(1)]


def test_sent_tells_classes_of_one_name_apart(app, workline):
    class Other(Message, name="Order"):
        text: str

    box = workline(app)
    app.send_many([Other("a"), Order(1)])
    assert (box.sent(), box.sent(Order)) == ([Other("a"), Order(1)], [Order(1)])


def test_every_kind_of_handler_runs_here_within_middleware_and_lifespan(app, drain):
    seen, here = [], (os.getpid(), threading.get_ident())

    @app.lifespan
    async def lifespan():
        task = asyncio.current_task()
        async with asyncio.TaskGroup():
            yield asyncio.get_running_loop()
        seen.append(("closed", task is asyncio.current_task()))

    @app.middleware
    def note(msg, ctx):
        yield
        seen.append((type(msg), (os.getpid(), threading.get_ident()) == here))

    @app.handler(isolate=True)
    def isolated(msg: Order, ctx: Context):
        ctx.send_group([Receipt(1)], then=Refresh("/"))

    @app.handler(timeout=60)
    async def awaited(msg: Receipt, ctx: Context):
        assert ctx.state is asyncio.get_running_loop()

    @app.handler(timeout=60)
    def timed(msg: Refresh): ...

    app.send(Order(1))
    drain()
    assert seen == [(Order, True), (Receipt, True), (Refresh, True), ("closed", True)]


def test_a_plain_handler_sees_no_loop_even_beside_async_ones(app, workline):
    @app.handler
    def plain(msg: Order):
        asyncio.run(asyncio.sleep(0))

    @app.handler
    async def awaited(msg: Receipt): ...

    box = workline(app)
    app.send_many([Receipt(1), Order(2)])
    assert outcomes(box.drain()) == [(1, 1, "done"), (2, 1, "done")]

    async def misuse():
        box.drain()

    with pytest.raises(UsageError, match="adrain"):
        asyncio.run(misuse())


@pytest.mark.parametrize(("error", "state"), [(KeyError(1), "delayed"), (Reject("no"), "failed")])
def test_an_exception_is_raised_after_its_verdict(app, drain, error, state):
    closed = []

    @app.lifespan
    def lifespan():
        yield
        closed.append(True)

    @app.handler
    def take(msg: Order):
        if msg.number == 1:
            raise error

    first, _ = app.send_many([Order(1), Order(2)])
    with pytest.raises(type(error)) as raised:
        drain()
    assert (raised.value, app.status(first).state, closed) == (error, state, [True])
    assert outcomes(drain()) == [(2, 1, "done")]


def test_retries_can_be_watched(app, drain):
    @app.handler(max_attempts=2, backoff=30)
    async def take(msg: Order):
        raise OSError("down")

    app.send(Order(1))
    assert outcomes(drain(raises=False)) == [(1, 1, "retry")]
    drain.box.advance(29.9)
    assert drain() == []
    drain.box.advance(0.11)
    [run] = drain(raises=False)
    assert (run.attempt, run.outcome, str(run.error)) == (2, "failed", "down")


def test_pytest_fail_gets_through_whatever_raises_says(app, drain):
    @app.handler
    def take(msg: Order):
        pytest.fail("never")

    id = app.send(Order(1))
    with pytest.raises(pytest.fail.Exception):
        drain(raises=False)
    assert app.status(id).state == "ready"


def test_a_snooze_and_a_pause_are_no_failure(app, drain):
    plans = [Snooze(10), PauseQueue(60)]

    @app.handler
    def take(msg: Order):
        if plans:
            raise plans.pop(0)

    app.send_many([Order(1), Order(2), Order(3)])
    assert outcomes(drain()) == [(1, 1, "snoozed"), (2, 1, "paused")]
    drain.box.advance(60)
    assert outcomes(drain()) == [(1, 1, "done"), (2, 1, "done"), (3, 1, "done")]


def test_a_batch_that_raises_runs_singly(app, drain):
    batches = []

    @app.handler(batch=3)
    def take(msgs: list[Order]):
        batches.append([msg.number for msg in msgs])
        assert Order(1) not in msgs

    app.send_many(map(Order, range(5)))
    runs = drain(raises=False)
    assert batches == [[0, 1, 2], [0], [1], [2], [3, 4]]
    assert [run.outcome for run in runs] == [*["split"] * 3, "done", "retry", *["done"] * 3]


def test_an_async_handler_times_out(app, drain):
    @app.handler(timeout=0.01)
    async def take(msg: Order):
        await asyncio.Event().wait()

    app.send(Order(1))
    with pytest.raises(TimeoutError):
        drain()


def test_what_nothing_handles_is_raised_but_not_what_expired(app, drain):
    @app.handler
    def take(msg: Order): ...

    expired = app.send(Order(1), expires_in=5)
    app.send(Receipt(1))
    drain.box.advance(5)
    assert (drain("orders"), app.status(expired).state) == ([], "failed")
    with pytest.raises(Unhandled, match=r"Receipt \w+ on email was not handled.*no handler"):
        drain()


def test_an_endless_chain_is_stopped(app, drain):
    @app.handler
    def take(msg: Order, ctx: Context):
        ctx.send(Order(msg.number + 1))

    app.send(Order(0))
    with pytest.raises(AssertionError, match="past 20 runs"):
        drain(limit=20)


def test_limits_and_times_follow_the_clock(app, drain):
    app.queue("orders", rate="2/minute")

    @app.handler
    def take(msg: Order | Receipt): ...

    app.send_many(map(Order, range(3)))
    app.send(Receipt(9), at=datetime.now(UTC) + timedelta(minutes=1))
    assert [run.message for run in drain()] == [Order(0), Order(1)]
    drain.box.advance(59)
    assert drain() == []
    drain.box.advance(1)
    assert [run.message for run in drain()] == [Order(2), Receipt(9)]


def test_a_schedule_ticks_as_the_clock_moves(app, workline):
    ticks = []
    app.schedule(Order(0), cron="0 9 * * *")

    @app.handler
    def take(msg: Order, ctx: Context):
        ticks.append(ctx.scheduled_at.day)

    box = workline(app, now=datetime(2030, 1, 1, 8, tzinfo=UTC))
    for hours, expected in ((0.5, []), (0.5, [1]), (1, [1]), (72, [1, 4])):
        box.advance(timedelta(hours=hours))
        box.drain()
        assert ticks == expected


def test_a_handler_can_be_called_with_a_ready_context(app, workline):
    @app.lifespan
    def lifespan():
        raise AssertionError("state= takes its place")
        yield

    @app.handler
    def take(msg: Order, ctx: Context):
        ctx.send(Receipt(ctx.attempt * ctx.state))
        return ctx.headers

    box = workline(app, state=10)
    assert take(Order(1), box.context(attempt=3, headers={"a": "b"})) == {"a": "b"}
    app.send(Order(1))
    box.drain("orders")
    assert box.sent(Receipt) == [Receipt(30), Receipt(10)]


def test_the_plugin_imports_nothing_until_it_is_used(spawn, tmp_path):
    test = "import sys\ndef test_it(): assert {'workline', 'pytest_workline'} & set(sys.modules)"
    (tmp_path / "test_other.py").write_text(f"{test} == {{'pytest_workline'}}")
    options = {"env": {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}}
    run = spawn(sys.executable, "-m", "pytest", "-p", "workline", **options)
    assert run.wait() == 0, run.output
