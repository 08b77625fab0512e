"""Choosing a shard for each entry, and storing it there."""

from collections.abc import Collection, Iterator, Sequence
from itertools import count, cycle
from operator import methodcaller
from random import SystemRandom
from zlib import crc32

from workline.drivers.base import PartlyStored, ShardDown
from workline.drivers.records import Entry, Limits
from workline.drivers.shards.health import Shard, first_error
from workline.drivers.shards.layout import Layout
from workline.drivers.shards.limits import Limiter
from workline.drivers.shards.outbox import Post, letter, link
from workline.drivers.shards.recent import Recent
from workline.drivers.shards.seqs import MOST_SHARDS
from workline.system.forks import PerProcess

#: How long a sender may go by old settings. They only decide where it prefers to send.
_SETTINGS_AGE = 5.0
_NO_LIMITS = Limits()
#: The most shards that one put deals its runs out to.
_WIDEST = 6

# It leaves alone an application's seeded generator.
_random = SystemRandom()


class Placer:
    """A key or a slot has one shard. Whatever has neither goes to one that is up."""

    def __init__(self, layout: Layout, limiter: Limiter, post: Post) -> None:
        self._layout = layout
        self._limiter = limiter
        self._post = post
        # Short-lived senders must not all begin with the same shard.
        self._turns = PerProcess(lambda: count(_random.randrange(MOST_SHARDS)))
        #: Where each batch that is kept together has begun.
        self._batches: Recent[int] = Recent()
        #: Where the members of each group have gone, until its gate is stored.
        self._groups: dict[str, set[Shard]] = {}

    def put(self, entries: Sequence[Entry]) -> dict[str, str]:
        """Store entries, and try other shards for those that may go anywhere."""
        turned_away: dict[str, str] = {}
        unstored: list[Entry] = []
        down: list[Shard] = []
        while entries:
            plan, entries = self._plan(entries, down, unstored)
            for shard, some in plan.items():
                try:
                    turned_away |= self._store(shard, some)
                except ShardDown:
                    down.append(shard)
                    entries = [*some, *entries]
        if unstored:
            error = PartlyStored(first_error(down))
            error.unstored, error.turned_away = unstored, turned_away
            raise error
        return turned_away

    def through(self, origin: Shard, entries: Sequence[Entry], spread: bool = False) -> list[Entry]:
        """What to store on `origin` so that all these entries are stored if that is.

        Unless they are to be `spread`, those that may go anywhere keep to the origin's place.
        """
        if self._layout.is_plain:
            return list(entries)
        homes = self._homes(entries)
        turns = self._turns_for(entries) if spread else None
        placed = [(self._prefer(entry, homes, turns, origin.place)[0], entry) for entry in entries]
        gates = {entry.id: shard for shard, entry in placed if entry.gate}
        away: dict[str, dict[Shard, list[Entry]]] = {
            gate: {shard: [] for shard in self._groups.pop(gate, set()) - {home}}
            for gate, home in gates.items()
        }
        plan: dict[Shard, list[Entry]] = {}
        for shard, entry in placed:
            if gates.get(entry.group, shard) is not shard:
                members = away[entry.group].setdefault(shard, [])
                if shard is not origin:
                    members.append(entry)
                    continue
            elif entry.group and entry.group not in gates:
                self._groups.setdefault(entry.group, set()).add(shard)
            some = plan.setdefault(shard, [])
            for other, members in away[entry.id].items() if entry.gate else ():
                some += link(entry, shard, other, members)
            some.append(entry)
        return plan.pop(origin, []) + [letter(shard, some) for shard, some in plan.items()]

    def _plan(
        self, entries: Sequence[Entry], down: list[Shard], unstored: list[Entry]
    ) -> tuple[dict[Shard, list[Entry]], list[Entry]]:
        """Sort entries into what each shard gets now, gates that must wait, and `unstored`."""
        homes, turns = self._homes(entries), self._turns_for(entries)
        plan: dict[Shard, list[Entry]] = {}
        waiting: list[Entry] = []
        members: dict[str, set[Shard]] = {}
        for entry in entries:
            preferred, fixed = self._prefer(entry, homes, turns)
            shard: Shard | None = preferred
            if preferred in down or not (fixed or preferred.is_up()):
                shard = None if fixed else self._instead(preferred, entry, down)
            if shard is None or (entry.gate and any(e.group == entry.id for e in unstored)):
                unstored.append(entry)
            elif entry.gate and members.get(entry.id, {shard}) != {shard}:
                waiting.append(entry)
            else:
                plan.setdefault(shard, []).append(entry)
                if entry.group:
                    members.setdefault(entry.group, set()).add(shard)
        return plan, waiting

    def _store(self, shard: Shard, entries: list[Entry]) -> dict[str, str]:
        links = [
            each
            for entry in entries
            if entry.gate
            for away in self._groups.get(entry.id, set()) - {shard}
            for each in link(entry, shard, away)
        ]
        turned_away: dict[str, str] = shard.ask(methodcaller("put", links + entries))
        for entry in entries:
            if entry.batch:
                self._batches.set(entry.batch, shard.place)
            if entry.group:
                self._groups.setdefault(entry.group, set()).add(shard)
            if entry.gate:
                self._groups.pop(entry.id, None)
        if links:
            self._post.forward_new(shard, links)
        return turned_away

    def _homes(self, entries: Sequence[Entry]) -> dict[str, bool]:
        """Whether each of their queues has limits, and so keeps its order best on one shard."""
        homes = {}
        for queue in {entry.queue for entry in entries}:
            self._layout.enrol(queue)
            spread = len(self._layout.of(queue)) > 1 and not self._layout.is_plain
            limits = self._limiter.of(queue, _SETTINGS_AGE) if spread else _NO_LIMITS
            homes[queue] = bool(limits.rate or limits.max_running)
        return homes

    def _turns_for(self, entries: Sequence[Entry]) -> Iterator[int]:
        """Runs go round the shards, but of many only some, or each call would carry too little."""
        width = len(self._layout.directory)
        if width <= _WIDEST or len(entries) == 1:
            return self._turns.get()
        return cycle(_random.sample(range(width), _WIDEST))

    def _prefer(
        self, entry: Entry, homes: dict[str, bool], turns: Iterator[int] | None, near: int = 0
    ) -> tuple[Shard, bool]:
        """An entry's shard, and whether no other will do. Without `turns`, it stays `near`."""
        shards = self._layout.of(entry.queue)
        if key := entry.key or entry.slot:
            return shards[_hash(key) % len(shards)], True
        if entry.batch and (place := self._batches.get(entry.batch)) is not None:
            return shards[place], True
        if homes[entry.queue]:
            return shards[0], False
        if turns is None:
            return shards[near], False
        name = entry.batch or entry.group or entry.id
        return shards[(_hash(name) if name else next(turns)) % len(shards)], False

    def _instead(self, shard: Shard, entry: Entry, down: Collection[Shard]) -> Shard | None:
        """Another shard for an entry. A batch or a group gets the same for all its entries."""
        untried = [each for each in self._layout.of(entry.queue) if each not in down]
        others = [each for each in untried if each.error is None] or untried
        name = entry.batch or entry.group or entry.id
        number = _hash(shard.name + name) if name else _random.randrange(MOST_SHARDS)
        return others[number % len(others)] if others else None


def _hash(text: str) -> int:
    return crc32(text.encode(errors="surrogatepass"))
