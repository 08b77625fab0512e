"""Claims that span shards. Each shard holds its part under the same token."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from math import inf
from operator import methodcaller
from os import urandom

from msgspec import Struct
from msgspec.structs import replace

from workline.drivers.base import ShardDown
from workline.drivers.records import Action, Claim, Reply, Settlement, Verdict, Want
from workline.drivers.shards.health import Shard, ask_each
from workline.drivers.shards.layout import Layout
from workline.drivers.shards.limits import Limiter
from workline.drivers.shards.recent import Recent
from workline.drivers.shards.seqs import fold_claim, place_of, seqs_of, unfold_verdict, whole

#: How long a new `max_running` may go unnoticed. Each shard keeps to it meanwhile.
_SETTINGS_AGE = 0.25
#: When to look again, if what stands in the way will end without a hint.
_POLL = 0.1


class Made(Struct, gc=False):
    """What this process remembers of a claim that it has made."""

    queue: str
    places: list[int]
    #: The permit of each unsettled message, by seq.
    permits: dict[int, int]


class Claimer:
    """Goes round a queue's shards, and tops up a short claim from the next ones."""

    def __init__(self, layout: Layout, limiter: Limiter) -> None:
        self._layout = layout
        self._limiter = limiter
        self._turns: dict[str, count[int]] = defaultdict(lambda: count(int.from_bytes(urandom(2))))
        self._given_back: dict[str, int] = {}
        self.made: Recent[Made] = Recent()

    def claim(self, queue: str, want: Want) -> Reply:
        """Make a claim within the queue's limits. Raises `ShardDown` if no shard answers."""
        shards = self._layout.of(queue)
        if made := self.made.get(want.token):
            return self._gather(queue, want, [shards[place] for place in made.places])
        turn = self._given_back.pop(queue, None)
        if turn is None:
            turn = next(self._turns[queue]) % len(shards)
        order = [*shards[turn:], *shards[:turn]]
        order = [shard for shard in order if shard.is_up()] or order
        if len(shards) == 1 or self._layout.is_plain:
            return self._gather(queue, want, order)
        limits = self._limiter.of(queue, _SETTINGS_AGE, want.declared)
        if limits.rate or limits.max_running:
            return self._claim_limited(queue, want, order, bool(limits.rate), limits.max_running)
        reply = self._gather(queue, want, order)
        if reply.claim and reply.claim.limited and self._limiter.of(queue, 0).rate:
            self._keep(reply, 0)
        return reply

    def settled(self, queue: str, settlement: Settlement) -> None:
        """Give back the permits of settled messages, and begin next with the unstarted ones."""
        if not (made := self.made.get(settlement.token)):
            return
        # A worker gives back a suspect in order to claim it alone, so it has to come next.
        if places := {place_of(each.seq) for each in settlement.verdicts if not each.started}:
            self._given_back[queue] = next(filter(places.__contains__, made.places), 0)
        if made.permits:
            settled = [
                (made.permits.pop(seq), verdict.started)
                for verdict in settlement.verdicts
                for seq in ([verdict.seq] if verdict.count == 1 else list(made.permits))
                if 0 <= seq - verdict.seq < verdict.count and seq in made.permits
            ]
            self._limiter.return_permits(queue, settlement.token, settled)

    def _claim_limited(
        self, queue: str, want: Want, order: list[Shard], paced: bool, most: int | None
    ) -> Reply:
        room = want.count
        if most:
            running = self._limiter.running(queue, want.lease)
            if sum(running) >= most:
                # Only a shard that is at the limit by itself gives a hint when there is room.
                return Reply(retry_in=inf if most <= max(running) < inf else _POLL)
            room = min(room, most - int(sum(running)))
        permits: list[int] = []
        if paced:
            granted = self._limiter.take_permits(queue, replace(want, count=room))
            permits = seqs_of(granted.claim)[:room]
            if not permits:
                return Reply(retry_in=granted.retry_in)
            room = len(permits)
        taken: list[int] = []
        try:
            reply = self._gather(queue, replace(want, count=room), order)
            # Of two that claim at once, the later one sees both claims.
            if most and reply.claim:
                excess = sum(self._limiter.running(queue, want.lease)) - most
                if excess > 0:
                    self._keep(reply, int(max(0, len(seqs_of(reply.claim)) - excess)))
            taken = seqs_of(reply.claim)
        finally:
            unused = [(permit, False) for permit in permits[len(taken) :]]
            self._limiter.return_permits(queue, want.token, unused)
        if paced and reply.claim and (made := self.made.get(want.token)):
            made.permits = dict(zip(taken, permits, strict=False))
            reply.claim.limited = True
        return reply

    def _gather(self, queue: str, want: Want, order: Sequence[Shard]) -> Reply:
        parts: list[tuple[int, Claim]] = []
        retry_in, answered, rest = inf, False, want
        for shard in order:
            if rest.count <= 0 or rest.size <= 0:
                retry_in = 0.0
                break
            with suppress(ShardDown):
                reply: Reply = shard.ask(methodcaller("exchange", queue, (), rest))
                retry_in, answered = min(retry_in, reply.retry_in), True
                if not (claim := reply.claim):
                    continue
                held = sum([piece.count for piece in claim.pieces])
                if held > rest.count:  # An earlier try had made it, with more room.
                    self._give_back(shard, claim, whole(claim, Action.RETURN, started=False))
                    retry_in = 0.0
                    continue
                parts.append((shard.place, claim))
                size = sum([len(piece.data) for piece in claim.pieces])
                rest = replace(rest, count=rest.count - held, size=rest.size - size)
        if not answered:
            raise self._layout.error(order)
        if not parts:
            return Reply(retry_in=retry_in)
        made = self.made.get(want.token) or Made(queue, [], {})
        made.places = [place for place, _ in parts]
        self.made.set(want.token, made)
        return Reply(claim=fold_claim(parts), retry_in=retry_in)

    def _keep(self, reply: Reply, most: int) -> None:
        """Cut a new claim down to its first pieces that hold at most this many messages."""
        claim, kept = reply.claim, 0
        assert claim
        while kept < len(claim.pieces) and (most := most - claim.pieces[kept].count) >= 0:
            kept += 1
        back = whole(replace(claim, pieces=claim.pieces[kept:]), Action.RETURN, started=False)
        parts: dict[int, list[Verdict]] = {}
        for place, verdict in (pair for each in back for pair in unfold_verdict(each, ())):
            parts.setdefault(place, []).append(verdict)
        shards = self._layout.of(claim.queue)
        returned = [self._give_back(shards[place], claim, some) for place, some in parts.items()]
        # A later verdict may span what could not be given back, so then nothing is handed out.
        usable = kept and all(returned)
        reply.claim = replace(claim, pieces=claim.pieces[:kept]) if usable else None
        reply.retry_in = min(reply.retry_in, _POLL)

    def _give_back(self, shard: Shard, claim: Claim, verdicts: list[Verdict]) -> bool:
        back = [Settlement(claim.token, verdicts)]
        return bool(ask_each([shard], lambda driver: driver.exchange(claim.queue, back)))
