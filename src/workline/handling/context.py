"""What a handler can know and do besides reading its message."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from datetime import UTC, datetime
from itertools import islice
from typing import TYPE_CHECKING, Any, Generic, TypeVar, Unpack

from workline.envelope import Meta
from workline.errors import InvalidMessage, UsageError
from workline.message import Message
from workline.producer.packing import Packer, Parcel, chunks
from workline.producer.protocol import SendOptions
from workline.telemetry import Send, Tracer

if TYPE_CHECKING:
    import typing_extensions

    S = typing_extensions.TypeVar("S", default=Any)  # Python has defaults only from 3.13.
else:
    S = TypeVar("S")

#: Follow-ups are stored in one step with the ack, during which Redis does nothing else.
MAX_FOLLOW_UPS = 120_000
MAX_FOLLOW_UP_BYTES = 128 * 2**20


class Context(Generic[S]):
    """The optional second parameter of a handler. A batch handler gets its first message's.

    Write `Context[Client]` to tell type checkers what its `state` is.
    """

    __slots__ = (
        "_follow_ups",
        "_meta",
        "_packer",
        "_stopping",
        "_timed",
        "_touch",
        "attempt",
        "id",
        "is_last_attempt",
        "queue",
        "state",
        "tracer",
    )

    def __init__(
        self,
        id: str,
        queue: str,
        attempt: int,
        is_last_attempt: bool,
        state: S,
        meta: Meta,
        packer: Packer,
        stopping: Callable[[], bool],
        touch: Callable[[], None],
    ) -> None:
        #: The message's id, which stays the same through retries.
        self.id = id
        self.queue = queue
        #: Counts from 1. Crashes, snoozes, pauses and shutdowns use no attempt.
        self.attempt = attempt
        #: Whether an exception now fails the message for good.
        self.is_last_attempt = is_last_attempt
        #: What the app's lifespan yielded, or None.
        self.state = state
        #: What wraps each send of follow-ups.
        self.tracer: Tracer = nullcontext
        self._meta = meta
        self._packer = packer
        self._stopping = stopping
        self._touch = touch
        self._follow_ups: Parcel | None = Parcel()
        #: Follow-ups sent with `at=`, and when. Their delays will count from the ack.
        self._timed: list[tuple[float, Parcel]] = []

    @property
    def headers(self) -> dict[str, str]:
        """The headers that it was sent with."""
        return self._meta.headers

    @property
    def scheduled_at(self) -> datetime | None:
        """The tick, in UTC, if a schedule sent it. A late run or a retry doesn't change it."""
        tick = self._meta.scheduled_at
        return None if tick is None else datetime.fromtimestamp(tick, UTC)

    @property
    def stopping(self) -> bool:
        """Whether the worker is shutting down. A long handler can then raise `Snooze(0)`."""
        return self._stopping()

    def touch(self) -> None:
        """Restart the handler's timeout."""
        self._touch()

    def send(self, message: Message, /, **options: Unpack[SendOptions]) -> str:
        """Send a message if, and when, this one succeeds. It never blocks. Returns its id.

        If its `unique_by` key turns out to be taken then, nothing is stored under that id.
        """
        if self.tracer is not nullcontext:
            return self.send_many([message], **options)[0]
        return self._follow_with([self._packer.message(message, options)], options)[0]

    def send_many(
        self, messages: Iterable[Message], /, **options: Unpack[SendOptions]
    ) -> list[str]:
        """Like `send`, for many messages."""
        with self.tracer(Send(messages, options)) as send:
            route = self._packer.route(send.options)
            send.ids = self._follow_with(chunks(self._packer.messages, messages, route), options)
        return send.ids

    def send_group(
        self, messages: Iterable[Message], /, then: Message, **options: Unpack[SendOptions]
    ) -> str:
        """Like `App.send_group`, if and when this message succeeds. Returns the id of `then`."""
        # A group is packed whole, so an endless one is cut off where it is sure to be refused.
        members = islice(messages, MAX_FOLLOW_UPS) if isinstance(messages, Iterator) else messages
        with self.tracer(Send(messages, options)) as send:
            parcels = self._packer.group(members, then, self._packer.route(send.options))
            send.ids = self._follow_with(parcels, options)
        return send.ids[-1]

    def __repr__(self) -> str:
        return f"<Context {self.id} attempt {self.attempt}>"

    def _follow_with(self, parcels: Iterable[Parcel], options: SendOptions) -> list[str]:
        if (follow_ups := self._follow_ups) is None:
            raise UsageError("This context's handler has ended, so it can't send. Use app.send.")
        added = Parcel()  # Kept apart, so that a call that raises sends nothing.
        for parcel in parcels:
            _extend(added, parcel)
            count, size = len(follow_ups.ids) + len(added.ids), follow_ups.size + added.size
            if count > MAX_FOLLOW_UPS or size > MAX_FOLLOW_UP_BYTES:
                raise InvalidMessage(
                    f"One handler may send {MAX_FOLLOW_UPS:,} follow-ups of "
                    f"{MAX_FOLLOW_UP_BYTES >> 20} MiB in all. "
                    "Send fewer, and let each of them send a part of the rest."
                )
        _extend(follow_ups, added)
        if options.get("at") is not None:
            self._timed.append((time.monotonic(), added))
        return added.ids


def _extend(parcel: Parcel, more: Parcel) -> None:
    parcel.ids += more.ids
    parcel.entries += more.entries
    parcel.size += more.size


def end_context(context: Context) -> Parcel:
    """Return a context's follow-ups, and let it take no more."""
    parcel, context._follow_ups = context._follow_ups, None
    while context._timed:
        since, timed = context._timed.pop()
        for entry in timed.entries:
            entry.delay = max(0.0, entry.delay - (time.monotonic() - since))
    return parcel or Parcel()
