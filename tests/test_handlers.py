"""Every kind of handler, and the middleware, lifespan and consumer around them."""

import asyncio
import functools
import threading
from collections.abc import Sequence
from typing import Annotated

import pytest

from tests.support.apps import LONG, Job, counts, drain, numbers, raising, record
from workline import App, Context, Message, Unsupported, UsageError
from workline.drivers.memory import MemoryDriver


class Other(Message, queue="other"):
    n: int


@pytest.fixture
def local():
    return App("memory://")


def every_kind(seen):
    def plain(msg: Job):
        seen.append(msg)

    async def awaited(msg: "Job", ctx: "Context") -> "Undefined":  # noqa: F821
        seen.append(msg)

    def optional(msg: Annotated[Job, "note"], ctx: Context | None = None, extra=1):
        seen.append(ctx and msg)

    def with_default(msg: Job, into=seen):
        into.append(msg)

    async def with_first(into, msg: "Job"):
        into.append(msg)

    class Service:
        def method(self, msg: "Job"):
            seen.append(msg)

        @classmethod
        async def on_class(cls, msg: Job):
            seen.append(msg)

        async def __call__(self, msg: "Job", ctx):
            seen.append(msg)

    @functools.wraps(plain)
    def decorated(*arguments):
        return plain(*arguments)

    functions = [plain, awaited, optional, with_default, decorated]
    return [
        *functions,
        functools.partial(with_first, seen),
        Service(),
        Service().method,
        Service.on_class,
    ]


@pytest.mark.parametrize("index", range(len(every_kind([]))))
def test_any_callable_can_be_a_handler(local, index):
    seen = []
    handler = every_kind(seen)[index]
    assert local.handler(handler) is handler
    local.send(Job(1))
    drain(local)
    assert (seen, counts(local)) == ([Job(1)], {})


def test_a_postponed_annotation_may_name_a_local_class_and_a_union(local):
    class Local(Message):
        n: int

    seen = []

    @local.handler(max_attempts=1)
    def handle(msg: "Local | Other"):
        seen.append(msg)

    local.send_many([Local(1), Other(2)])
    drain(local)
    assert set(seen) == {Local(1), Other(2)}


def unannotated(msg): ...
def of_dict(msg: dict): ...
def of_base(msg: Message): ...
def of_optional(msg: Job | None): ...
def of_missing(msg: "Missing"): ...  # noqa: F821
def of_missing_attribute(msg: "asyncio.Missing"): ...
def of_list(msgs: list[Job]): ...
def of_nothing(): ...
def of_three(msg: Job, ctx, more): ...
def of_job(msg: Job): ...
def generator(msg: Job):
    yield


@pytest.mark.parametrize(
    ("function", "options", "cause"),
    [
        (unannotated, {}, r"no annotation on 'msg'.*unannotated\(msg: SendReceipt\)"),
        (functools.partial(unannotated), {}, "handler unannotated has"),
        (of_dict, {}, "annotated with dict"),
        (of_base, {}, "subclass of Message"),
        (of_optional, {}, "annotated with NoneType"),
        (of_missing, {}, "can't be resolved"),
        (of_missing_attribute, {}, "can't be resolved"),
        (of_list, {}, "both batch="),
        (of_job, {"batch": 10}, "both batch="),
        (of_list, {"batch": 0}, "batch="),
        (of_nothing, {}, r"must take \(msg\)"),
        (of_three, {}, r"must take \(msg\)"),
        (generator, {}, "Drop the yield"),
        (Job, {}, "must be a function"),
        (of_job, {"max_attempts": 0}, "max_attempts="),
        (of_job, {"backoff": "1s"}, "backoff="),
        (of_job, {"timeout": 0}, "timeout="),
    ],
)
def test_a_bad_handler_is_refused_where_it_is_declared(local, function, options, cause):
    with pytest.raises(UsageError, match=cause):
        local.handler(function, **options)
    assert not local.registry.handlers


def test_a_name_has_one_handled_class_and_a_class_one_handler(local):
    class Twin(Message, name="Job"):
        pass

    record(local)
    with pytest.raises(UsageError, match="two handlers"):
        record(local, Other | Job)
    with pytest.raises(UsageError, match="both named 'Job'"):
        record(local, Twin)
    assert list(local.registry.handlers) == ["Job"]


def test_a_handler_that_the_backend_has_no_place_for_is_not_registered():
    class Limited(MemoryDriver):
        def require(self, feature):
            raise Unsupported(feature)

    class Keyed(Message, ordered_by="n"):
        n: int

    app = App(Limited())
    with pytest.raises(Unsupported, match="ordered_by"):
        record(app, Keyed)
    assert not app.registry.handlers


def test_a_coroutine_that_nothing_awaits_is_not_a_success(local):
    record(local, then=lambda msg, ctx: asyncio.sleep(0))
    id = local.send(Job(1))
    drain(local)
    assert "nothing awaited" in local.status(id).error


def test_a_batch_handler_gets_up_to_its_size(app):
    batches = []

    @app.handler(batch=10)
    async def handle(msgs: Sequence[Job]):
        batches.append(numbers(msgs))

    app.send_many(map(Job, range(95)))
    drain(app, concurrency=1)
    assert sorted(n for batch in batches for n in batch) == list(range(95))
    assert max(map(len, batches)) == 10


def test_a_batch_that_raises_is_rerun_singly_and_only_the_culprit_is_charged(app):
    calls = []

    @app.handler(batch=5, max_attempts=2, backoff=0)
    def handle(msgs: list[Job], ctx: Context):
        calls.append((numbers(msgs), ctx.attempt))
        if Job(2) in msgs:
            raise ValueError

    app.send_many(map(Job, range(5)))
    drain(app)
    assert calls[0] == ([0, 1, 2, 3, 4], 1)
    assert sorted(calls[1:]) == [([0], 1), ([1], 1), ([2], 1), ([2], 2), ([3], 1), ([4], 1)]
    assert counts(app) == {"failed": 1}


@pytest.mark.parametrize("index", [0, 1], ids=["plain", "async"])
def test_middleware_wraps_handlers_with_the_first_outermost(local, index):
    events = []
    local.handler(every_kind(events)[index])
    for name in "ab":

        @local.middleware
        def wrap(msg, ctx, name=name):
            events.append((name, msg.n, ctx.id))
            yield
            events.append(name)

    id = local.send(Job(1))
    drain(local)
    assert events == [("a", 1, id), ("b", 1, id), Job(1), "b", "a"]


def test_middleware_sees_an_exception_and_may_swallow_it(local):
    @local.middleware
    def forgive(msg, ctx):
        try:
            yield
        except KeyError:
            if msg.n:
                raise

    record(local, then=raising(KeyError()), max_attempts=1)
    local.send_many([Job(0), Job(1)])
    drain(local)
    assert [each.value for each in local.queue("default").peek("failed")] == [{"n": 1}]


def test_a_plain_lifespan_wraps_the_run_once(local):
    events = []

    @local.lifespan
    def lifespan():
        events.append("open")
        yield "pool"
        events.append("close")

    record(local, then=lambda msg, ctx: events.append(ctx.state))
    local.send_many([Job(1), Job(2)])
    drain(local, concurrency=2)
    assert events == ["open", "pool", "pool", "close"]
    with pytest.raises(UsageError, match="lifespan already"):
        local.lifespan(lifespan)


def test_arun_and_an_async_lifespan_use_the_applications_event_loop(local):
    loops = []

    @local.lifespan
    async def lifespan():
        yield asyncio.get_running_loop()
        loops.append(asyncio.get_running_loop())

    @local.handler
    async def handle(msg: Job, ctx: Context):
        loops.extend([ctx.state, asyncio.get_running_loop()])

    async def main():
        await local.asend(Job(1))
        await local.consumer().arun(until_empty=True)
        assert loops == [asyncio.get_running_loop()] * 3

    asyncio.run(main())


@pytest.mark.parametrize("function", [of_nothing, generator, lambda msg, ctx: None])
def test_middleware_and_lifespans_of_the_wrong_shape_are_refused(local, function):
    for register in (local.middleware, local.lifespan):
        with pytest.raises(UsageError, match="one yield"):
            register(function)


def test_once_handles_one_message_and_says_whether_there_was_one(app):
    seen, consumer = record(app), app.consumer()
    assert consumer.once() is False
    app.send_many([Job(1), Job(2)])
    assert consumer.once() is True
    assert (len(seen), counts(app)) == (1, {"ready": 1})
    assert consumer.once()
    threading.Timer(0.05, app.send, [Job(3)]).start()
    assert consumer.once(wait=30)


def test_run_ends_at_its_limits(app):
    seen = record(app)
    app.send_many(map(Job, range(100)))
    app.consumer().run(max_messages=30)
    assert (len(seen), counts(app)) == (30, {"ready": 70})
    app.consumer("idle").run(max_seconds=0.05)


def test_a_handler_may_stop_its_consumer(app):
    consumer, stopping = app.consumer(), []

    def stop_at_the_third(msg, ctx):
        if len(seen) == 3:
            consumer.stop()
        stopping.append(ctx.stopping)

    seen = record(app, then=stop_at_the_third)
    app.send_many(map(Job, range(10)))
    consumer.run()
    assert (stopping, counts(app)) == ([False, False, True], {"ready": 7})


def test_until_empty_logs_what_it_leaves(local, caplog):
    seen = record(local, Job | Other)
    local.send(Job(1), delay=LONG)
    local.send(Other(2))
    local.queue("other").pause()
    drain(local)
    assert not seen
    assert "1 delayed" in caplog.text
    assert "1 ready but paused" in caplog.text


def test_no_queue_starves_another(local):
    seen = record(local, Job | Other, lambda msg, ctx: ctx.send(msg))
    local.send_many([*[Job(1)] * 50, Other(2)])
    local.consumer().run(max_messages=300)
    assert Other(2) in seen


def test_an_app_with_no_handlers_has_nothing_to_consume(local):
    with pytest.raises(UsageError, match="no handlers"):
        local.consumer().once()
