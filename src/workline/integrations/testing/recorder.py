"""The backend of a test."""

import time
from collections.abc import Iterable, Sequence
from typing import Any

from workline import envelope
from workline.drivers.memory import MemoryDriver
from workline.drivers.records import Entry, Mark, Reply, Settlement, Want
from workline.envelope import Envelope, Signer
from workline.message import Message, Spec
from workline.producer.packing import Packer, Parcel, Route
from workline.producer.protocol import SendOptions


class Recorder(MemoryDriver):
    """A memory backend that remembers every message, and whose clock only `advance` moves."""

    def __init__(self, now: float) -> None:
        super().__init__()
        self._start = now
        self.messages: list[Envelope] = []
        #: The queues that have had a typed message.
        self.queues: dict[str, None] = {}

    def now(self) -> float:
        return self._start + self._ahead

    def put(self, entries: Sequence[Entry], mark: Mark | None = None) -> dict[str, str]:
        turned_away = super().put(entries, mark)
        self._record(entry for entry in entries if entry.id not in turned_away)
        return turned_away

    def put_within(self, connection: object, entries: Sequence[Entry]) -> dict[str, str]:
        """Store them at once: many tests run in a transaction that is never committed."""
        return self.put(entries)

    def exchange(
        self, queue: str, settlements: Sequence[Settlement], want: Want | None = None
    ) -> Reply:
        reply = super().exchange(queue, settlements, want)
        sent = (
            entry for s in settlements for verdict in s.verdicts for entry in verdict.follow_ups
        )
        # Of those with a slot and no key, `unique_by` may have turned some away.
        self._record(entry for entry in sent if entry.key or not entry.slot or self.find(entry.id))
        return reply

    def _record(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            for each in envelope.read(entry.data, entry.count):
                if each.name != envelope.VALUE:
                    self.messages.append(each)
                    self.queues[entry.queue] = None


class NotingPacker(Packer):
    """Notes each message's class, since what is stored has only a name, which others may share."""

    def __init__(self, driver: Recorder, signer: Signer | None, stopped_at: float | None) -> None:
        super().__init__(driver, signer)
        self.classes: dict[str, type[Message]] = {}
        self._stopped_at = stopped_at

    def _add(self, spec: Spec, items: Sequence[Any], route: Route, parcel: Parcel) -> Parcel:
        before = len(parcel.ids)
        super()._add(spec, items, route, parcel)
        self.classes.update(zip(parcel.ids[before:], map(type, items), strict=True))
        return parcel

    def route(self, options: SendOptions) -> Route:
        """If the clock stopped at the real time, `at=` an hour from now is due an hour later."""
        route = super().route(options)
        if self._stopped_at and options.get("at") is not None:
            route.delay = max(0.0, route.delay - (time.time() - self._stopped_at))
        return route
