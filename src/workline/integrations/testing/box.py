"""An app, moved onto a backend of its own for one test."""

import asyncio
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import (
    AbstractAsyncContextManager,
    AsyncExitStack,
    ExitStack,
    closing,
    contextmanager,
    nullcontext,
    suppress,
)
from datetime import UTC, datetime
from typing import Any, Self, TypeVar, overload

from msgspec import UNSET

from workline import units
from workline.app import App
from workline.consumer.plan import checked_queues
from workline.envelope import Meta, new_ids
from workline.errors import UsageError
from workline.handling.context import Context
from workline.integrations.testing.draining import Drain, Run
from workline.integrations.testing.recorder import NotingPacker, Recorder
from workline.message import Message
from workline.producer.packing import Parcel
from workline.scheduler import Scheduler
from workline.units import Duration

M = TypeVar("M", bound=Message)


class Box:
    """Within `with`, an app's messages stay in memory, and run only when the test says so.

    In pytest, get one from the fixture: `box = workline(app)`.

    - `now`: where its clock starts. The clock stands still, except in `advance`.
    - `state`: the handlers' `ctx.state`, in place of running the app's lifespan.
    """

    def __init__(self, app: App, *, now: datetime | None = None, state: object = UNSET) -> None:
        if not isinstance(app, App):
            raise UsageError(f"Expected a workline App, not {type(app).__name__}. Pass that one.")
        self.app = app
        self._state = state
        self._driver = Recorder(time.time() if now is None else units.instant(now, "now="))
        stopped_at = self._driver.now() if now is None else None
        self._packer = NotingPacker(self._driver, app.backend.signer, stopped_at)

    def __enter__(self) -> Self:
        self.app.consumer()  # It imports the modules that the app includes.
        self._home = self.app.driver, self.app.backend.packer
        self.app.backend.use(self._driver)
        self.app.backend.packer = self._packer
        self._catch_up()  # Schedules owe their ticks from now on.
        return self

    def __exit__(self, *_: object) -> None:
        driver, packer = self._home  # They may be another box's.
        self.app.backend.use(driver)
        self.app.backend.packer = packer

    @property
    def now(self) -> datetime:
        """The time on its clock, in UTC."""
        return datetime.fromtimestamp(self._driver.now(), UTC)

    def advance(self, duration: Duration) -> None:
        """Move the clock for delays, retries, pauses, limits and expiry, and send due schedules."""
        self._catch_up()
        self._driver.advance(units.seconds(duration, "The time to advance"))
        self._catch_up()

    @overload
    def sent(self, /) -> list[Message]: ...

    @overload
    def sent(self, cls: type[M], /) -> list[M]: ...

    def sent(self, cls: type[Message] = Message, /) -> Sequence[Message]:
        """Every message of a class or its subclasses that was stored, handled or not, in order."""
        if not (isinstance(cls, type) and issubclass(cls, Message)):
            raise UsageError(f"sent() was given {cls!r}. Give a subclass of Message, or nothing.")
        classes = self._packer.classes
        stored = [(classes[each.id], each) for each in self._driver.messages if each.id in classes]
        return [c.__workline__.codec.decode(each.body) for c, each in stored if issubclass(c, cls)]

    def drain(self, *queues: str, raises: bool = True, limit: int = 10_000) -> list[Run]:
        """Run handlers in this thread until these queues, or else all, have nothing ready.

        A handler's exception, `Reject` included, is raised here once its message has been retried
        or failed as usual. A message that nothing handles raises `Unhandled`. With `raises=False`
        neither is raised, and `Snooze` and `PauseQueue` never are. It gives up past `limit` runs.
        """
        drain, registry = self._drain(queues, raises, limit), self.app.registry
        awaits = registry.lifespan_is_async or any(h.is_async for h in registry.handlers.values())
        with ExitStack() as stack:
            # The loop runs only for async code, since plain handlers expect none in their thread.
            runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
            if awaits:
                _refuse_running_loop()
                stack.enter_context(runner)
            lifespan = _hosted(runner, self._alifespan()) if awaits else self._lifespan()
            drain.setting.state = lifespan.__enter__()
            # As in a worker, it never sees a handler's exception.
            stack.callback(lifespan.__exit__, None, None, None)
            for job, call in stack.enter_context(closing(drain.calls())):
                with drain.watch(job, call) as work:
                    call.end(runner.run(work.arun()) if job.handler.is_async else work.run())
        return drain.runs

    async def adrain(self, *queues: str, raises: bool = True, limit: int = 10_000) -> list[Run]:
        """Like `drain`, on the running event loop. Plain handlers run in its thread too."""
        drain = self._drain(queues, raises, limit)
        async with AsyncExitStack() as stack:
            lifespan = self._alifespan()
            drain.setting.state = await lifespan.__aenter__()
            stack.push_async_callback(lifespan.__aexit__, None, None, None)
            for job, call in stack.enter_context(closing(drain.calls())):
                with drain.watch(job, call) as work:
                    call.end(await work.arun() if job.handler.is_async else work.run())
        return drain.runs

    def context(
        self,
        *,
        attempt: int = 1,
        is_last_attempt: bool = False,
        headers: Mapping[str, str] | None = None,
        scheduled_at: datetime | None = None,
        stopping: bool = False,
        queue: str = "default",
        state: object = UNSET,
    ) -> Context:
        """Make a context for calling a handler yourself. Its follow-ups are sent at once."""
        backend = self.app.backend

        class Immediate(Context):
            def _follow_with(self, parcels: Iterable[Parcel], options: object) -> list[str]:
                return backend.store_all(parcels)

        tick = units.instant(scheduled_at, "scheduled_at=") if scheduled_at else None
        meta = Meta(dict(headers or {}), scheduled_at=tick)
        state = next((each for each in (state, self._state) if each is not UNSET), None)
        about = new_ids(1)[0], queue, attempt, is_last_attempt, state, meta
        return Immediate(*about, backend.packer, lambda: stopping, lambda: None)

    def _catch_up(self) -> None:
        """Do what a worker does besides handling: store the queues' settings, and send ticks."""
        for queue, limits in self.app.declared().items():
            self._driver.configure(queue, "declared", limits)
        Scheduler(self.app.backend, self._driver, self.app.schedules.values()).send_due()

    def _drain(self, queues: Sequence[str], raises: bool, limit: int) -> Drain:
        named, driver = checked_queues(queues or None), self._driver
        self._catch_up()
        return Drain(
            self.app.backend, self.app.registry, lambda: named or list(driver.queues), raises, limit
        )

    def _lifespan(self) -> Any:
        return self.app.registry.lifespan() if self._state is UNSET else nullcontext(self._state)

    def _alifespan(self) -> Any:
        return self.app.registry.alifespan() if self._state is UNSET else nullcontext(self._state)


@contextmanager
def _hosted(runner: asyncio.Runner, manager: AbstractAsyncContextManager[Any]) -> Iterator[Any]:
    """Enter and leave an async context in one task, as task groups and cancel scopes demand."""
    loop = runner.get_loop()
    entered, leave = loop.create_future(), asyncio.Event()

    async def host() -> None:
        async with manager as value:
            entered.set_result(value)
            await leave.wait()

    task = loop.create_task(host())
    loop.run_until_complete(asyncio.wait([entered, task], return_when=asyncio.FIRST_COMPLETED))
    try:
        yield entered.result() if entered.done() else task.result()
    finally:
        leave.set()
        loop.run_until_complete(task)


def _refuse_running_loop() -> None:
    with suppress(RuntimeError):
        asyncio.get_running_loop()
        raise UsageError("An event loop is running here. Use `await box.adrain()`.")
