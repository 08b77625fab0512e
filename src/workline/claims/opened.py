"""A driver's claim, opened into messages."""

from collections.abc import Iterable
from operator import attrgetter

from msgspec import Struct

from workline import envelope
from workline.drivers.records import Action, Claim, Verdict
from workline.envelope import Envelope, Signer
from workline.history import BLANK, History, read_history

#: The most messages that one claim holds.
MAX_CLAIM = 2000


class Delivery(Struct, gc=False):
    """One claimed message."""

    queue: str
    seq: int
    envelope: Envelope
    history: History


class Opened:
    """A claim's messages, as parallel lists in the order to handle them."""

    def __init__(self, claim: Claim, signer: Signer | None) -> None:
        self.token = claim.token
        self.queue = claim.queue
        self.seqs: list[int] = []
        self.envelopes: list[Envelope] = []
        #: By index, for the few that have one.
        self.histories: dict[int, History] = {}
        self._first = min([piece.seq for piece in claim.pieces])
        self._end = max([piece.seq + piece.count for piece in claim.pieces])
        step = -1 if claim.lifo else 1
        for piece in claim.pieces:
            if piece.history:
                self.histories[len(self.seqs)] = read_history(piece.history)
            envelopes = envelope.read(piece.data, piece.count, signer)
            if piece.count == 1:
                self.seqs.append(piece.seq)
                self.envelopes += envelopes
            else:
                self.seqs += range(piece.seq, piece.seq + piece.count)[::step]
                self.envelopes += envelopes[::step]

    def delivery(self, index: int) -> Delivery:
        """Return one of its messages."""
        history = self.histories.get(index, BLANK)
        return Delivery(self.queue, self.seqs[index], self.envelopes[index], history)

    def ack_the_rest(self) -> Verdict:
        """Ack whatever the claim still holds."""
        return Verdict(Action.ACK, self._first, self._end - self._first)


def spans(action: Action, seqs: Iterable[int], *, started: bool = True) -> list[Verdict]:
    """Cover exactly these messages with as few verdicts as will do."""
    verdicts: list[Verdict] = []
    following = None
    for seq in sorted(set(seqs)):
        if seq == following:
            verdicts[-1].count += 1
        else:
            verdicts.append(Verdict(action, seq, started=started))
        following = seq + 1
    return verdicts


def in_order(verdicts: list[Verdict]) -> list[Verdict]:
    """Sort verdicts as a settlement needs them."""
    return sorted(verdicts, key=attrgetter("seq"))
