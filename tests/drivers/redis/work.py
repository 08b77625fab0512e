"""Sending and draining, for the Redis tests."""

from uuid import uuid4

from workline.drivers.records import Action, Entry, Settlement, Verdict, Want


def send(driver, data=b"hello", **fields):
    return driver.put([Entry("q", data, **fields)])


def want(count=2000):
    return Want(uuid4().hex, count, lease=60)


def ack(claim):
    verdicts = [Verdict(Action.ACK, piece.seq, piece.count) for piece in claim.pieces]
    return Settlement(claim.token, sorted(verdicts, key=lambda verdict: verdict.seq))


def drain(driver):
    """Claim and ack all that is ready, and return it."""
    lines, settlements = [], []
    while claim := driver.exchange("q", settlements, want()).claim:
        lines += [line for piece in claim.pieces for line in piece.data.split(b"\n")]
        settlements = [ack(claim)]
    return lines
