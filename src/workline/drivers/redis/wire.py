"""Records as the scripts take and return them."""

from collections.abc import Sequence
from math import inf
from typing import Any

from msgspec import msgpack

from workline.drivers.records import (
    Action,
    Claim,
    Entry,
    Limits,
    Piece,
    Row,
    Settlement,
    Stats,
    Verdict,
    Want,
)

_encode = msgpack.Encoder().encode
_RETURN = Action.RETURN
_decode_limits = msgpack.Decoder(Limits).decode


class Request:
    """A script's arguments: one MessagePack array, and after it the bytes that it refers to.

    `skipped` is the number of arguments that will be put ahead of these.
    """

    def __init__(self, skipped: int = 0) -> None:
        self._arguments = [b""]
        self._skipped = skipped

    def pack(self, *values: object) -> list[bytes]:
        """Finish the arguments, with these as what `request()` returns in the script."""
        self._arguments[0] = _encode(values)
        return self._arguments

    def blob(self, data: bytes) -> int:
        """Pass bytes untouched. Returns their place, for `blob()` in the script."""
        if not data:
            return 0
        self._arguments.append(data)
        return len(self._arguments) + self._skipped

    def limits(self, limits: Limits | None) -> int:
        """Pass a layer of settings in the form that it is stored in."""
        return 0 if limits is None else self.blob(_encode(limits))

    def entries(self, entries: Sequence[Entry]) -> list[tuple[object, ...]]:
        """Pass rows to store."""
        return [self._entry(entry) for entry in entries]

    def settlements(self, settlements: Sequence[Settlement]) -> list[tuple[object, ...]]:
        """Pass verdicts on claims."""
        return [
            (each.token, self._verdicts(each.verdicts), each.busy, each.if_expired)
            for each in settlements
        ]

    def want(self, want: Want) -> tuple[object, ...]:
        """Pass a request for a claim."""
        return want.token, want.count, want.lease, want.size, want.slack, self.limits(want.declared)

    def _entry(self, entry: Entry) -> tuple[object, ...]:
        run = (entry.queue, self.blob(entry.data), entry.count, entry.priority)
        if not entry.id:
            return run
        waits = (entry.delay, entry.key, entry.slot, entry.hold, entry.group, entry.gate)
        return (*run, entry.id, *waits, self.blob(entry.history), entry.failed)

    def _verdicts(self, verdicts: Sequence[Verdict]) -> list[object]:
        """Eight values for each, in one list: Lua takes longer to build a table than to ack."""
        flat: list[object] = []
        for each in verdicts:
            more: object = each.follow_ups and self.entries(each.follow_ups)
            if each.action > _RETURN:
                more = (self.blob(each.history), each.delay, each.pause, each.breaks_group)
            flat += (each.action, each.seq, each.count, each.started)
            flat += (each.id, self.blob(each.result), each.keep, more or False)
        return flat


def pack(*values: object) -> bytes:
    """The one argument of a request that holds no bytes."""
    return _encode(values)


def claim(reply: list[Any]) -> Claim:
    """Read what `describe_claim` returns."""
    token, queue, lifo, limited, flat = reply
    pieces = list(map(Piece, flat[::4], flat[1::4], flat[2::4], flat[3::4]))
    return Claim(token.decode(), queue.decode(), pieces, bool(lifo), bool(limited))


def row(reply: list[Any]) -> Row:
    """Read what `describe` returns."""
    queue, data, count, priority, message_id, delay, key, slot, hold, group, *rest = reply
    gate, history, seq, state, since, pending = rest
    entry = Entry(
        queue.decode(),
        data,
        count,
        priority,
        id=message_id.decode(),
        delay=float(delay),
        key=key.decode(),
        slot=slot.decode(),
        hold=float(hold),
        group=group.decode(),
        gate=bool(gate),
        history=history,
        failed=state == b"failed",
    )
    return Row(entry, seq, state.decode(), float(since), pending)


def stats(reply: list[Any]) -> Stats:
    """Read one queue of what the stats script returns, after its name."""
    ready, delayed, blocked, claimed, failed, age, pause, declared, override, *counters = reply
    sent, done, runs, busy = counters
    pause = float(pause)
    return Stats(
        ready=ready,
        delayed=delayed,
        blocked=blocked,
        claimed=claimed,
        failed=failed,
        oldest_age=float(age),
        paused=pause > 0,
        resumes_in=pause if 0 < pause < inf else None,
        declared=_decode_limits(declared) if declared else Limits(),
        override=_decode_limits(override) if override else Limits(),
        sent=sent,
        done=done,
        runs=runs,
        busy=float(busy),
    )
