"""Taking messages through a consumer's own steps, one call at a time and with no threads."""

import time
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count
from typing import Literal

from msgspec import Struct

from workline import units
from workline.backend import Backend
from workline.claims.recovery import new_owner
from workline.consumer.board import Board
from workline.consumer.calls import Call
from workline.consumer.dispatch import Dispatcher
from workline.consumer.endings import Paused, Snoozed, ending_for
from workline.consumer.held import Held
from workline.consumer.invoking import Invocation
from workline.consumer.jobs import Job, Setting
from workline.consumer.lanes import Lanes
from workline.drivers.records import Action, Verdict, Want
from workline.handling.registry import Registry
from workline.history import BLANK, read_history
from workline.message import Message

Outcome = Literal["done", "retry", "failed", "snoozed", "paused", "split"]


class Run(Struct, frozen=True):
    """One message's turn with its handler."""

    message: Message
    id: str
    attempt: int
    #: "split" means that its batch raised, so that it runs again alone.
    outcome: Outcome
    #: What the handler raised.
    error: BaseException | None = None


class Unhandled(AssertionError):
    """A drain met a message that no handler of the app can take."""


class Drain:
    """Hands out calls until its queues have nothing ready. Its user makes each within `watch`."""

    def __init__(
        self,
        backend: Backend,
        registry: Registry,
        queues: Callable[[], Sequence[str]],
        raises: bool,
        limit: int,
    ) -> None:
        self.runs: list[Run] = []
        self._backend = backend
        self._handlers = registry.handlers
        self._queues = queues
        self._raises = raises
        self._limit = units.whole(limit, "limit=")
        self._board = Board(new_owner(), 1)
        self._numbers = count(1)
        self._errors: dict[int, BaseException] = {}
        self.setting = Setting(backend.driver, backend.packer, self._board, registry.middleware, ())
        self._line = line = Lanes(self.setting, range(1), lambda: None)
        self._dispatcher = Dispatcher(self.setting, self._handlers, line, line)
        self.setting.recall = self._dispatcher.recall

    def calls(self) -> Generator[tuple[Job, Call], None, None]:
        """Yield each call that has begun. Closing it gives back what is claimed."""
        found = True
        while found:
            found = False
            for queue in self._queues():
                if held := self._claim(queue):
                    found = True
                    try:
                        yield from self._calls_of(held)
                    finally:
                        verdicts = self._settle(held)
                    self._refuse_unhandled(held, verdicts)
                    self._refuse_endless()

    @contextmanager
    def watch(self, job: Job, call: Call) -> Iterator[Invocation]:
        """Give a call's exception its verdict, and let it through if the test should see it."""
        try:
            yield call.invocation
        except (Exception, SystemExit) as error:  # Not `pytest.fail`, nor an interruption.
            call.fail(error)
            self._errors |= dict.fromkeys((job.index, *job.more), error)
            if self._raises and not isinstance(ending_for(error), Snoozed | Paused):
                error.add_note(f"While handling {job.held.envelopes[job.index].label}.")
                raise

    def _claim(self, queue: str) -> Held | None:
        batches = [handler.batch or 1 for handler in self._handlers.values()]
        token = self._board.reserve(0, next(self._numbers), alone=False)
        # With no slack, a rate limit's window ends exactly a period later.
        want = Want(token, max(batches, default=1), self._backend.lease, slack=0.0)
        claim = self._backend.driver.exchange(queue, [], want).claim
        return Held(claim, self._backend.signer, self._board, 0, 0.0) if claim else None

    def _calls_of(self, held: Held) -> Iterator[tuple[Job, Call]]:
        self._errors = {}
        # Only the first call is made, so that what it sends takes its due place before the next.
        self._dispatcher.dispatch(held, len(held.envelopes), most_calls=1)
        while self._line.jobs:
            job = self._line.jobs.popleft()
            if (call := Call(self.setting, job, 0)).begin():
                yield job, call

    def _settle(self, held: Held) -> dict[int, Verdict]:
        """Report the claim and note its runs. Returns the verdicts by index."""
        held.give_back_the_rest()
        settlements = [report.settlement] if (report := held.report(time.monotonic())) else []
        self._backend.driver.exchange(held.queue, settlements)
        verdicts = {
            index: verdict
            for settlement in settlements
            for verdict in settlement.verdicts
            if verdict.started or verdict.action != Action.RETURN
            for index, seq in enumerate(held.seqs)
            if verdict.seq <= seq < verdict.seq + verdict.count
        }
        for index, verdict in sorted(verdicts.items()):
            if verdict.started and verdict.action != Action.RETURN:
                each, error = held.envelopes[index], self._errors.get(index)
                message = self._handlers[each.name].decode(each.body)
                attempt = held.histories.get(index, BLANK).attempts + 1
                outcome = _outcome(verdict, attempt, error)
                self.runs.append(Run(message, each.id, attempt, outcome, error))
        return verdicts

    def _refuse_unhandled(self, held: Held, verdicts: Mapping[int, Verdict]) -> None:
        for index, verdict in verdicts.items():
            expired = verdict.breaks_group
            if self._raises and not (verdict.started or expired):
                raise Unhandled(
                    f"{held.envelopes[index].label} on {held.queue} was not handled. "
                    f"{read_history(verdict.history).error} Import the module with its handler, "
                    "or name only the other queues: drain('email')."
                )

    def _refuse_endless(self) -> None:
        if len(self.runs) > self._limit:
            raise AssertionError(
                f"The drain is past {self._limit:,} runs, the last of {self.runs[-1].message!r}. "
                "If no handler sends or snoozes without end, give a higher limit=."
            )


def _outcome(verdict: Verdict, attempt: int, error: BaseException | None) -> Outcome:
    if error is None:
        return "done"
    match ending_for(error):
        case Snoozed():
            return "snoozed"
        case Paused():
            return "paused"
    if verdict.action == Action.FAIL:
        return "failed"
    return "retry" if read_history(verdict.history).attempts == attempt else "split"
