"""Seqs across shards: the high bits are the shard's place, and the rest is its own seq."""

from collections.abc import Container, Iterator, Sequence
from typing import Final

from msgspec.structs import replace

from workline.drivers.records import Action, Claim, Piece, Row, Verdict

_BITS = 52
_LAST = 2**_BITS - 1
MOST_SHARDS: Final = 1024


def place_of(seq: int) -> int:
    """The place of a message's shard."""
    return seq >> _BITS


def fold_claim(parts: Sequence[tuple[int, Claim]]) -> Claim:
    """Make one claim of those that have its token, each with the place of its shard."""
    pieces = [
        Piece(place << _BITS | piece.seq, piece.count, piece.data, piece.history)
        for place, claim in parts
        for piece in claim.pieces
    ]
    return replace(parts[0][1], pieces=pieces, limited=any(claim.limited for _, claim in parts))


def fold_row(place: int, row: Row) -> Row:
    """A shard's row, as the layers above see it."""
    return replace(row, seq=place << _BITS | row.seq)


def unfold_row(row: Row) -> tuple[int, Row]:
    """The reverse of `fold_row`."""
    return place_of(row.seq), replace(row, seq=row.seq & _LAST)


def unfold_verdict(verdict: Verdict, seen: Container[int]) -> Iterator[tuple[int, Verdict]]:
    """Cut a verdict into one for each shard.

    Of the shards that it only passes over, it reaches those in `seen`. Another may hold messages
    under the same token whose reply was lost, and which no handler has had.
    """
    start, end = verdict.seq, verdict.seq + verdict.count - 1
    first, last = place_of(start), place_of(end)
    for place in range(first, last + 1):
        if place in (first, last) or place in seen:
            low = start & _LAST if place == first else 0
            high = end & _LAST if place == last else _LAST
            yield place, replace(verdict, seq=low, count=high - low + 1)


def whole(claim: Claim, action: Action, *, started: bool = True) -> list[Verdict]:
    """One action on exactly the messages that a claim was seen to hold."""
    spans = sorted((piece.seq, piece.count) for piece in claim.pieces)
    return [Verdict(action, seq, count, started) for seq, count in spans]


def seqs_of(claim: Claim | None) -> list[int]:
    """The seqs of a claim's messages, in the order to handle them."""
    if claim is None:
        return []
    step = -1 if claim.lifo else 1
    return [seq for p in claim.pieces for seq in range(p.seq, p.seq + p.count)[::step]]
