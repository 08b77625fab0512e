"""Renewing claims across shards, and the regular sweep."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from operator import methodcaller
from time import monotonic

from workline.drivers.base import ShardDown
from workline.drivers.records import Action, Claim, Settlement
from workline.drivers.shards.claiming import Claimer
from workline.drivers.shards.health import INTERNAL, Shard, ask_each
from workline.drivers.shards.layout import Layout
from workline.drivers.shards.moving import Mover
from workline.drivers.shards.outbox import Post
from workline.drivers.shards.seqs import fold_claim, whole

#: A sweep covers the queues that this process claims from, and this many other shards in turn.
_OTHERS = 16


class Leases:
    """`Driver.renew` and `Driver.abandoned`, neither of which waits for a shard that is down."""

    def __init__(self, layout: Layout, claimer: Claimer, post: Post, mover: Mover) -> None:
        self._layout = layout
        self._claimer = claimer
        self._post = post
        self._mover = mover
        self._turns = count(0, _OTHERS)
        #: The queues that this process claims from, and the lease that it last asked for.
        self.queues: set[str] = set()
        self.lease = 15.0

    def renew(self, tokens: Sequence[str], lease: float) -> list[str]:
        """A claim is gone only if every shard that may have a part of it says so."""
        asked: dict[Shard, list[str]] = {}
        everywhere: Sequence[Shard] = ()
        for token in tokens:
            if made := self._claimer.made.get(token):
                self._claimer.made.set(token, made)
                shards = self._layout.of(made.queue)
                shards = [shards[place] for place in made.places]
            else:
                shards = everywhere = everywhere or self._layout.all()
            for shard in shards:
                asked.setdefault(shard, []).append(token)
        alive: set[str] = set()
        for shard, some in asked.items():
            gone: list[str] = []
            with suppress(ShardDown):
                gone = shard.ask(methodcaller("renew", some, lease))
            alive |= set(some).difference(gone)
        self._layout.require_any()
        return [token for token in tokens if token not in alive]

    def abandoned(self, tokens: Sequence[str] | None) -> list[Claim]:
        """Read these claims or, with None, sweep."""
        shards = self._layout.all() if tokens is not None else self._sweep()
        parts: dict[str, list[tuple[int, Claim]]] = {}
        for shard, claims in ask_each(shards, lambda driver: driver.abandoned(tokens)).items():
            # Its workers couldn't renew while it was away.
            if tokens is None and monotonic() - shard.back_since < self.lease:
                continue
            for claim in claims:
                if claim.queue.startswith(INTERNAL):
                    back = Settlement(claim.token, whole(claim, Action.RETURN), if_expired=True)
                    ask_each([shard], methodcaller("exchange", claim.queue, [back]))
                else:
                    parts.setdefault(claim.token, []).append((shard.place, claim))
        self._layout.require_any()
        return [fold_claim(each) for each in parts.values()]

    def _sweep(self) -> list[Shard]:
        """Choose the shards to sweep, and finish what a dead process began on them."""
        own = {shard: None for queue in list(self.queues) for shard in self._layout.of(queue)}
        others = [shard for shard in self._layout.all() if shard not in own]
        start = next(self._turns) % (len(others) or 1)
        shards = [*own, *(others[start:] + others[:start])[:_OTHERS]]
        if not self._layout.is_plain:
            for shard, queues in ask_each(shards, lambda driver: driver.stats()).items():
                self._post.forward_all(shard, queues)
                self._mover.finish_stalled(shard, queues)
        return shards
