"""Lanes: the threads and tasks that call handlers, one job at a time each."""

import asyncio
import threading
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from workline.consumer.board import DONE, RUNNING, UNSTARTED
from workline.consumer.calls import Call, refuse_unrun
from workline.consumer.isolate import run_isolated
from workline.consumer.jobs import Job, Setting


class Lanes(ABC):
    """Lanes of one kind, which share a line of jobs. Whoever pops a job owns its messages."""

    def __init__(self, setting: Setting, numbers: range, hungry: Callable[[], None]) -> None:
        self.numbers = numbers
        self.jobs: deque[Job] = deque()
        #: When the oldest job in line was offered, on the monotonic clock.
        self.offered_at = 0.0
        self._setting = setting
        self._hungry = hungry
        self._closed = False

    @property
    @abstractmethod
    def idle(self) -> int:
        """How many lanes are waiting for a job, with none in line for them."""

    @abstractmethod
    def _wake(self) -> None:
        """Wake lanes for the jobs in line."""

    def offer(self, jobs: list[Job]) -> None:
        """Add jobs to the line."""
        if not self.jobs:
            self.offered_at = time.monotonic()
        self.jobs.extend(jobs)
        self._wake()

    def recall(self) -> set[str]:
        """Give back the jobs in line, and return their queues. It takes no lock."""
        queues = set()
        with suppress(IndexError):
            while job := self.jobs.popleft():
                queues.add(job.held.queue)
                for index in (job.index, *job.more):
                    job.held.marks[index] = UNSTARTED
        return queues

    def _fail_bare(self, job: Job, lane: int, exception: BaseException) -> None:
        call = Call(self._setting, job, lane)
        call.adopt()
        call.fail(exception)


class ThreadLanes(Lanes):
    """For plain and isolated handlers."""

    def __init__(self, setting: Setting, numbers: range, hungry: Callable[[], None]) -> None:
        super().__init__(setting, numbers, hungry)
        self._sleepers: list[threading.Lock] = []
        self._waking = threading.Lock()

    @property
    def idle(self) -> int:
        return len(self._sleepers)

    def close(self) -> None:
        """Let each lane end when it finds no job."""
        self._closed = True
        self._wake()

    def work(self, lane: int) -> None:
        """Be a lane until closed."""
        take = self.jobs.popleft
        bed = threading.Lock()
        bed.acquire()
        while True:
            try:
                job = take()
            except IndexError:
                if self._closed:
                    return
                self._rest(bed)
                continue
            if not job.bare:
                self._call(job, lane)
                continue
            held, index, handler = job.held, job.index, job.handler
            held.marks[index] = RUNNING
            try:
                message = handler.decode(held.envelopes[index].body)
            except Exception:
                self._call(job, lane)  # It meets the same error, and knows what to do.
                continue
            try:
                if (result := handler.function(message)) is not None:
                    refuse_unrun(result)
            except self._setting.interrupts:
                raise
            except BaseException as exception:
                self._fail_bare(job, lane, exception)
            else:
                held.marks[index] = DONE

    def _call(self, job: Job, lane: int) -> None:
        call = Call(self._setting, job, lane)
        if not call.begin():
            return
        try:
            if job.handler.isolate:
                ending = run_isolated(call.run_here, call.time_left, job.handler.timeout)
            else:
                ending = call.run()
        except self._setting.interrupts:
            raise
        except BaseException as exception:
            call.fail(exception)
        else:
            call.end(ending)

    def _rest(self, bed: threading.Lock) -> None:
        with self._waking:
            if self.jobs or self._closed:
                return
            self._sleepers.append(bed)
        self._hungry()
        bed.acquire()

    def _wake(self) -> None:
        with self._waking:
            for _ in range(self.idle if self._closed else min(self.idle, len(self.jobs))):
                self._sleepers.pop().release()


class TaskLanes(Lanes):
    """For async handlers: long-lived tasks, since a task for each message would cost more."""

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
            if not job.bare:
                await self._call(job, lane)
                continue
            held, index, handler = job.held, job.index, job.handler
            held.marks[index] = RUNNING
            try:
                message = handler.decode(held.envelopes[index].body)
            except Exception:
                await self._call(job, lane)
                continue
            try:
                if (result := await handler.function(message)) is not None:
                    refuse_unrun(result)
            except BaseException as exception:
                if await self._is_handlers(exception):
                    self._fail_bare(job, lane, exception)
            else:
                held.marks[index] = DONE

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
            ending = await call.arun()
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
