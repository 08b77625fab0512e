"""Moving messages to a queue that is on other shards.

They first move to an internal queue on their own shard, out of the workers' reach. From there they
are copied and then deleted, so a crash can repeat some but lose none.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from time import monotonic

from workline.drivers.base import Driver, ShardDown
from workline.drivers.records import STATES, Row, Stats
from workline.drivers.shards.health import INTERNAL, Shard
from workline.drivers.shards.layout import Layout

_PREFIX = INTERNAL + "moving."
#: A move that has stood still for this long has lost its process.
STALLED = 20.0


class Mover:
    """`Driver.change` for "move"."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._seen: dict[tuple[Shard, str], tuple[int, float]] = {}

    def move(self, shard: Shard, queue: str, rows: Sequence[Row], target: str) -> int:
        """Move rows of one queue and shard. They keep their place, which suits their keys."""
        self._layout.enrol(target)
        if self._layout.of(target)[shard.place] is shard:
            return shard.ask(lambda driver: driver.change(rows, "move", target))
        # A group's members and its gate are counted where they are.
        free = [row for row in rows if not (row.entry.group or row.entry.gate)]
        staging = f"{_PREFIX}{queue}/{target}"
        moved = shard.ask(lambda driver: driver.change(free, "move", staging))
        return moved - self._finish(shard, staging)

    def finish_stalled(self, shard: Shard, queues: Mapping[str, Stats]) -> None:
        """Given a shard's stats, finish the moves that nobody is working on."""
        for staging, stats in queues.items():
            if staging.startswith(_PREFIX) and any(getattr(stats, state) for state in STATES):
                sent, since = self._seen.get((shard, staging), (None, 0.0))
                if sent != stats.sent:
                    self._seen[shard, staging] = stats.sent, monotonic()
                elif monotonic() - since > STALLED:
                    with suppress(ShardDown):
                        self._finish(shard, staging)

    def _finish(self, shard: Shard, staging: str) -> int:
        """Returns how many went back, because their slot in the target turned them away."""
        queue, target = staging.removeprefix(_PREFIX).split("/")
        rows = shard.ask(partial(_read, staging))
        for row in rows:
            row.entry.queue = target
        to = self._layout.of(target)[shard.place]
        refused = to.ask(lambda driver: driver.put([row.entry for row in rows]))
        for row in rows:
            row.entry.queue = staging
        back = [row for row in rows if row.entry.id in refused]
        # Last first, since deleting a key's head would change the state of the next.
        copied = [row for row in reversed(rows) if row.entry.id not in refused]
        shard.ask(lambda driver: driver.change(copied, "delete"))
        shard.ask(lambda driver: driver.change(back, "move", queue))
        return len(back)


def _read(queue: str, driver: Driver) -> list[Row]:
    rows: dict[int, Row] = {}
    for state in ("delayed", "ready", "blocked", "failed"):
        cursor: str | None = ""
        while cursor is not None:
            page = driver.scan(queue, state, cursor, 1000)
            rows |= {row.seq: row for row in page.rows}
            cursor = page.cursor
    return [rows[seq] for seq in sorted(rows)]
