"""A job that needs more than a bare call: its checks before, and its verdicts after."""

import logging
import os
import time

from msgspec import Raw

from workline.backlog import KeptResult
from workline.claims.verdicts import Judge
from workline.codec import encode
from workline.consumer.board import BATCHED, DONE, RUNNING, UNSTARTED
from workline.consumer.endings import (
    Crashed,
    Ending,
    Late,
    Paused,
    Raised,
    Snoozed,
    Succeeded,
    ending_for,
)
from workline.consumer.held import is_late
from workline.consumer.invoking import Invocation
from workline.consumer.jobs import Job, Setting
from workline.drivers.records import Action, Verdict
from workline.system import processes

log = logging.getLogger("workline")


class Call:
    """Takes a job from `begin`, through running its `invocation`, to `end` or `fail`."""

    __slots__ = ("_began", "_indexes", "_job", "_lane", "_setting", "invocation")

    def __init__(self, setting: Setting, job: Job, lane: int) -> None:
        self.invocation = Invocation(setting, job.handler, lane)
        self._setting = setting
        self._job = job
        self._lane = lane
        self._began = time.monotonic()
        #: Its messages in the claim. `begin` leaves out those that can't run.
        self._indexes = [job.index, *job.more]

    def begin(self) -> bool:
        """Read the messages and set aside those that can't run. Returns whether any can."""
        job, held = self._job, self._job.held
        self._indexes = list(filter(self._read, self._indexes))
        if is_late(held.start_by):
            self.end(Late())
            return False
        if self._indexes and job.handler.timeout:
            self._setting.board.time(self._lane, held.slot, self._indexes[0])
            self.invocation.touch()
        return bool(self._indexes)

    def fail(self, exception: BaseException) -> None:
        """End with an exception. A bare job, which a lane has called itself, needs no `begin`."""
        if os.getpid() != self._setting.pid:
            processes.end_stray_child(exception)
        self.end(ending_for(exception), exception)

    def end(self, ending: Ending, exception: BaseException | None = None) -> None:
        """Give each message its verdict."""
        job, held, indexes = self._job, self._job.held, self._indexes
        self.invocation.close()
        if isinstance(ending, Succeeded):
            self._ack(ending)
            return
        if isinstance(ending, Late):
            held.lag = max(held.lag, time.monotonic() - self._began)
            for index in indexes:
                held.marks[index] = UNSTARTED
            return
        if isinstance(ending, Paused):
            self._setting.recall()  # The rest of the claim must wait too.
        judge = Judge(self._setting.driver.now(), exception)
        if len(indexes) > 1 and isinstance(ending, Raised | Crashed):
            log.warning("A batch for %s failed, so its messages run singly.", job.handler.title)
        for index in indexes:
            delivery = held.delivery(index)
            match ending:
                case Snoozed(delay):
                    verdict = judge.snoozed(delivery, delay)
                case Paused(duration):
                    verdict = judge.paused(delivery, duration)
                case _ if len(indexes) > 1:
                    verdict = judge.split(delivery)
                case Crashed(trouble):
                    verdict = judge.crashed(delivery, trouble, isolated=True)
                case Raised(trouble, rejected):
                    verdict = judge.raised(
                        delivery, trouble, None if rejected else job.handler.retries
                    )
            held.judge(index, verdict)

    def _read(self, index: int) -> bool:
        held, driver = self._job.held, self._setting.driver
        held.marks[index] = BATCHED if self._job.more else RUNNING
        delivery = held.delivery(index)
        try:
            meta = delivery.envelope.read_meta()
            if meta.expires_at is None or meta.expires_at > driver.now():
                self.invocation.add(delivery, meta)
                return True
            verdict = Judge(driver.now()).expired(delivery)
        except Exception as error:
            why = "Its fields don't fit the worker's class."
            verdict = Judge(driver.now()).unknown(delivery, why, str(error))
        held.judge(index, verdict)
        return False

    def _ack(self, ending: Succeeded) -> None:
        held, spec, invocation = self._job.held, self._job.handler.spec, self.invocation
        follow_ups = ending.follow_ups
        for at, index in enumerate(self._indexes):
            if not (follow_ups or spec.keep_result):
                held.marks[index] = DONE
                continue
            delivery = invocation.deliveries[at]
            verdict = Verdict(Action.ACK, delivery.seq, follow_ups=follow_ups)
            follow_ups = []
            if spec.keep_result:
                attempt, members = delivery.history.attempts + 1, invocation.metas[at].members
                value, error = Raw(ending.result), ending.result_error
                verdict.id, verdict.keep = delivery.envelope.id, spec.keep_result
                verdict.result = encode(
                    KeptResult(spec.name, held.queue, attempt, value, error, members)
                )
            held.judge(index, verdict)
