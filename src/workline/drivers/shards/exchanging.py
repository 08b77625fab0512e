"""An exchange across shards: settlements return to their own, and then a claim is made."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from math import inf
from operator import methodcaller

from msgspec.structs import replace

from workline.drivers.base import Driver, PartlyExchanged, ShardDown
from workline.drivers.records import Reply, Settlement, Verdict, Want
from workline.drivers.shards.claiming import Claimer
from workline.drivers.shards.health import Shard, ask_each
from workline.drivers.shards.layout import Layout
from workline.drivers.shards.outbox import Post
from workline.drivers.shards.placing import Placer
from workline.drivers.shards.seqs import unfold_verdict
from workline.errors import Unavailable

#: When to try again for a queue whose shards are down.
_RETRY = 0.25


class Exchanger:
    """Makes `Driver.exchange` out of its shards' own."""

    def __init__(self, layout: Layout, claimer: Claimer, placer: Placer, post: Post) -> None:
        self._layout = layout
        self._claimer = claimer
        self._placer = placer
        self._post = post
        #: The shards whose outboxes have not been looked at since a settlement.
        self._settled_on: set[Shard] = set()

    def exchange(self, queue: str, settlements: Sequence[Settlement], want: Want | None) -> Reply:
        """Raises `PartlyExchanged` if a part needed a shard that is down, while others are up."""
        shards = self._layout.of(queue)
        parts, unreached = self._split(shards, settlements)
        found: set[str] = set()
        for shard, some in parts.items():
            tokens = {each.token for each in some}
            try:
                found |= tokens - set(self._settle(queue, shard, some))
            except ShardDown:
                unreached |= tokens
        for each in settlements:
            if each.token in found:
                self._claimer.settled(queue, each)
                if len(shards) > 1 and (pause := max([v.pause for v in each.verdicts], default=0)):
                    ask_each(shards, partial(_extend_pause, queue, pause))

        reply, complete = Reply(), not unreached
        try:
            reply = self._claimer.claim(queue, want) if want else reply
        except Unavailable:
            reply.retry_in, complete = _RETRY, False
        # An ack may have opened a relay. A busy worker leaves that to its next sweep.
        self._settled_on.update(parts)
        for shard in () if reply.claim else list(self._settled_on):
            self._settled_on.discard(shard)
            if self._post.look(shard) and want:
                reply.retry_in = 0.0
        # A claim's part on one shard ends with its last message, so one part that is left will do.
        found |= unreached
        reply.lost = [each.token for each in settlements if each.token not in found]
        if complete:
            return reply
        error = self._layout.error(shards)
        if isinstance(error, ShardDown):
            error = PartlyExchanged(*error.args)
            error.reply, error.unreached = reply, list(unreached)
        raise error

    def _split(
        self, shards: Sequence[Shard], settlements: Sequence[Settlement]
    ) -> tuple[dict[Shard, list[Settlement]], set[str]]:
        """Each shard's settlements, and the tokens of those that can't be sent yet."""
        parts: dict[Shard, list[Settlement]] = {}
        unready = {each.token for each in settlements}
        for each in settlements:
            made = self._claimer.made.get(each.token)
            verdicts: dict[int, list[Verdict]] = {}
            with suppress(Unavailable):
                for whole in each.verdicts:
                    for place, verdict in unfold_verdict(whole, made.places if made else ()):
                        if follow_ups := verdict.follow_ups:
                            origin = shards[place]
                            verdict.follow_ups = self._placer.through(origin, follow_ups)
                        verdicts.setdefault(place, []).append(verdict)
                for place, some in (verdicts or {made.places[0] if made else 0: []}).items():
                    share = replace(each, verdicts=some, busy=each.busy / (len(verdicts) or 1))
                    parts.setdefault(shards[place], []).append(share)
                unready.discard(each.token)
        return parts, unready

    def _settle(self, queue: str, shard: Shard, settlements: list[Settlement]) -> list[str]:
        reply: Reply = shard.ask(methodcaller("exchange", queue, settlements))
        stored = (e for each in settlements for v in each.verdicts for e in v.follow_ups)
        self._post.forward_new(shard, stored)
        return reply.lost


def _extend_pause(queue: str, seconds: float, driver: Driver) -> None:
    stats = driver.stats([queue])[queue]
    if not stats.paused or (stats.resumes_in or inf) < seconds:
        driver.pause(queue, seconds)
