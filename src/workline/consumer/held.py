"""A claim in a worker's hands. Lanes mark its messages, and the pump reports the marks."""

import time
from itertools import compress

from msgspec import Struct

from workline.claims.opened import Opened, in_order, spans
from workline.consumer.board import BATCHED, DONE, JUDGED, RUNNING, SETTLED, UNSTARTED, Board
from workline.drivers.records import Action, Claim, Settlement, Verdict
from workline.envelope import Envelope, Signer


def _only(*marks: int) -> bytes:
    return bytes(byte in marks for byte in range(256))


_IS_DONE, _IS_JUDGED, _IS_UNSTARTED = _only(DONE), _only(JUDGED), _only(UNSTARTED)
_IS_RUNNING = _only(RUNNING, BATCHED)


def is_late(start_by: float) -> bool:
    """Whether a message that started now could break its queue's rate limit."""
    return 0 < start_by < time.monotonic()


class Report(Struct, gc=False):
    """A settlement, and the marks that it was made from."""

    held: "Held"
    settlement: Settlement
    marks: bytes
    #: Whether it settles all that is left of the claim.
    last: bool
    at: float

    @property
    def unstarted(self) -> int:
        """How many of the messages that it settles were never started."""
        return sum([each.count for each in self.settlement.verdicts if not each.started])


class Held(Opened):
    """An opened claim with a mark for each message.

    A mark has one writer at a time: whoever took the message's job, and after that the pump.
    """

    def __init__(
        self, claim: Claim, signer: Signer | None, board: Board, slot: int, start_by: float
    ) -> None:
        super().__init__(claim, signer)
        self.slot = slot
        self.marks = board.fill(slot, self.seqs)
        #: Under a rate limit, the monotonic time after which no message may start. Otherwise 0.
        self.start_by = start_by if claim.limited else 0.0
        self.began = self._reported = time.monotonic()
        #: How many lanes can work on it.
        self.width = 1
        self.lost = False
        #: The longest that it took to prepare a call which then came too late for `start_by`.
        self.lag = 0.0
        #: What its queue's count of handled messages stood at when it was claimed.
        self.handled_before = 0
        self._counted = 0
        self._verdicts: dict[int, Verdict] = {}

    def judge(self, index: int, verdict: Verdict) -> None:
        """Decide a message's fate, when that is more than a bare ack."""
        self._verdicts[index] = verdict
        self.marks[index] = JUDGED

    def running(self) -> list[Envelope]:
        """The messages that handlers are on."""
        return list(compress(self.envelopes, bytes(self.marks).translate(_IS_RUNNING)))

    def finished(self) -> bool:
        """Whether the lanes are through with all of it."""
        return all(mark in (DONE, JUDGED, UNSTARTED, SETTLED) for mark in self.marks)

    def give_back_the_rest(self) -> None:
        """Give back every message that isn't finished. No lane may be running any."""
        for index, mark in enumerate(self.marks):
            if mark not in (DONE, JUDGED, UNSTARTED, SETTLED):
                self.judge(index, Verdict(Action.RETURN, self.seqs[index]))

    def report(self, now: float) -> Report | None:
        """Say what there is to settle, if anything."""
        marks = bytes(self.marks)
        unsettled = len(marks) - marks.count(SETTLED)
        done = marks.count(DONE)
        finished = (
            done if done == unsettled else done + marks.count(JUDGED) + marks.count(UNSTARTED)
        )
        if not finished:
            return None
        if done == unsettled:
            verdicts = [self.ack_the_rest()]
        else:
            judged = compress(range(len(marks)), marks.translate(_IS_JUDGED))
            unstarted = compress(self.seqs, marks.translate(_IS_UNSTARTED))
            verdicts = in_order(
                [self._verdicts[index] for index in judged]
                + spans(Action.ACK, compress(self.seqs, marks.translate(_IS_DONE)))
                + spans(Action.RETURN, unstarted, started=False)
            )
        # Handlers aren't timed one by one: that would cost more than a fast one does.
        busy = (now - self._reported) * min(self.width, unsettled)
        settlement = Settlement(self.token, verdicts, busy)
        return Report(self, settlement, marks, finished == unsettled, now)

    def newly_handled(self, report: Report) -> int:
        """How many of a report's messages were handled, leaving out those of a failed try."""
        before, self._counted = self._counted, report.marks.count(DONE) + report.marks.count(JUDGED)
        return self._counted - before

    def confirm(self, report: Report) -> None:
        """Note that the backend has a report that was not the last."""
        self._reported = report.at
        self._counted = 0
        for index, mark in enumerate(report.marks):
            if mark in (DONE, JUDGED, UNSTARTED):
                self.marks[index] = SETTLED
                self._verdicts.pop(index, None)
