"""The driver over drivers."""

from collections.abc import Sequence
from math import inf
from operator import methodcaller

from msgspec.structs import replace

from workline.drivers.base import Change, Driver, Watch
from workline.drivers.records import (
    STATES,
    Claim,
    Entry,
    Layer,
    Limits,
    Mark,
    Page,
    Reply,
    Row,
    Settlement,
    State,
    Stats,
    Want,
)
from workline.drivers.shards.claiming import Claimer
from workline.drivers.shards.exchanging import Exchanger
from workline.drivers.shards.health import INTERNAL, Shard, ask_each, ping, roll_call
from workline.drivers.shards.layout import Layout
from workline.drivers.shards.leases import Leases
from workline.drivers.shards.limits import Limiter
from workline.drivers.shards.moving import Mover
from workline.drivers.shards.outbox import Post
from workline.drivers.shards.placing import Placer
from workline.drivers.shards.seqs import fold_row, unfold_row
from workline.errors import Unavailable, Unsupported

_SUMMED = (*STATES, "sent", "done", "runs", "busy")
#: How long `shards` waits for an answer.
_HEALTH_WAIT = 2.0


class ShardedDriver(Driver):
    """Queues that are spread over shards. A call is atomic on each shard, not across them."""

    sharded = True

    def __init__(self, layout: Layout, name: str, location: str) -> None:
        self.name = name
        self.location = location
        self._layout = layout
        self._first = layout.directory[0].driver
        self.relayed, self.plain = self._first.relayed, self._first.plain
        self.files = [file for shard in layout.directory for file in shard.driver.files]
        self.moves_members = not layout.by_queue
        self._limiter = Limiter(layout)
        self._post = Post(layout)
        self._mover = Mover(layout)
        self._placer = Placer(layout, self._limiter, self._post)
        claimer = Claimer(layout, self._limiter)
        self._exchanger = Exchanger(layout, claimer, self._placer, self._post)
        self._leases = Leases(layout, claimer, self._post, self._mover)

    def put(self, entries: Sequence[Entry], mark: Mark | None = None) -> dict[str, str]:
        layout = self._opened()
        if mark is None:
            return self._placer.put(entries)
        home = layout.directory[0]
        stored = self._placer.through(home, entries, spread=len(entries) > 1)
        turned_away = home.ask(lambda driver: driver.put(stored, mark))
        # A gate may follow in a later put, and must find its members in place.
        if not self._post.forward_new(home, stored) and any(entry.group for entry in entries):
            raise layout.error(layout.known())
        return turned_away

    def put_within(self, connection: object, entries: Sequence[Entry]) -> dict[str, str]:
        raise Unsupported(
            "connection= can't be used with shards, since a transaction is on one server. "
            "Send after your commit."
        )

    def exchange(
        self, queue: str, settlements: Sequence[Settlement], want: Want | None = None
    ) -> Reply:
        self._opened()
        if want:
            self._leases.queues.add(queue)
            self._leases.lease = want.lease
        return self._exchanger.exchange(queue, settlements, want)

    def renew(self, tokens: Sequence[str], lease: float) -> list[str]:
        self._opened()
        return self._leases.renew(tokens, lease)

    def abandoned(self, tokens: Sequence[str] | None = None) -> list[Claim]:
        self._opened()
        return self._leases.abandoned(tokens)

    def watch(self, queues: Sequence[str]) -> Watch:
        return self._layout.watch(queues)

    def configure(self, queue: str, layer: Layer, limits: Limits) -> None:
        self._opened().enrol(queue)
        self._limiter.configure(queue, layer, limits)

    def pause(self, queue: str, seconds: float) -> None:
        layout = self._opened()
        layout.enrol(queue)
        shards = layout.of(queue)
        if len(ask_each(shards, lambda driver: driver.pause(queue, seconds))) < len(shards):
            raise layout.error(shards)

    def stats(self, queues: Sequence[str] | None = None) -> dict[str, Stats]:
        layout = self._opened()
        asked: dict[Shard, list[str] | None] = dict.fromkeys(layout.all() if queues is None else ())
        for queue in queues or ():
            for shard in layout.of(queue):
                asked[shard] = [*(asked.get(shard) or ()), queue]
        totals: dict[str, Stats] = {}
        for shard, names in asked.items():
            for found in ask_each([shard], methodcaller("stats", names)).values():
                for queue, stats in found.items():
                    totals[queue] = _add(totals[queue], stats) if queue in totals else stats
        layout.require_any()
        if queues is None:
            return {name: totals[name] for name in sorted(totals) if not name.startswith(INTERNAL)}
        if any(queue not in totals for queue in queues):
            raise layout.error(asked)
        return totals

    def scan(
        self, queue: str, state: State, cursor: str = "", limit: int = 100, containing: bytes = b""
    ) -> Page:
        shards = self._opened().of(queue)
        start, _, cursor = cursor.partition(":")
        for place in range(int(start or 0), len(shards)):
            read = methodcaller("scan", queue, state, cursor, limit, containing)
            page: Page = shards[place].ask(read)
            rows = [self._shown(shards[place], row) for row in page.rows]
            if page.cursor is not None:
                return Page(rows, f"{place}:{page.cursor}")
            if rows:
                return Page(rows, f"{place + 1}:" if place + 1 < len(shards) else None)
            cursor = ""
        return Page([], None)

    def find(self, message_id: str) -> Row | None:
        shards = self._opened().all()
        found = ask_each(shards, lambda driver: driver.find(message_id))
        for shard, row in found.items():
            if row and not row.entry.queue.startswith(INTERNAL):
                return self._shown(shard, row)
        if len(found) < len(shards):
            raise self._layout.error(shards)
        return None

    def change(self, rows: Sequence[Row], change: Change, target: str = "") -> int:
        layout = self._opened()
        parts: dict[tuple[str, int], list[Row]] = {}
        for place, row in map(unfold_row, rows):
            parts.setdefault((row.entry.queue, place), []).append(row)
        changed = 0
        for (queue, place), some in parts.items():
            shard = layout.of(queue)[place]
            if change == "move":
                changed += self._mover.move(shard, queue, some, target)
            else:
                changed += shard.ask(methodcaller("change", some, change))
            if any(row.entry.group for row in some):
                self._post.look(shard)
        return changed

    def note(self, kind: str, name: str, value: bytes, keep: float) -> None:
        # One that expires by itself, like a worker's, can do with another shard than its home.
        shards = self._opened().directory[: 1 if keep == inf else None]
        for shard in shards:
            if ask_each([shard], lambda driver: driver.note(kind, name, value, keep)):
                return
        raise self._layout.error(shards)

    def notes(self, kind: str, name: str | None = None) -> dict[str, bytes]:
        layout = self._opened()
        # A result is stored by the ack, on its message's shard.
        shards = layout.all() if kind == "result" else layout.directory[: 1 if name else None]
        found = ask_each(shards, lambda driver: driver.notes(kind, name))
        notes = {name: value for each in reversed(found.values()) for name, value in each.items()}
        if not found or (name and not notes and len(found) < len(shards)):
            raise layout.error(shards)
        return notes

    def warnings(self) -> list[str]:
        layout = self._opened()
        found = ask_each(layout.directory, lambda driver: driver.warnings())
        layout.require_any()
        down = [f"A shard is down. {shard.error}" for shard in layout.directory if shard.error]
        return list(dict.fromkeys(down + [each for some in found.values() for each in some]))

    def shards(self) -> dict[str, str | None]:
        try:
            shards = self._opened().all()
        except Unavailable:
            shards = self._layout.directory
        for shard in roll_call(shards, ping, _HEALTH_WAIT):
            if shard.error:
                shard.probe()
        return {shard.driver.location: shard.error for shard in shards}

    def close(self) -> None:
        for shard in self._layout.known():
            shard.driver.close()

    def require(self, feature: str) -> None:
        self._first.require(feature)

    def vet(self, entries: Sequence[Entry]) -> None:
        self._first.vet(entries)

    def expect_lease(self, lease: float) -> None:
        for shard in self._layout.directory:
            shard.driver.expect_lease(lease)

    def use_bare_bodies(self, queue: str, name: str) -> None:
        for shard in self._layout.of(queue):
            shard.driver.use_bare_bodies(queue, name)

    def now(self) -> float:
        return self._first.now()

    def _opened(self) -> Layout:
        self._layout.open()
        return self._layout

    def _shown(self, shard: Shard, row: Row) -> Row:
        """Fold a row. A gate counts the members on other shards, not their stand-ins."""
        row = fold_row(shard.place, row)
        if row.entry.gate and row.pending:
            others = [each for each in self._layout.all() if each is not shard]
            relays = ask_each(others, lambda driver: driver.find(row.entry.id)).values()
            row.pending = max(0, row.pending + sum(each.pending - 1 for each in relays if each))
        return row


def _add(total: Stats, stats: Stats) -> Stats:
    """Add a shard's stats to those of the shards before it, whose settings prevail."""
    paused = total if total.paused else stats
    return replace(
        total,
        oldest_age=max(total.oldest_age, stats.oldest_age),
        paused=paused.paused,
        resumes_in=paused.resumes_in,
        **{field: getattr(total, field) + getattr(stats, field) for field in _SUMMED},
    )
