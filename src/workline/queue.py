"""A queue: its settings, its backlog, and plain JSON values with no handlers."""

import time
from collections.abc import Callable, Iterable
from itertools import chain, islice
from math import inf
from typing import Any

from msgspec import Struct

from workline import backlog, units
from workline.backend import Backend
from workline.backlog import Status
from workline.claims.opened import Delivery, Opened, in_order, spans
from workline.claims.verdicts import Judge, Trouble
from workline.drivers.base import Change
from workline.drivers.records import Action, Limits, Settlement, State, Stats, Verdict
from workline.errors import UsageError
from workline.producer.packing import Parcel, Route, chunks
from workline.system.forks import PerProcess
from workline.taking import Taker
from workline.units import Duration


class Item(Struct, frozen=True, eq=False):
    """A claimed value. Hand it back to `ack`, `release`, `fail` or `touch`."""

    id: str
    value: Any
    #: How often it has been claimed, this time included.
    attempt: int
    _token: str
    _delivery: Delivery
    #: The seqs that have been settled, shared by the items of one claim.
    _settled: set[int]

    def __repr__(self) -> str:
        return f"Item(id={self.id!r}, value={self.value!r}, attempt={self.attempt})"


Items = Item | Iterable[Item]


def _lost(items: list[Item], tokens: set[str]) -> list[Item]:
    """The items whose claim is gone, or has let go of them earlier."""
    return [item for item in items if item._token in tokens or item._delivery.seq in item._settled]


class Queue:
    """One named queue. Get it from `App.queue`."""

    def __init__(self, backend: Backend, name: str) -> None:
        self.name = name
        #: The settings that this program declares for it, if any.
        self.declared: Limits | None = None
        self._backend = backend
        self._taker = PerProcess(lambda: Taker(backend, name))

    def put(self, value: object, *, delay: Duration | None = None, priority: int = 0) -> str:
        """Store a JSON value, and return its id."""
        parcel = self._backend.packer.values([value], self._route(delay, priority), Parcel())
        return self._backend.store(parcel)[0]

    def put_many(
        self,
        values: Iterable[object],
        *,
        delay: Duration | None = None,
        priority: int = 0,
        together: bool = False,
    ) -> list[str]:
        """Store JSON values in order, in chunks as `App.send_many` does, and return their ids.

        `together` keeps them on one shard, so that they stay in order.
        """
        route = self._route(delay, priority)
        route.together = together
        return self._backend.store_all(chunks(self._backend.packer.values, values, route))

    def take(self, count: int = 1, wait: Duration = 0) -> list[Any]:
        """Remove and return up to `count` values, waiting up to `wait` for the first.

        They are lost if you crash before you are done with them. Typed messages stay in the queue.
        """
        claims = self._claim(count, wait, typed=False)
        if claims:
            # An ack that was sent twice finds its claim gone, so "lost" is no reason to drop any.
            acks = [Settlement(opened.token, [opened.ack_the_rest()]) for opened, _ in claims]
            self._backend.driver.exchange(self.name, acks)
        return list(chain.from_iterable(values.values() for _, values in claims))

    def claim(self, count: int = 1, wait: Duration = 0) -> list[Item]:
        """Claim up to `count` items, waiting up to `wait` for the first.

        They come back unless they are settled, or touched, within the app's lease. A typed
        message's value is its fields.
        """
        items = []
        for opened, values in self._claim(count, wait, typed=True):
            settled: set[int] = set()
            for index, value in values.items():
                each = opened.delivery(index)
                attempt = each.history.attempts + 1
                items.append(Item(each.envelope.id, value, attempt, opened.token, each, settled))
        return items

    def ack(self, items: Items) -> list[Item]:
        """Remove claimed items for good. Returns those whose claim was lost, which run again."""
        return self._settle(items, lambda claimed: spans(Action.ACK, [d.seq for d in claimed]))

    def release(self, items: Items, delay: Duration = 0) -> list[Item]:
        """Put claimed items back in their place, after `delay`. Returns the lost ones."""
        judge, wait = Judge(self._backend.driver.now()), units.seconds(delay, "delay=")
        return self._settle(items, lambda claimed: [judge.released(d, wait) for d in claimed])

    def fail(self, items: Items, error: str | BaseException) -> list[Item]:
        """Keep claimed items as failed, with an error. Returns the lost ones."""
        judge = Judge(self._backend.driver.now())
        trouble = Trouble.of(error) if isinstance(error, BaseException) else Trouble(str(error))
        return self._settle(
            items, lambda claimed: [judge.raised(d, trouble, None) for d in claimed]
        )

    def touch(self, items: Items) -> list[Item]:
        """Restart the lease of these items and all claimed with them. Returns the lost ones."""
        listed = self._listed(items)
        tokens = list({item._token for item in listed})
        lost = set(self._backend.driver.renew(tokens, self._backend.lease)) if tokens else set()
        return _lost(listed, lost)

    def stats(self) -> Stats:
        """Count its messages by state, and give its oldest ready message's age and its pause."""
        return self._backend.driver.stats([self.name])[self.name]

    def peek(self, state: State = "ready", limit: int = 10) -> list[Status]:
        """Describe the first messages in a state, without claiming them."""
        driver = self._backend.driver
        self._taker.get().declare(self.declared)
        lifo = state == "ready" and bool(self.stats().limits.lifo)
        pages = backlog.pages(driver, self.name, backlog.check_state(state))
        rows = (one for page in pages for row in page for one in backlog.messages(row, lifo))
        wanted = islice(rows, units.whole(limit, "limit=", least=0))
        return [backlog.describe(row, driver.now()) for row in wanted]

    def retry_failed(self) -> int:
        """Make its failed messages ready again, with all their attempts. Returns how many."""
        return self._change_all("failed", "retry")

    def purge(self, state: State = "ready") -> int:
        """Delete its messages in a state other than "claimed". Returns how many."""
        if state == "claimed":
            raise UsageError("Claimed messages belong to their workers. Purge another state.")
        return self._change_all(backlog.check_state(state), "delete")

    def pause(self, duration: Duration | None = None) -> None:
        """Stop every worker from claiming from it, for a time or until `resume`. Sends go on."""
        length = inf if duration is None else units.seconds(duration, "duration=")
        self._backend.driver.pause(self.name, length)

    def resume(self) -> None:
        """End its pause."""
        self._backend.driver.pause(self.name, 0)

    def close(self) -> None:
        """Stop listening for its wake-ups. A later call that waits starts again."""
        self._taker.get().close()

    def __repr__(self) -> str:
        return f"<Queue {self.name} on {self._backend.driver.location}>"

    def _change_all(self, state: State, change: Change) -> int:
        from workline.operations.changes import apply
        from workline.operations.selection import Filter, Selection

        if not getattr(self.stats(), state):
            return 0
        return apply(Selection(self._backend.driver, [self.name], Filter(states=[state])), change)

    def _route(self, delay: Duration | None, priority: int) -> Route:
        wait = 0.0 if delay is None else units.seconds(delay, "delay=")
        return Route(self.name, priority and units.priority(priority), wait)

    def _claim(
        self, count: int, wait: Duration, typed: bool
    ) -> list[tuple[Opened, dict[int, Any]]]:
        deadline = time.monotonic() + units.seconds(wait, "wait=")
        taker = self._taker.get()
        taker.declare(self.declared)
        return taker.claim(units.whole(count, "count="), deadline, typed)

    def _listed(self, items: Items) -> list[Item]:
        listed = list(items) if isinstance(items, Iterable) else [items]
        if not all(isinstance(i, Item) and i._delivery.queue == self.name for i in listed):
            raise UsageError(
                f"Only items from claim() on the queue {self.name} can be settled here."
            )
        return listed

    def _settle(self, items: Items, judge: Callable[[list[Delivery]], list[Verdict]]) -> list[Item]:
        listed = self._listed(items)
        claims: dict[str, dict[int, Delivery]] = {}
        for item in listed:
            claims.setdefault(item._token, {})[item._delivery.seq] = item._delivery
        settlements = [
            Settlement(token, in_order(judge(list(claimed.values()))))
            for token, claimed in claims.items()
        ]
        lost = set(self._backend.driver.exchange(self.name, settlements).lost) if listed else set()
        missed = _lost(listed, lost)
        for item in listed:
            item._settled.add(item._delivery.seq)
        return missed
