"""The beanstalkd driver."""

import time
from collections.abc import Sequence
from math import inf

from workline import envelope
from workline.drivers.base import PATIENCE, Change, Driver, Watch
from workline.drivers.beanstalkd import changing, listing, notes, storing
from workline.drivers.beanstalkd.address import Address
from workline.drivers.beanstalkd.holder import Holder
from workline.drivers.beanstalkd.link import Link
from workline.drivers.beanstalkd.pool import Pool
from workline.drivers.beanstalkd.refusals import LACKING, refuse
from workline.drivers.beanstalkd.reports import TubeReport, on_tubes
from workline.drivers.beanstalkd.watch import TubeWatch
from workline.drivers.records import (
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
from workline.errors import Unavailable, UsageError
from workline.system.forks import PerProcess

_TIDY_EVERY = 10.0


class _Links:
    """What one process has open."""

    def __init__(self, address: Address) -> None:
        self.pool = Pool(address)
        self.holders: dict[str, Holder] = {}
        self.tidy_at = 0.0


class BeanstalkdDriver(Driver):
    """A namespace on one beanstalkd server.

    Its calls are not atomic, and a claim is known only to the process that made it.
    """

    name = "beanstalkd"
    # The supervisor then owns the reservations, so it can touch them while a handler holds the
    # GIL, and settle them knowing what a dead worker was running.
    relayed = True
    plain = True

    def __init__(self, address: Address) -> None:
        self.location = address.location
        self._address = address
        self._open = PerProcess(lambda: _Links(address))

    def put(self, entries: Sequence[Entry], mark: Mark | None = None) -> dict[str, str]:
        if mark:
            refuse("schedule")
        with self._pool.borrow() as link:
            storing.store(link, storing.new_jobs(link, entries))
        return {}

    def exchange(
        self, queue: str, settlements: Sequence[Settlement], want: Want | None = None
    ) -> Reply:
        return self._holder(queue).exchange(settlements, want)

    def renew(self, tokens: Sequence[str], lease: float) -> list[str]:
        held = {token for holder in self._holders for token in holder.renew(tokens, lease)}
        with self._pool.borrow() as link:
            link.ping()  # A supervisor takes a renewal as a sign that the backend is up.
        return [token for token in tokens if token not in held]

    def abandoned(self, tokens: Sequence[str] | None = None) -> list[Claim]:
        if tokens is None and time.monotonic() >= (opened := self._open.get()).tidy_at:
            with opened.pool.borrow() as link:
                notes.drop_expired(link)
            opened.tidy_at = time.monotonic() + _TIDY_EVERY
        return [claim for holder in self._holders for claim in holder.abandoned(tokens)]

    def watch(self, queues: Sequence[str]) -> Watch:
        return TubeWatch(self._address, queues)

    def configure(self, queue: str, layer: Layer, limits: Limits) -> None:
        for feature in ("rate", "max_running", "lifo"):
            if getattr(limits, feature):
                refuse(feature)
        self._holder(queue).open()

    def pause(self, queue: str, seconds: float) -> None:
        with self._pool.borrow() as link:
            notes.pause(link, queue, seconds)

    def stats(self, queues: Sequence[str] | None = None) -> dict[str, Stats]:
        with self._pool.borrow() as link:
            names = self._queues(link) if queues is None else queues
            reports = on_tubes(link, map(self._address.tube, names))
            described = {
                queue: self._describe(link, queue, report)
                for queue, report in zip(names, reports, strict=True)
            }
        if queues is None and described.get("default") == Stats():
            del described["default"]  # The server always has that tube.
        return described

    def scan(
        self, queue: str, state: State, cursor: str = "", limit: int = 100, containing: bytes = b""
    ) -> Page:
        with self._pool.borrow() as link:
            return listing.scan(link, queue, state, cursor, limit, containing)

    def find(self, message_id: str) -> Row | None:
        """Search the failed and delayed messages, and the first of the others. None is indexed."""
        deadline = time.monotonic() + PATIENCE / 2
        start = envelope.opening(message_id)
        states: tuple[State, ...] = ("failed", "delayed", "claimed", "ready")
        stats = self.stats()
        for state, queue in [(s, q) for s in states for q in stats if getattr(stats[q], s)]:
            cursor: str | None = ""
            while cursor is not None:
                if time.monotonic() > deadline:
                    raise Unavailable(
                        f"beanstalkd has no index of message ids, and holds too many jobs to "
                        f"search for {message_id!r:.120}. List its queue instead."
                    )
                page = self.scan(queue, state, cursor, 1000)
                for row in page.rows:
                    if row.entry.id == message_id or row.entry.data.startswith(start):
                        return row
                cursor = page.cursor if state in states[:2] else None
        return None

    def change(self, rows: Sequence[Row], change: Change, target: str = "") -> int:
        with self._pool.borrow() as link:
            return changing.change(link, rows, change, target)

    def note(self, kind: str, name: str, value: bytes, keep: float) -> None:
        with self._pool.borrow() as link:
            notes.write(link, kind, name, value, keep)

    def notes(self, kind: str, name: str | None = None) -> dict[str, bytes]:
        with self._pool.borrow() as link:
            return notes.read(link, kind, name)

    def warnings(self) -> list[str]:
        with self._pool.borrow() as link:
            link.ping()
            if link.server["binlog-current-index"] != "0":
                return []
        return [
            "beanstalkd keeps no binlog, so it loses every message when it stops. "
            "Start it with -b FOLDER, and with -f0 to sync each write."
        ]

    def close(self) -> None:
        self._pool.close()
        for holder in self._holders:
            holder.close()

    def require(self, feature: str) -> None:
        if feature in LACKING:
            refuse(feature)

    def vet(self, entries: Sequence[Entry]) -> None:
        with self._pool.borrow() as link:
            storing.new_jobs(link, entries)

    def expect_lease(self, lease: float) -> None:
        self._address.lease = lease

    def use_bare_bodies(self, queue: str, name: str) -> None:
        if (declared := self._address.bare.setdefault(queue, name)) != name:
            raise UsageError(
                f"The bare bodies of {queue} are already declared as {declared or 'plain values'}. "
                "A bare body has no type name, so give each type a queue of its own."
            )

    @property
    def _pool(self) -> Pool:
        return self._open.get().pool

    @property
    def _holders(self) -> list[Holder]:
        return list(self._open.get().holders.values())

    def _holder(self, queue: str) -> Holder:
        holders = self._open.get().holders
        return holders.get(queue) or holders.setdefault(queue, Holder(self._address, queue))

    def _queues(self, link: Link) -> list[str]:
        listed = filter(None, map(self._address.queue, link.tubes()))
        return sorted({*listed, *notes.paused_queues(link)})

    def _describe(self, link: Link, queue: str, tube: TubeReport) -> Stats:
        pause = notes.pause_left(link, queue, tube)
        return Stats(
            ready=tube.count("ready"),
            delayed=tube.count("delayed"),
            claimed=tube.count("claimed"),
            failed=tube.count("failed"),
            oldest_age=self._age_of_first(link, queue) if tube.count("ready") else 0.0,
            paused=pause > 0,
            resumes_in=pause if 0 < pause < inf else None,
            sent=tube.total_jobs,
            done=tube.cmd_delete,
            runs=tube.cmd_delete,
        )

    def _age_of_first(self, link: Link, queue: str) -> float:
        id = listing.first_id(link, self._address.tube(queue), "ready")
        jobs = listing.look_at(link, queue, "ready", [id] if id else [])
        return max([0.0, *(int(time.time()) - job.origin().since for job in jobs)])
