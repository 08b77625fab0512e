"""The lanes of async handlers."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from workline.consumer.board import DONE
from workline.consumer.calls import Call
from workline.consumer.invoking import refuse_unrun
from workline.consumer.jobs import Job, Setting
from workline.consumer.lanes import Lanes, begin_bare


class TaskLanes(Lanes):
    """Long-lived tasks, since a task for each message would cost more."""

    def __init__(self, setting: Setting, numbers: range, hungry: Callable[[], None]) -> None:
        super().__init__(setting, numbers, hungry)
        self._sleepers: list[asyncio.Future[None]] = []
        self._tasks: list[asyncio.Task[None]] = []
        self._stalled = False

    @property
    def idle(self) -> int:
        return 0 if self._stalled else max(0, len(self._sleepers) - len(self.jobs))

    def start(self, failed: Callable[[BaseException], None]) -> None:
        """Start the lanes on the running loop. `failed` hears of an error that ends one."""

        def ended(task: asyncio.Task[None]) -> None:
            if not task.cancelled() and isinstance(error := task.exception(), Exception):
                failed(error)

        self._loop = asyncio.get_running_loop()
        self._tasks = [self._loop.create_task(self._work(lane)) for lane in self.numbers]
        for task in self._tasks:
            task.add_done_callback(ended)

    async def cancel(self) -> None:
        """End the lanes, and any handlers that they are running."""
        self._closed = True
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def recall(self) -> set[str]:
        # If jobs were left beside idle lanes, something blocks the loop: wait until it answers.
        if (queues := super().recall()) and not self._closed:
            self._stalled = True
            self._on_loop(self._answer)
        return queues

    def _answer(self) -> None:
        self._stalled = False
        self._hungry()

    def _wake(self) -> None:
        self._on_loop(self._wake_one)

    def _on_loop(self, callback: Callable[[], None]) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(callback)

    def _wake_one(self) -> None:
        # Each wakes the next only if it leaves jobs, so handlers that never wait need one lane.
        if self.jobs and self._sleepers:
            if not (sleeper := self._sleepers.pop()).done():
                sleeper.set_result(None)
            self._loop.call_soon(self._wake_one)
        elif self._sleepers:
            self._hungry()

    async def _work(self, lane: int) -> None:
        take = self.jobs.popleft
        while not self._closed:
            try:
                job = take()
            except IndexError:
                await self._rest()
                continue
            if (message := begin_bare(job)) is None:
                await self._call(job, lane)
                continue
            try:
                if (result := await job.handler.function(message)) is not None:
                    refuse_unrun(result)
            except BaseException as exception:
                if await self._is_handlers(exception):
                    Call(self._setting, job, lane).fail(exception)
            else:
                job.held.marks[job.index] = DONE

    async def _rest(self) -> None:
        self._sleepers.append(sleeper := self._loop.create_future())
        self._hungry()
        try:
            await sleeper
        except asyncio.CancelledError as cancelled:
            # A handler that has returned may still cancel what it took for its own task.
            if await self._is_handlers(cancelled) and sleeper in self._sleepers:
                self._sleepers.remove(sleeper)

    async def _call(self, job: Job, lane: int) -> None:
        call = Call(self._setting, job, lane)
        if not call.begin():
            return
        try:
            ending = await call.invocation.arun()
        except BaseException as exception:
            if await self._is_handlers(exception):
                call.fail(exception)
        else:
            call.end(ending)

    async def _is_handlers(self, exception: BaseException) -> bool:
        """Whether an exception counts against the message, rather than coming from a shutdown."""
        if isinstance(exception, (GeneratorExit, *self._setting.interrupts)):
            raise exception
        if (task := asyncio.current_task()) and task.cancelling() and not self._closed:
            # A loop that is closing cancels every task at once, and the shift's closes us.
            task.uncancel()
            with suppress(asyncio.CancelledError):
                await asyncio.sleep(0)
        return not self._closed
