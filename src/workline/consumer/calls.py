"""One call of a handler: its checks, context, middleware and timeout, and then its verdicts."""

import asyncio
import inspect
import logging
import os
import time
from contextlib import ExitStack
from math import inf
from typing import Any

from msgspec import Raw

from workline import envelope, processes
from workline.backlog import Outcome
from workline.codec import encode, encode_finite
from workline.consumer.board import BATCHED, DONE, RUNNING, UNSTARTED
from workline.consumer.endings import (
    Crashed,
    Ending,
    Late,
    Paused,
    Raised,
    Snoozed,
    Succeeded,
    ending_for,
)
from workline.consumer.jobs import Job, Setting
from workline.context import Context, end_context
from workline.control import Reject
from workline.drivers.records import Action, Verdict
from workline.envelope import Meta
from workline.history import BLANK
from workline.verdicts import Judge

log = logging.getLogger("workline")

#: A handler that the worker can stop by itself gets this long past its timeout to be stopped,
#: before the supervisor kills the process.
_LEEWAY = 2.0
_SUCCEEDED = Succeeded()
#: The result of a call whose exception a middleware has caught.
_SWALLOWED = object()


class Call:
    """Takes a job from `begin`, through `run` or `arun`, to `end`."""

    __slots__ = (
        "_began",
        "_contexts",
        "_indexes",
        "_job",
        "_lane",
        "_messages",
        "_metas",
        "_setting",
    )

    def __init__(self, setting: Setting, job: Job, lane: int) -> None:
        self._setting = setting
        self._job = job
        self._lane = lane
        self._began = time.monotonic()
        self._indexes: list[int] = []
        self._messages: list[Any] = []
        self._metas: list[Meta] = []
        self._contexts: list[Context] = []

    def begin(self) -> bool:
        """Read the messages and set aside those that can't run. Returns whether any can."""
        job, held = self._job, self._job.held
        indexes = (job.index, *job.more)
        for index in indexes:
            held.marks[index] = BATCHED if job.more else RUNNING
            self._read(index)
        if held.is_late():
            self.end(Late())
            return False
        if self._indexes and job.handler.timeout:
            self.touch()
        return bool(self._indexes)

    def run(self) -> Succeeded:
        """Call a plain handler inside the middleware."""
        function, arguments = self._job.handler.function, self._arguments()
        if not self._setting.middleware:
            return self._succeeded(function(*arguments))
        result = _SWALLOWED
        with self._middleware():
            result = function(*arguments)
        return self._succeeded(result)

    async def arun(self) -> Succeeded:
        """Await an async handler inside the middleware."""
        handler, arguments, result = self._job.handler, self._arguments(), _SWALLOWED
        with self._middleware():
            if handler.timeout and not handler.isolate:
                result = await self._within_timeout(arguments)
            else:
                result = await handler.function(*arguments)
        return self._succeeded(result)

    def run_here(self) -> Ending:
        """In an isolated child, make the call whatever its kind."""
        if self._job.held.is_late():  # A fork takes its time.
            return Late()
        try:
            return asyncio.run(self.arun()) if self._job.handler.is_async else self.run()
        except BaseException as exception:
            return ending_for(exception)

    def adopt(self) -> None:
        """Stand for a bare job that a lane has called directly, in order to `fail` it."""
        self._indexes = [self._job.index]

    def touch(self) -> None:
        """Start the timeout, or start it again."""
        handler, held = self._job.handler, self._job.held
        if handler.timeout and self._indexes and held.marks[self._indexes[0]] in (RUNNING, BATCHED):
            deadline = time.monotonic() + handler.timeout + self._leeway()
            self._setting.board.time(self._lane, held.slot, self._indexes[0], deadline)

    def time_left(self) -> float:
        """The seconds until its timeout."""
        deadline = self._setting.board.deadlines[self._lane]
        return deadline - self._leeway() - time.monotonic() if deadline else inf

    def fail(self, exception: BaseException) -> None:
        """End with an exception."""
        if os.getpid() != self._setting.pid:
            processes.end_stray_child(exception)
        self.end(ending_for(exception), exception)

    def end(self, ending: Ending, exception: BaseException | None = None) -> None:
        """Give each message its verdict."""
        job, held, indexes = self._job, self._job.held, self._indexes
        self._indexes = []  # A context that outlives the call can no longer touch it.
        if job.handler.timeout:
            self._setting.board.deadlines[self._lane] = 0
        for context in self._contexts:
            end_context(context)
        if isinstance(ending, Succeeded):
            self._ack(ending, indexes)
            return
        if isinstance(ending, Late):
            held.lag = max(held.lag, time.monotonic() - self._began)
            for index in indexes:
                held.marks[index] = UNSTARTED
            return
        if isinstance(ending, Paused):
            self._setting.recall()  # The rest of the claim must wait too.
        judge = Judge(self._setting.driver.now(), exception)
        if len(indexes) > 1 and isinstance(ending, Raised | Crashed):
            log.warning("A batch for %s failed, so its messages run singly.", job.handler.title)
        for index in indexes:
            delivery = held.delivery(index)
            match ending:
                case Snoozed(delay):
                    verdict = judge.snoozed(delivery, delay)
                case Paused(duration):
                    verdict = judge.paused(delivery, duration)
                case _ if len(indexes) > 1:
                    verdict = judge.split(delivery)
                case Crashed(trouble):
                    verdict = judge.crashed(delivery, trouble, isolated=True)
                case Raised(trouble, rejected):
                    verdict = judge.raised(
                        delivery, trouble, None if rejected else job.handler.retries
                    )
            held.judge(index, verdict)

    def _read(self, index: int) -> None:
        held, driver = self._job.held, self._setting.driver
        each = held.envelopes[index]
        try:
            meta = each.read_meta()
            if meta.expires_at is not None and meta.expires_at <= driver.now():
                return held.judge(index, Judge(driver.now()).expired(held.delivery(index)))
            self._messages.append(self._job.handler.decode(each.body))
        except Exception as error:
            why = "Its fields don't fit the worker's class."
            verdict = Judge(driver.now()).unknown(held.delivery(index), why, str(error))
            return held.judge(index, verdict)
        self._indexes.append(index)
        self._metas.append(meta)
        return None

    def _arguments(self) -> tuple[Any, ...]:
        handler = self._job.handler
        if self._setting.middleware:
            self._contexts = list(map(self._context, self._indexes, self._metas))
        elif handler.takes_context:
            self._contexts = [self._context(self._indexes[0], self._metas[0])]
        argument = list(self._messages) if handler.batch else self._messages[0]
        return (argument, self._contexts[0]) if handler.takes_context else (argument,)

    def _context(self, index: int, meta: Meta) -> Context:
        setting, held = self._setting, self._job.held
        attempt = held.histories.get(index, BLANK).attempts + 1
        last = attempt >= self._job.handler.retries.max_attempts
        return Context(
            *(held.envelopes[index].id, held.queue, attempt, last, setting.state, meta),
            *(setting.packer, setting.board.stopping, self.touch),
        )

    def _middleware(self) -> ExitStack:
        stack = ExitStack()
        try:
            for middleware in self._setting.middleware:
                for message, context in zip(self._messages, self._contexts, strict=True):
                    stack.enter_context(middleware(message, context))
        except BaseException:
            with stack:  # Those already entered see the exception too.
                raise
            raise
        return stack

    async def _within_timeout(self, arguments: tuple[Any, ...]) -> Any:
        loop, handler = asyncio.get_running_loop(), self._job.handler

        timer: asyncio.TimerHandle

        def check() -> None:
            nonlocal timer
            if (left := self.time_left()) > 0:
                timer = loop.call_later(left, check)
            else:
                limit.reschedule(loop.time())

        timer = loop.call_later(self.time_left(), check)
        try:
            async with asyncio.timeout(None) as limit:
                return await handler.function(*arguments)
        except TimeoutError as error:
            if not limit.expired():
                raise
            message = f"The handler timed out after {handler.timeout:g} s."
            raise TimeoutError(message) from error.__cause__
        finally:
            timer.cancel()

    def _leeway(self) -> float:
        return _LEEWAY if self._job.handler.is_async or self._job.handler.isolate else 0.0

    def _succeeded(self, result: object) -> Succeeded:
        if result is _SWALLOWED:
            if len(self._messages) > 1:
                raise Reject("The batch was cut short.")  # Which has its messages run singly.
            result = None
        if result is not None:
            refuse_unrun(result)
        elif not self._contexts:
            return _SUCCEEDED
        follow_ups = [entry for each in self._contexts for entry in end_context(each).entries]
        if result is None or not self._job.handler.spec.keep_result:
            return Succeeded(follow_ups) if follow_ups else _SUCCEEDED
        try:
            encoded = encode_finite(result)
        except (TypeError, ValueError, RecursionError) as error:
            return Succeeded(follow_ups, result_error=f"its return value is not JSON: {error}.")
        if len(encoded) > envelope.MAX_BYTES:
            return Succeeded(follow_ups, result_error="its return value is over 1 MiB.")
        return Succeeded(follow_ups, encoded)

    def _ack(self, ending: Succeeded, indexes: list[int]) -> None:
        held, spec = self._job.held, self._job.handler.spec
        follow_ups = ending.follow_ups
        for index, meta in zip(indexes, self._metas, strict=True):
            if not (follow_ups or spec.keep_result):
                held.marks[index] = DONE
                continue
            verdict = Verdict(Action.ACK, held.seqs[index], follow_ups=follow_ups)
            follow_ups = []
            if spec.keep_result:
                attempt = held.histories.get(index, BLANK).attempts + 1
                value, error = Raw(ending.result), ending.result_error
                outcome = Outcome(spec.name, held.queue, attempt, value, error, meta.members)
                verdict.id, verdict.keep = held.envelopes[index].id, spec.keep_result
                verdict.result = encode(outcome)
            held.judge(index, verdict)


def refuse_unrun(result: object) -> None:
    """Don't take it for success when a handler has only returned the work that it was to do."""
    if inspect.iscoroutine(result):
        result.close()
        raise Reject(
            "The handler returned a coroutine, which nothing awaited. "
            "Await it, and make any decorator's wrapper an async def."
        )
