"""Settling the claims that a worker left behind, by what its board says."""

from collections.abc import Mapping

from msgspec import Struct

from workline.claims.opened import Delivery, Opened, in_order, spans
from workline.claims.verdicts import Judge, Trouble
from workline.consumer.board import BATCHED, DONE, RUNNING, UNSTARTED, WAITING
from workline.drivers.base import Driver
from workline.drivers.records import Action, Settlement, Verdict
from workline.handling.registry import Handler

#: A message, by the token of its claim and its seq.
Place = tuple[str, int]


class Remains(Struct):
    """What is known about a worker that has ended."""

    tokens: list[str]
    marks: dict[Place, int]
    exit_code: int
    #: Its threads' stacks, if it wrote them.
    stacks: str
    #: Whether the supervisor killed it, so that no message is to blame for that.
    killed: bool
    #: The messages that it was killed for.
    timed_out: set[Place]

    def settle(self, driver: Driver, handlers: Mapping[str, Handler]) -> None:
        """Ack what was done, judge what was running, and give back the rest. Safe to repeat."""
        judge = Judge(driver.now())
        running = [mark for mark in self.marks.values() if mark in (RUNNING, BATCHED)]
        for claim in driver.abandoned(self.tokens):
            opened = Opened(claim, None)
            done, unstarted, verdicts = [], [], []
            for index, seq in enumerate(opened.seqs):
                mark = self.marks.get((claim.token, seq), WAITING)
                if mark == DONE:
                    done.append(seq)
                elif mark in (WAITING, UNSTARTED):
                    unstarted.append(seq)
                elif mark in (RUNNING, BATCHED):
                    place, delivery = (claim.token, seq), opened.delivery(index)
                    handler = handlers.get(delivery.envelope.name)
                    verdicts.append(self._judge(judge, place, delivery, handler, len(running)))
                else:  # Its verdict died with the worker.
                    verdicts.append(Verdict(Action.RETURN, seq))
            verdicts += spans(Action.ACK, done) + spans(Action.RETURN, unstarted, started=False)
            driver.exchange(claim.queue, [Settlement(claim.token, in_order(verdicts))])

    def _judge(
        self, judge: Judge, place: Place, delivery: Delivery, handler: Handler | None, running: int
    ) -> Verdict:
        if not self.killed:
            if running > 1:
                return judge.suspected(delivery)
            return judge.crashed(delivery, Trouble.of_crash(self.exit_code, self.stacks))
        if self.marks[place] == BATCHED:
            if any(self.marks.get(late) == BATCHED for late in self.timed_out):
                return judge.split(delivery)
        elif place in self.timed_out and handler:
            trouble = Trouble.of_timeout(handler.timeout, self.stacks)
            return judge.raised(delivery, trouble, handler.retries)
        return Verdict(Action.RETURN, delivery.seq)
