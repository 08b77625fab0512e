"""The half of an app that sends messages and follows them."""

import time
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from typing import Any, ParamSpec, TypeVar, Unpack

from workline import backlog, units
from workline.backend import Backend
from workline.backlog import Status
from workline.errors import NotFinished, UsageError
from workline.message import Message
from workline.producer.packing import chunks
from workline.producer.protocol import SendOptions
from workline.telemetry import Send, Tracer
from workline.units import Duration

P = ParamSpec("P")
T = TypeVar("T")


class Sender:
    """The sending methods of `App`. Each has an async twin that doesn't block the event loop."""

    backend: Backend
    #: What wraps each send. `integrations.opentelemetry` sets it.
    tracer: Tracer = nullcontext

    def send(
        self, message: Message, /, *, connection: object = None, **options: Unpack[SendOptions]
    ) -> str:
        """Store a message, and return its id once the backend has it.

        The options are `delay` or `at`, `priority`, `queue`, `expires_in` and `headers`. With
        `connection`, it joins your open transaction on the queue's own database.

        It raises `InvalidMessage` for a message that would not read back as it is, and
        `NotConfirmed` within 10 s if the backend doesn't answer.
        """
        if self.tracer is not nullcontext:
            return self.send_many([message], connection=connection, **options)[0]
        return self.backend.store(self.backend.packer.message(message, options), connection)[0]

    async def asend(
        self, message: Message, /, *, connection: object = None, **options: Unpack[SendOptions]
    ) -> str:
        """Like `send`."""
        if self.tracer is not nullcontext:
            return (await self.asend_many([message], connection=connection, **options))[0]
        parcel = self.backend.packer.message(message, options)
        return (await self.backend.astore(parcel, connection))[0]

    def send_many(
        self,
        messages: Iterable[Message],
        /,
        *,
        connection: object = None,
        **options: Unpack[SendOptions],
    ) -> list[str]:
        """Like `send`, for any number of messages, in order. Returns their ids.

        Each chunk of 2,000 messages, or about 8 MiB, is stored whole or not at all. If a later
        chunk fails, the error's `sent` has the ids of the earlier ones.
        """
        packer = self.backend.packer
        with self.tracer(Send(messages, options)) as send:
            parcels = chunks(packer.messages, messages, packer.route(send.options))
            send.ids = self.backend.store_all(parcels, connection)
        return send.ids

    async def asend_many(
        self,
        messages: Iterable[Message],
        /,
        *,
        connection: object = None,
        **options: Unpack[SendOptions],
    ) -> list[str]:
        """Like `send_many`."""
        packer = self.backend.packer
        with self.tracer(Send(messages, options)) as send:
            parcels = chunks(packer.messages, messages, packer.route(send.options))
            send.ids = await self.backend.astore_all(parcels, connection)
        return send.ids

    def send_group(
        self,
        messages: Iterable[Message],
        /,
        then: Message,
        *,
        connection: object = None,
        **options: Unpack[SendOptions],
    ) -> str:
        """Send messages, and `then` once all of them have succeeded.

        The options apply to the members, which must share a queue. Returns the id of `then`,
        whose `status` shows the group's progress. A failed member holds `then` until it is
        retried; one that is cancelled, deleted or expired fails it.

        All are checked first, and then stored in chunks as by `send_many`, with `then` last.
        """
        packer = self.backend.packer
        with self.tracer(Send(messages, options)) as send:
            parcels = packer.group(messages, then, packer.route(send.options))
            send.ids = self.backend.store_all(parcels, connection)
        return send.ids[-1]

    async def asend_group(
        self,
        messages: Iterable[Message],
        /,
        then: Message,
        *,
        connection: object = None,
        **options: Unpack[SendOptions],
    ) -> str:
        """Like `send_group`."""
        packer = self.backend.packer
        with self.tracer(Send(messages, options)) as send:
            route = packer.route(send.options)
            parcels = await _in_thread(packer.group, list(messages), then, route)
            send.ids = await self.backend.astore_all(parcels, connection)
        return send.ids[-1]

    def status(self, id: str) -> Status:
        """Give a message's state, attempt, next run and error.

        A message with no delay, key, group, error or `keep_result` is not indexed, so finding it,
        or finding that it is gone, searches the backlog.
        """
        self.backend.driver.require("status")
        return backlog.status(self.backend.driver, _checked_id(id))

    async def astatus(self, id: str) -> Status:
        """Like `status`."""
        return await _in_thread(self.status, id)

    def cancel(self, id: str) -> bool:
        """Remove a message that is ready, delayed or blocked. Returns whether it was."""
        self.backend.driver.require("cancel")
        return backlog.cancel(self.backend.driver, _checked_id(id))

    async def acancel(self, id: str) -> bool:
        """Like `cancel`."""
        return await _in_thread(self.cancel, id)

    def result(self, id: str, wait: Duration = 0) -> Any:
        """Give the return value, as JSON values, of a message whose class has `keep_result`.

        It raises `NotFinished` after `wait`, `MessageFailed`, or their base `NoResult`.
        """
        self.backend.driver.require("keep_result")
        id = _checked_id(id)
        for pause in backlog.pauses(units.seconds(wait, "wait=")):
            try:
                return backlog.result_now(self.backend.driver, id)
            except NotFinished:
                time.sleep(pause)
        return backlog.result_now(self.backend.driver, id)

    async def aresult(self, id: str, wait: Duration = 0) -> Any:
        """Like `result`."""
        import asyncio

        for pause in backlog.pauses(units.seconds(wait, "wait=")):
            try:
                return await _in_thread(self.result, id)
            except NotFinished:
                await asyncio.sleep(pause)
        return await _in_thread(self.result, id)


def _checked_id(id: str) -> str:
    if not (isinstance(id, str) and id and id.isprintable()):
        raise UsageError(f"{id!r:.120} is not a message's id. Give the string that send returned.")
    return id


async def _in_thread(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    import asyncio  # It takes longer to import than all of workline.

    return await asyncio.to_thread(function, *args, **kwargs)
