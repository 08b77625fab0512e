"""The driver's calls, each of which is one script."""

from collections.abc import Sequence

from workline.drivers.base import Change, Driver, Watch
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
from workline.drivers.redis import scripts, wire
from workline.drivers.redis.server import Server
from workline.drivers.redis.watch import RedisWatch, channel

#: A single plain message up to this size is appended to its queue's open run.
_SMALL = 2048


class RedisDriver(Driver):
    """The queues whose keys start with `root`, on one server."""

    name = "Redis"

    def __init__(self, server: Server, root: str) -> None:
        self.location = server.finder.location
        self._server = server
        self._run = server.run
        self._root = root.encode()

    def put(self, entries: Sequence[Entry], mark: Mark | None = None) -> dict[str, str]:
        if len(entries) == 1 and mark is None:
            entry = entries[0]
            if entry.count == 1 and not entry.id and len(entry.data) <= _SMALL:
                self._run(scripts.SEND, self._root, entry.priority, entry.queue, b"\n" + entry.data)
                return {}
        request = wire.Request(skipped=2)
        marked = mark and (mark.kind, mark.name, str(mark.number), mark.keep)
        reply = self._run(scripts.PUT, self._root, *request.pack(request.entries(entries), marked))
        ids = _texts(reply)
        return dict(zip(ids[::2], ids[1::2], strict=True))

    def exchange(
        self, queue: str, settlements: Sequence[Settlement], want: Want | None = None
    ) -> Reply:
        request = wire.Request()
        packed = request.pack(queue, request.settlements(settlements), want and request.want(want))
        lost, claim, retry_in = self._run(scripts.EXCHANGE, self._root, *packed)
        return Reply(_texts(lost), claim and wire.claim(claim), float(retry_in))

    def renew(self, tokens: Sequence[str], lease: float) -> list[str]:
        return _texts(self._run(scripts.RENEW, self._root, wire.pack(list(tokens), lease)))

    def abandoned(self, tokens: Sequence[str] | None = None) -> list[Claim]:
        request = wire.pack(None if tokens is None else list(tokens))
        return [wire.claim(each) for each in self._run(scripts.ABANDONED, self._root, request)]

    def watch(self, queues: Sequence[str]) -> Watch:
        channels = {channel(self._root, queue): queue for queue in queues}
        return RedisWatch(self._server.finder, self._root, channels)

    def configure(self, queue: str, layer: Layer, limits: Limits) -> None:
        request = wire.Request()
        packed = request.pack(queue, layer, request.limits(limits))
        self._run(scripts.CONFIGURE, self._root, *packed)

    def pause(self, queue: str, seconds: float) -> None:
        self._run(scripts.PAUSE, self._root, wire.pack(queue, seconds))

    def stats(self, queues: Sequence[str] | None = None) -> dict[str, Stats]:
        request = wire.pack(None if queues is None else list(queues))
        found = self._run(scripts.STATS, self._root, request)
        if queues is None:
            found.sort()
        return {name.decode(): wire.stats(rest) for name, *rest in found}

    def scan(
        self, queue: str, state: State, cursor: str = "", limit: int = 100, containing: bytes = b""
    ) -> Page:
        request = wire.Request()
        packed = request.pack(queue, state, cursor, limit, request.blob(containing))
        rows, after = self._run(scripts.SCAN, self._root, *packed)
        return Page([wire.row(each) for each in rows], after and after.decode())

    def find(self, message_id: str) -> Row | None:
        found = self._run(scripts.FIND, self._root, wire.pack(message_id))
        return wire.row(found) if found else None

    def change(self, rows: Sequence[Row], change: Change, target: str = "") -> int:
        named = [
            (row.entry.queue, row.entry.priority, row.seq, row.entry.count, row.state)
            for row in rows
            if row.state != "claimed"
        ]
        return int(self._run(scripts.CHANGE, self._root, wire.pack(named, change, target)))

    def note(self, kind: str, name: str, value: bytes, keep: float) -> None:
        request = wire.Request()
        self._run(scripts.NOTE, self._root, *request.pack(kind, name, request.blob(value), keep))

    def notes(self, kind: str, name: str | None = None) -> dict[str, bytes]:
        flat = self._run(scripts.READ_NOTES, self._root, wire.pack(kind, name))
        return dict(zip(_texts(flat[::2]), flat[1::2], strict=True))

    def warnings(self) -> list[str]:
        # A script shows what INFO doesn't: whether this user and this version can use the keys.
        self.find("")
        if self._server.survey(self._root).append_only:
            return []
        return [
            f"Redis at {self._server.finder.location} has appendonly off, so a crash of the server "
            "loses recent messages. Set appendonly yes."
        ]

    def close(self) -> None:
        self._server.close()


def _texts(replies: list[bytes]) -> list[str]:
    return [reply.decode() for reply in replies]
