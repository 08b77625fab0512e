"""Turning messages and plain values into the entries that a driver stores."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import groupby, islice
from typing import Any, TypeVar

from msgspec import Struct, json
from msgspec.structs import replace

from workline import envelope, units
from workline.drivers.base import Driver
from workline.drivers.records import Entry
from workline.envelope import Meta, Signer
from workline.errors import InvalidMessage, UsageError
from workline.keys import SIGNED, key_text
from workline.message import PLAIN_VALUE, Message, Spec, spec_of
from workline.producer.protocol import SendOptions
from workline.producer.runs import joined, runs_of

T = TypeVar("T")

#: `send_many` stores this much at a time.
CHUNK_MESSAGES = 2000
CHUNK_BYTES = 8 * 2**20

_NO_META = Meta()


class Route(Struct, gc=False):
    """A send's options, checked."""

    queue: str | None = None
    priority: int | None = None
    delay: float = 0.0
    meta: Meta = _NO_META
    #: For a group's `then`, the id that its members have named.
    gate: str = ""
    #: Keep the messages on one shard.
    together: bool = False


_DEFAULT_ROUTE = Route()


class Parcel(Struct, gc=False):
    """Entries that are stored together, and the ids of their messages."""

    ids: list[str] = []
    entries: list[Entry] = []
    size: int = 0


class Packer:
    """Checks, encodes and signs what is sent. It does no I/O."""

    def __init__(self, driver: Driver, signer: Signer | None) -> None:
        self._driver = driver
        self._signer = signer

    def route(self, options: SendOptions) -> Route:
        """Check a send's options."""
        if not options:
            return _DEFAULT_ROUTE
        if unknown := options.keys() - SendOptions.__annotations__.keys():
            known = ", ".join(f"{option}=" for option in SendOptions.__annotations__)
            raise TypeError(f"There is no option {unknown.pop()}= here. Choose from {known}.")
        route, now = Route(), self._driver.now()
        if (queue := options.get("queue")) is not None:
            route.queue = units.name(queue, "queue")
        if (priority := options.get("priority")) is not None:
            route.priority = units.priority(priority)
        if (delay := options.get("delay")) is not None:
            route.delay = units.seconds(delay, "delay=")
        if (at := options.get("at")) is not None:
            if delay is not None:
                raise UsageError("A send has both delay= and at=. Keep one of them.")
            route.delay = units.seconds(max(0.0, units.instant(at, "at=") - now), "The time to at=")
        route.together = bool(options.get("together"))
        if (headers := options.get("headers")) is not None:
            route.meta = Meta(headers=_checked_headers(headers))
        if (expires_in := options.get("expires_in")) is not None:
            expires_at = now + units.seconds(expires_in, "expires_in=")
            route.meta = replace(route.meta, expires_at=expires_at)
        return route

    def messages(self, messages: Sequence[Message], route: Route, parcel: Parcel) -> Parcel:
        """Add up to a chunk of messages to a parcel, and return it."""
        for cls, alike in groupby(messages, type):
            self._add(spec_of(cls), list(alike), route, parcel)
        return parcel

    def message(self, message: Message, options: SendOptions) -> Parcel:
        """Pack one message."""
        return self._add(spec_of(type(message)), [message], self.route(options), Parcel())

    def values(self, values: Sequence[object], route: Route, parcel: Parcel) -> Parcel:
        """Add up to a chunk of plain values to a parcel, and return it."""
        return self._add(PLAIN_VALUE, values, route, parcel)

    def group(self, members: Iterable[Message], then: Message, route: Route) -> list[Parcel]:
        """Pack a group in chunks. The route is the members'. `then` is last, with its headers."""
        self._driver.require("send_group")
        gate_id = envelope.new_ids(1)[0]
        member_route = replace(route, meta=replace(route.meta, group=gate_id))
        parcels = list(chunks(self.messages, members, member_route)) or [Parcel()]
        entries = [entry for parcel in parcels for entry in parcel.entries]
        if any(entry.slot for entry in entries):
            raise UsageError(
                "A group's members can't have unique_by= or latest_by=, which could drop one. "
                "Use a class without them."
            )
        if len(queues := sorted({entry.queue for entry in entries})) > 1:
            raise UsageError(
                f"A group's members must share one queue, but these go to {' and '.join(queues)}. "
                "Give send_group a queue=."
            )
        meta = Meta(headers=route.meta.headers, members=len(entries))
        self.messages([then], Route(meta=meta, gate=gate_id), parcels[-1])
        return parcels

    def _add(self, spec: Spec, items: Sequence[Any], route: Route, parcel: Parcel) -> Parcel:
        """Add messages of one type."""
        bodies = spec.codec.encode_all(items)
        ids = [route.gate] if route.gate else envelope.new_ids(len(bodies))
        meta = b"" if route.meta is _NO_META else json.encode(route.meta)
        lines = envelope.write(ids, spec.name, bodies, meta, self._signer)
        size = sum(map(len, lines))
        if size > envelope.MAX_BYTES and (longest := max(map(len, lines))) > envelope.MAX_BYTES:
            raise InvalidMessage(
                f"{spec.name or 'The value'} was not sent: it takes {longest:,} bytes, and the "
                "limit is 1 MiB. Store the data elsewhere and send a reference to it."
            )
        queue = route.queue or spec.queue
        priority = spec.priority if route.priority is None else route.priority
        if spec.features or route.delay or route.meta.group or route.gate:
            delay, group, gate = route.delay, route.meta.group, bool(route.gate)
            entries = [
                Entry(queue, line, 1, priority, id, delay, group=group, gate=gate)
                for id, line in zip(ids, lines, strict=True)
            ]
            self._add_keys(spec, items, entries)
        else:
            entries = runs_of(queue, priority, lines, size)
        parcel.ids += ids
        parcel.entries += entries
        parcel.size += size
        return parcel

    def _add_keys(self, spec: Spec, messages: Sequence[Message], entries: list[Entry]) -> None:
        for feature in spec.features:
            self._driver.require(feature)
        if not spec.key_option:
            return
        prefix = SIGNED if self._signer else ""
        for message, entry in zip(messages, entries, strict=True):
            key = prefix + key_text([getattr(message, field) for field in spec.key_fields])
            if spec.key_option != "unique_by":
                entry.key = key
            if spec.key_option != "ordered_by":
                entry.slot, entry.hold = f"{spec.name} {key}", spec.unique_for


def chunks(
    pack: Callable[[Sequence[T], Route, Parcel], Parcel], items: Iterable[T], route: Route
) -> Iterator[Parcel]:
    """Pack any number of items, a chunk at a time, reading no further ahead than that."""
    if isinstance(items, str | bytes | Mapping | Message):
        raise UsageError(
            f"Expected a list of items, not one {type(items).__name__}. Wrap it in []."
        )
    remaining = iter(items)
    parcel, step = Parcel(), 32
    name = envelope.new_ids(1)[0] if route.together else ""
    while batch := list(islice(remaining, step)):
        pack(batch, route, parcel)
        count, size = len(parcel.ids), parcel.size
        if count >= CHUNK_MESSAGES or size >= CHUNK_BYTES:
            yield _closed(parcel, name)
            parcel = Parcel()
        fits = (CHUNK_BYTES - parcel.size) * count // size + 1
        step = min(CHUNK_MESSAGES - len(parcel.ids), fits)
    if parcel.ids:
        yield _closed(parcel, name)


def _closed(parcel: Parcel, batch: str) -> Parcel:
    parcel.entries = joined(parcel.entries)
    for entry in parcel.entries if batch else ():
        entry.batch = batch
    return parcel


def _checked_headers(headers: Any) -> dict[str, str]:
    try:
        return json.decode(json.encode(dict(headers), order="sorted"), type=dict[str, str])
    except (TypeError, ValueError, RecursionError):
        raise InvalidMessage("headers= must map strings to strings. Convert the others.") from None
