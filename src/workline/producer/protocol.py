"""What code that only sends needs to know."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Protocol, TypedDict, Unpack, runtime_checkable

from workline.message import Message
from workline.units import Duration


class SendOptions(TypedDict, total=False):
    """The keyword arguments of every way to send."""

    #: Don't run it for this long.
    delay: Duration | None
    #: Don't run it before this time, which must have a time zone.
    at: datetime | None
    #: In place of the class's own. Higher runs first.
    priority: int | None
    #: In place of the class's own.
    queue: str | None
    #: Fail it, unrun, if it hasn't started this long after the send.
    expires_in: Duration | None
    #: Strings that the handler finds in `ctx.headers`.
    headers: Mapping[str, str] | None
    #: Keep the messages of a `send_many` on one shard, and so in order. A key still has its own.
    together: bool


@runtime_checkable
class Producer(Protocol):
    """Anything that sends messages. `App` is one, and describes these methods."""

    def send(
        self, message: Message, /, *, connection: object = None, **options: Unpack[SendOptions]
    ) -> str: ...

    def send_many(
        self,
        messages: Iterable[Message],
        /,
        *,
        connection: object = None,
        **options: Unpack[SendOptions],
    ) -> list[str]: ...

    async def asend(
        self, message: Message, /, *, connection: object = None, **options: Unpack[SendOptions]
    ) -> str: ...

    async def asend_many(
        self,
        messages: Iterable[Message],
        /,
        *,
        connection: object = None,
        **options: Unpack[SendOptions],
    ) -> list[str]: ...
