"""Outboxes: entries that must be stored together with a change on one shard, but belong on another.

They are stored there as a *letter*, in an internal queue for each destination, and forwarded.

A group whose members are not on its gate's shard is linked by letters too. For each shard with
members, the gate has a *stand-in* as a member, and that shard has a *relay*: a gate in its outbox
with the same id. When the relay opens it is a letter, whose entry supersedes the stand-in.
"""

from base64 import b64decode, b64encode
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from hashlib import sha256
from os import urandom

from msgspec import msgpack

from workline.drivers.base import ShardDown
from workline.drivers.records import Action, Claim, Entry, Mark, Row, Settlement, Stats, Want
from workline.drivers.shards.health import INTERNAL, Shard
from workline.drivers.shards.layout import Layout
from workline.drivers.shards.seqs import whole

_PREFIX = INTERNAL + "to."
_FOREVER = 1e9
#: A delivery is remembered until its letters are gone, which an outage may delay...
_RECEIPT = 30 * 86400.0
#: ...and then for as long as another process may still be about to repeat it.
_RECEIPT_AFTER_ACK = 120.0
_BATCH, _MOST_BATCHES = 2000, 8

_decode = msgpack.Decoder(tuple[bytes, list[Entry]]).decode


def outbox(to: Shard) -> str:
    """The name that the outbox for a shard has on every other."""
    return _PREFIX + to.name


def letter(to: Shard, entries: Sequence[Entry]) -> Entry:
    """Wrap entries, to be stored on any other shard than the one that they are for."""
    return Entry(outbox(to), b64encode(msgpack.encode((urandom(12), entries))))


def link(gate: Entry, home: Shard, away: Shard, members: Sequence[Entry] = ()) -> list[Entry]:
    """What to store on `home`, ahead of a gate, so that it waits for its members on `away`.

    The members that aren't there yet travel with the relay, which must not overtake them.
    """
    name = f"{gate.id}@{away.name}"
    stand_in, release = letter(away, []), letter(away, [])
    stand_in.id, stand_in.group, stand_in.delay = name, gate.id, _FOREVER
    release.id = name + "-released"
    stand_in.key = stand_in.slot = release.key = release.slot = name
    relay = letter(home, [release])
    relay.id, relay.gate = gate.id, True
    return [stand_in, letter(away, [*members, relay])]


class Post:
    """Forwards letters, each once and in order. Any number of processes may do so at a time."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout

    def forward_new(self, shard: Shard, stored: Iterable[Entry]) -> bool:
        """Forward the letters among entries just given to a shard. Returns whether all went."""
        queues = {entry.queue for entry in stored if entry.queue.startswith(_PREFIX)}
        for queue in list(queues):
            with suppress(ShardDown):
                self._forward(shard, queue)
                queues.remove(queue)
        return not queues

    def look(self, shard: Shard) -> bool:
        """Forward whatever waits on a shard. Returns whether there was anything."""
        layout = self._layout
        if not layout.is_plain:
            queues = None if layout.by_queue else [outbox(each) for each in layout.directory]
            with suppress(ShardDown):
                return self.forward_all(shard, shard.ask(lambda driver: driver.stats(queues)))
        return False

    def forward_all(self, shard: Shard, queues: Mapping[str, Stats]) -> bool:
        """Like `look`, given the shard's stats."""
        found = False
        for queue, stats in queues.items():
            if queue.startswith(_PREFIX) and (stats.ready or stats.claimed or stats.failed):
                with suppress(ShardDown):
                    if stats.failed:
                        self._pass_on_breaks(shard, queue)
                    self._forward(shard, queue)
                    found = True
        return found

    def _forward(self, shard: Shard, queue: str) -> None:
        to = self._layout.named(queue.removeprefix(_PREFIX))
        # Everyone asks under one token, and so gets the same batch until someone has acked it.
        want = Want(queue, _BATCH, _FOREVER)
        claim = shard.ask(lambda driver: driver.exchange(queue, (), want)).claim
        for _ in range(_MOST_BATCHES):
            claim = claim and self._deliver(claim, shard, to, want)

    def _deliver(self, claim: Claim, shard: Shard, to: Shard, want: Want) -> Claim | None:
        """Store a batch where it belongs, ack it, and return the next."""
        data = b"\n".join(piece.data for piece in claim.pieces)
        entries = [entry for line in data.split(b"\n") for entry in _decode(b64decode(line))[1]]
        receipt = Mark("delivered", sha256(data).hexdigest()[:32], 1, _RECEIPT)
        to.ask(lambda driver: driver.put(entries, receipt))
        ack = Settlement(claim.token, whole(claim, Action.ACK))
        reply = shard.ask(lambda driver: driver.exchange(claim.queue, [ack], want))
        to.ask(lambda driver: driver.note(receipt.kind, receipt.name, b"1", _RECEIPT_AFTER_ACK))
        self.forward_new(to, entries)
        return reply.claim

    def _pass_on_breaks(self, shard: Shard, queue: str) -> None:
        """Fail the gate of each failed relay, and let the relay wait again, for a retry."""
        to = self._layout.named(queue.removeprefix(_PREFIX))
        relays = shard.ask(lambda driver: driver.scan(queue, "failed")).rows
        for relay in relays:
            _break(relay, shard, to)
        shard.ask(lambda driver: driver.change(relays, "retry"))


def _break(relay: Row, shard: Shard, home: Shard) -> None:
    """Fail a gate in the way that every driver knows: by deleting a member."""
    member = letter(shard, [])
    member.id, member.group, member.delay = relay.entry.id + "-broken", relay.entry.id, _FOREVER
    home.ask(lambda driver: driver.put([member]))
    if row := home.ask(lambda driver: driver.find(member.id)):
        home.ask(lambda driver: driver.change([row], "delete"))
