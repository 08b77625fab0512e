"""One run of a consumer: starting its lanes and its pump, and ending them in good order."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, ExitStack, suppress
from typing import Any

from msgspec import Struct

from workline.claims.recovery import new_owner
from workline.consumer.board import Board, Phase
from workline.consumer.dispatch import Dispatcher
from workline.consumer.forker import Forker
from workline.consumer.jobs import Setting
from workline.consumer.lanes import Lanes
from workline.consumer.plan import Plan
from workline.consumer.pump import Pump
from workline.consumer.sources import Rota, Source
from workline.consumer.tasks import TaskLanes
from workline.consumer.threads import ThreadLanes
from workline.consumer.until import Quota, Until
from workline.consumer.upkeep import Upkeep
from workline.drivers.base import Driver
from workline.errors import UsageError
from workline.forecast.presence import Presence
from workline.system.waiting import Alarm


class Supervision(Struct):
    """What a supervisor gives its worker."""

    board: Board
    #: The driver for the pump's calls.
    driver: Driver


class Shift:
    """Runs a plan until its limits are reached or it is stopped. It can be run once."""

    def __init__(self, plan: Plan, until: Until, supervision: Supervision | None = None) -> None:
        backend, lanes = plan.backend, plan.threads + plan.tasks
        handlers = plan.handlers(supervised=supervision is not None)
        for handler in handlers.values():
            handler.decode  # noqa: B018 - a class that can't be read is refused now.
        driver = supervision.driver if supervision else backend.driver
        self._plan = plan
        # One that is to end by itself would hang on a backend that was never there.
        self._patient = supervision is not None or not (until.empty or until.once is not None)
        self._board = supervision.board if supervision else Board(new_owner(), lanes)
        self._alarm = Alarm()
        interrupts = () if supervision else (KeyboardInterrupt,)
        middleware = plan.registry.middleware
        self._setting = Setting(driver, backend.packer, self._board, middleware, interrupts)
        self._forker = forker = Forker(self._setting, handlers)
        self._threads = ThreadLanes(self._setting, range(plan.threads), self._alarm.ring, forker)
        self._tasks = TaskLanes(self._setting, range(plan.threads, lanes), self._alarm.ring)
        self._dispatcher = Dispatcher(self._setting, handlers, self._threads, self._tasks)
        self._setting.recall = self._dispatcher.recall
        self._rota = Rota([self._source(queue) for queue in plan.queues], driver.watch)
        presence = None
        if until.once is None:
            queues = {queue: plan.lanes_of(queue) for queue in plan.queues}
            presence = Presence(driver, self._board.owner, queues, lanes)
        upkeep = Upkeep(backend, driver, plan.declared, plan.schedules, presence)
        self.quota = quota = Quota(until)
        self._pump = Pump(
            backend,
            driver,
            self._board,
            self._dispatcher,
            self._rota,
            upkeep,
            quota,
            self._alarm,
        )
        self._lane_threads: list[threading.Thread] = []
        self._pump_thread: threading.Thread | None = None
        self._error: BaseException | None = None
        self._end: Callable[[], None] = lambda: None

    def run(self) -> None:
        """Work in this thread: as the first lane, or as the event loop if there must be one."""
        registry = self._plan.registry
        if self._plan.tasks or registry.lifespan_is_async:
            if _in_event_loop():
                self._alarm.close()
                raise UsageError("An event loop is running here. Use `await consumer.arun()`.")
            return asyncio.run(self.arun())
        with ExitStack() as stack:
            stack.callback(self._close_unstarted)
            self._setting.state = stack.enter_context(registry.lifespan())
            stack.callback(self._wind_down)
            self._start(self._threads.numbers[1:])
            self._threads.work(0)
        return None

    async def arun(self) -> None:
        """Work on the running event loop. Cancelling it gives back what async handlers were on."""
        loop, ended = asyncio.get_running_loop(), asyncio.Event()

        def end() -> None:
            with suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(ended.set)

        self._end = end
        async with AsyncExitStack() as stack:
            stack.callback(self._close_unstarted)
            self._setting.state = await stack.enter_async_context(self._plan.registry.alifespan())
            try:
                self._tasks.start(self._fail)
                self._start(self._threads.numbers)
                await ended.wait()
            finally:
                self.stop()
                try:
                    await self._tasks.cancel()
                finally:
                    # Stuck handlers may have filled the loop's own executor.
                    executor = ThreadPoolExecutor(1, "workline-wind-down")
                    wound_down = loop.run_in_executor(executor, self._wind_down)
                    executor.shutdown(wait=False)
                    await asyncio.shield(wound_down)

    def stop(self) -> None:
        """Start no more messages, and end when the running ones have. Safe in a signal handler."""
        self._board.stop()
        self._dispatcher.recall()
        self._alarm.ring()

    def interrupt(self) -> None:
        """Stop, and cancel the async handlers that are still running."""
        self.stop()
        self._end()

    def _source(self, queue: str) -> Source:
        handlers = self._plan.handlers_of(queue)
        kinds: set[Lanes] = {self._tasks if each.on_loop else self._threads for each in handlers}
        batch = max([handler.batch or 1 for handler in handlers], default=1)
        return Source(queue, list(kinds or [self._threads]), batch, self._plan.declared.get(queue))

    def _start(self, lanes: range) -> None:
        if any(handler.isolate for handler in self._plan.registry.handlers.values()):
            self._forker.start()
        self._board.phase = Phase.WORKING
        for lane in lanes:
            self._lane_threads.append(self._spawn(f"lane-{lane}", self._threads.work, lane))
        self._pump_thread = self._spawn("pump", self._pump.run, self._patient)

    def _spawn(self, name: str, work: Callable[[Any], None], argument: object) -> threading.Thread:
        def run() -> None:
            try:
                work(argument)
            except BaseException as error:
                self._fail(error)
            else:  # A lane ends only after the pump.
                self._end_lanes()

        thread = threading.Thread(target=run, name=f"workline-{name}", daemon=True)
        thread.start()
        return thread

    def _fail(self, error: BaseException) -> None:
        self._error = self._error or error
        self.stop()
        self._end_lanes()

    def _end_lanes(self) -> None:
        self._threads.close()
        self._end()

    def _close_unstarted(self) -> None:
        # A pump needs its alarm to the end, even if a second interruption leaves it behind.
        if self._pump_thread is None:
            self._alarm.close()

    def _wind_down(self) -> None:
        self.stop()
        self._threads.close()
        for thread in self._lane_threads:
            thread.join()
        self._forker.close()
        self._pump.desert()
        if self._pump_thread:
            self._pump_thread.join()
        self._rota.close()
        self._alarm.close()
        if self._error:
            raise self._error


def _in_event_loop() -> bool:
    try:
        return bool(asyncio.get_running_loop())
    except RuntimeError:
        return False
