"""Running a handler with its context, middleware and timeout. It knows nothing of claims."""

import asyncio
import inspect
import time
from contextlib import ExitStack
from math import inf
from typing import Any

from workline import envelope
from workline.claims.opened import Delivery
from workline.codec import encode_finite
from workline.consumer.endings import Succeeded
from workline.consumer.jobs import Setting
from workline.envelope import Meta
from workline.handling.context import Context, end_context
from workline.handling.control import Reject
from workline.handling.registry import Handler
from workline.producer.runs import joined

#: A handler that the worker can stop by itself gets this long past its timeout to be stopped,
#: before the supervisor kills the process.
_LEEWAY = 2.0
_SUCCEEDED = Succeeded()
#: The result of a call whose exception a middleware has caught.
_SWALLOWED = object()


class Invocation:
    """A handler, and the message or batch to call it with."""

    __slots__ = (
        "_contexts",
        "_lane",
        "_messages",
        "_over",
        "_setting",
        "deliveries",
        "handler",
        "metas",
    )

    def __init__(self, setting: Setting, handler: Handler, lane: int) -> None:
        self.handler = handler
        self.deliveries: list[Delivery] = []
        self.metas: list[Meta] = []
        self._setting = setting
        self._lane = lane
        self._messages: list[Any] = []
        self._contexts: list[Context] = []
        self._over = False

    def add(self, delivery: Delivery, meta: Meta) -> None:
        """Decode a message for the call. It raises if that doesn't fit the handler's class."""
        self._messages.append(self.handler.decode(delivery.envelope.body))
        self.deliveries.append(delivery)
        self.metas.append(meta)

    def run(self) -> Succeeded:
        """Call a plain handler inside the middleware."""
        function, arguments = self.handler.function, self._arguments()
        if not self._setting.middleware:
            return self._succeeded(function(*arguments))
        result = _SWALLOWED
        with self._middleware():
            result = function(*arguments)
        return self._succeeded(result)

    async def arun(self) -> Succeeded:
        """Await an async handler inside the middleware."""
        handler, arguments, result = self.handler, self._arguments(), _SWALLOWED
        with self._middleware():
            if handler.timeout and not handler.isolate:
                result = await self._within_timeout(arguments)
            else:
                result = await handler.function(*arguments)
        return self._succeeded(result)

    def touch(self) -> None:
        """Start the timeout, or start it again."""
        if self.handler.timeout and not self._over:
            deadline = time.monotonic() + self.handler.timeout + self._leeway()
            self._setting.board.deadlines[self._lane] = deadline

    def time_left(self) -> float:
        """The seconds until its timeout."""
        deadline = self._setting.board.deadlines[self._lane]
        return deadline - self._leeway() - time.monotonic() if deadline else inf

    def close(self) -> None:
        """Stop the timeout. A context that outlives the call can no longer send or touch."""
        self._over = True
        if self.handler.timeout:
            self._setting.board.deadlines[self._lane] = 0
        for context in self._contexts:
            end_context(context)

    def _arguments(self) -> tuple[Any, ...]:
        handler = self.handler
        if self._setting.middleware:
            self._contexts = list(map(self._context, self.deliveries, self.metas))
        elif handler.takes_context:
            self._contexts = [self._context(self.deliveries[0], self.metas[0])]
        argument = list(self._messages) if handler.batch else self._messages[0]
        return (argument, self._contexts[0]) if handler.takes_context else (argument,)

    def _context(self, delivery: Delivery, meta: Meta) -> Context:
        setting, attempt = self._setting, delivery.history.attempts + 1
        last = attempt >= self.handler.retries.max_attempts
        return Context(
            *(delivery.envelope.id, delivery.queue, attempt, last, setting.state, meta),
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
        loop, handler = asyncio.get_running_loop(), self.handler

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
        return _LEEWAY if self.handler.is_async or self.handler.isolate else 0.0

    def _succeeded(self, result: object) -> Succeeded:
        if result is _SWALLOWED:
            if len(self._messages) > 1:
                raise Reject("The batch was cut short.")  # Which has its messages run singly.
            result = None
        if result is not None:
            refuse_unrun(result)
        elif not self._contexts:
            return _SUCCEEDED
        follow_ups = joined(entry for each in self._contexts for entry in end_context(each).entries)
        if result is None or not self.handler.spec.keep_result:
            return Succeeded(follow_ups) if follow_ups else _SUCCEEDED
        try:
            encoded = encode_finite(result)
        except (TypeError, ValueError, RecursionError) as error:
            return Succeeded(follow_ups, result_error=f"its return value is not JSON: {error}.")
        if len(encoded) > envelope.MAX_BYTES:
            return Succeeded(follow_ups, result_error="its return value is over 1 MiB.")
        return Succeeded(follow_ups, encoded)


def refuse_unrun(result: object) -> None:
    """Don't take it for success when a handler has only returned the work that it was to do."""
    if inspect.iscoroutine(result):
        result.close()
        raise Reject(
            "The handler returned a coroutine, which nothing awaited. "
            "Await it, and make any decorator's wrapper an async def."
        )
