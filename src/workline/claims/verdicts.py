"""The policy: what becomes of a message that didn't simply succeed, and what is logged about it.

Log lines name a message by type and id, and never show its fields.
"""

import logging
import random
from collections.abc import Callable
from traceback import format_exception

from msgspec import Struct, json
from msgspec.structs import replace

from workline import envelope
from workline.claims.opened import Delivery
from workline.drivers.records import Action, Verdict
from workline.history import MAX_CRASHES, History
from workline.system.processes import describe_exit
from workline.units import Duration, format_duration, seconds

log = logging.getLogger("workline")

#: How long a message waits for a worker that knows its type and shape.
UNKNOWN_FOR = 24 * 3600
#: How long one message may keep its queue paused before others get their turn.
PAUSING_FOR = 3600

Backoff = Duration | Callable[[int], Duration]


def default_backoff(attempt: int) -> float:
    """1 s, doubling up to an hour, less up to a quarter so that retries spread out."""
    return min(2.0 ** min(attempt - 1, 12), 3600) * random.uniform(0.75, 1)


class Retries(Struct, frozen=True):
    """How often, and how soon, a handler's messages are tried."""

    max_attempts: int = 20
    backoff: Backoff = default_backoff

    def delay(self, attempt: int) -> float:
        """The seconds to wait after this attempt has failed."""
        try:
            wait = self.backoff(attempt) if callable(self.backoff) else self.backoff
            return seconds(wait, "The backoff")
        except Exception:
            log.exception("A handler's backoff= failed, so the default is used.")
            return default_backoff(attempt)


class Trouble(Struct):
    """An error as it is stored."""

    error: str
    traceback: str = ""

    @classmethod
    def of(cls, exception: BaseException) -> "Trouble":
        """Describe an exception."""
        try:
            text = str(exception)
        except Exception:
            text = ""
        name = type(exception).__name__
        return cls(f"{name}: {text}" if text else name, "".join(format_exception(exception)))

    @classmethod
    def of_crash(cls, exit_code: int, stacks: str) -> "Trouble":
        """Describe a process that has ended under a message."""
        return cls(f"Its process {describe_exit(exit_code)}.", stacks)

    @classmethod
    def of_timeout(cls, timeout: float | None, stacks: str) -> "Trouble":
        """Describe a handler that was stopped for its timeout."""
        return cls(f"TimeoutError: The handler timed out after {timeout:g} s.", stacks)

    def __post_init__(self) -> None:
        self.error = _storable(self.error, 2_000)
        self.traceback = _storable(self.traceback, 20_000)


def _storable(text: str, longest: int) -> str:
    if len(text) > longest:
        text = f"{text[: longest // 2 - 4]} [...] {text[4 - longest // 2 :]}"
    return text.encode(errors="backslashreplace").decode()


class Judge:
    """Makes verdicts at one moment, and logs them."""

    def __init__(self, now: float, exception: BaseException | None = None) -> None:
        self._now = now
        self._exception = exception

    def raised(self, delivery: Delivery, trouble: Trouble, retries: Retries | None) -> Verdict:
        """Use an attempt, and retry if any is left. With no `retries`, fail at once."""
        history = self._after_running(delivery, trouble, attempts=1)
        attempt = history.attempts
        if retries is None or attempt >= retries.max_attempts:
            self._log(delivery, f"failed on attempt {attempt}, and is kept", trouble)
            return _verdict(Action.FAIL, delivery, history)
        delay = retries.delay(attempt)
        news = f"failed on attempt {attempt} of {retries.max_attempts}"
        self._log(delivery, f"{news}, and runs again in {format_duration(delay)}", trouble)
        return _verdict(Action.RETRY, delivery, history, delay=delay)

    def snoozed(self, delivery: Delivery, delay: float) -> Verdict:
        """Run it later, using no attempt."""
        return _verdict(Action.RETRY, delivery, self._after_running(delivery), delay=delay)

    def paused(self, delivery: Delivery, duration: float) -> Verdict:
        """Pause its queue, and leave it at the head unless it has been doing this for an hour."""
        since = delivery.history.pausing_since or self._now
        history = replace(self._after_running(delivery), pausing_since=since)
        delay = duration + max(duration, 60) if self._now - since >= PAUSING_FOR else 0.0
        news = f"paused the queue for {format_duration(duration)}"
        self._log(delivery, news, level=logging.WARNING)
        return _verdict(Action.RETRY, delivery, history, delay=delay, pause=duration)

    def split(self, delivery: Delivery) -> Verdict:
        """Run it again as a batch of its own, using no attempt."""
        return _verdict(Action.RETRY, delivery, replace(delivery.history, single=True))

    def suspected(self, delivery: Delivery) -> Verdict:
        """Its process died with other messages in it, so it runs alone next."""
        return _verdict(Action.RETRY, delivery, replace(delivery.history, suspect=True))

    def crashed(self, delivery: Delivery, trouble: Trouble, *, isolated: bool = False) -> Verdict:
        """Its process died while it alone was running."""
        crashes = delivery.history.crashes + 1
        history = replace(
            self._after_running(delivery, trouble), crashes=crashes, suspect=not isolated
        )
        if crashes >= MAX_CRASHES:
            self._log(delivery, f"crashed its process {crashes} times, and has failed", trouble)
            return _verdict(Action.FAIL, delivery, history)
        self._log(delivery, f"crashed its process ({crashes} of {MAX_CRASHES})", trouble)
        return _verdict(Action.RETRY, delivery, history)

    def released(self, delivery: Delivery, delay: float = 0.0) -> Verdict:
        """A plain value comes back, and counts its deliveries."""
        history = self._after_running(delivery, attempts=1)
        return _verdict(Action.RETRY, delivery, history, delay=delay)

    def expired(self, delivery: Delivery) -> Verdict:
        """It was not started in time."""
        verdict = self.refused(delivery, "It expired before a worker could start it.")
        verdict.breaks_group = True
        return verdict

    def refused(self, delivery: Delivery, why: str) -> Verdict:
        """Fail it without running it."""
        trouble = Trouble(why)
        self._log(delivery, "has failed, and is kept", trouble)
        return _verdict(
            Action.FAIL, delivery, self._after_running(delivery, trouble), started=False
        )

    def unhandled(self, delivery: Delivery) -> Verdict:
        """Nothing here takes a message of its name."""
        match delivery.envelope.name:
            case envelope.UNREADABLE:
                return self.refused(delivery, "It is unreadable: its bytes are not an envelope.")
            case envelope.BADLY_SIGNED:
                return self.refused(
                    delivery, "Its signature is missing or wrong. Check the sender's secret."
                )
            case envelope.NEWER:
                return self.unknown(delivery, "Its envelope has a newer format. Upgrade workline.")
            case envelope.VALUE:
                return self.unknown(delivery, "It is a plain value, for Queue.take or Queue.claim.")
        return self.unknown(delivery, "The worker has no handler for its type.")

    def unknown(self, delivery: Delivery, why: str, detail: str = "") -> Verdict:
        """Leave it for a worker that knows it, using no attempt. `detail` is stored, not logged."""
        since = delivery.history.unknown_since or self._now
        waited = self._now - since
        history = replace(
            delivery.history,
            error=_storable(f"{why} {detail}".strip(), 2_000),
            traceback="",
            error_at=self._now,
            unknown_since=since,
        )
        if waited >= UNKNOWN_FOR:
            self._log(delivery, "has failed after 24 h with no worker that knows it", Trouble(why))
            return _verdict(Action.FAIL, delivery, history, started=False)
        if delivery.history.unknown_since is None:
            self._log(delivery, "waits for a worker that knows it", Trouble(why), logging.WARNING)
        delay = min(max(1.0, waited / 4), 60.0)
        return _verdict(Action.RETRY, delivery, history, delay=delay, started=False)

    def _after_running(
        self, delivery: Delivery, trouble: Trouble | None = None, attempts: int = 0
    ) -> History:
        before = delivery.history
        return History(
            attempts=before.attempts + attempts,
            crashes=before.crashes,
            single=before.single,
            error=trouble.error if trouble else before.error,
            traceback=trouble.traceback if trouble else before.traceback,
            error_at=self._now if trouble else before.error_at,
        )

    def _log(
        self,
        delivery: Delivery,
        news: str,
        trouble: Trouble | None = None,
        level: int = logging.ERROR,
    ) -> None:
        if trouble and not self._exception:
            news = f"{news}: {trouble.error}\n{trouble.traceback}".rstrip()
        about = {
            "message_type": delivery.envelope.name,
            "message_id": delivery.envelope.id,
            "queue": delivery.queue,
        }
        # Error trackers group records by their template, so that holds the type and the verb.
        name, _, id = delivery.envelope.label.rpartition(" ")
        verb, _, rest = news.partition(" ")
        template = f"{name.replace('%', '%%')} %s on %s {verb} %s"
        log.log(level, template, id, delivery.queue, rest, exc_info=self._exception, extra=about)


def _verdict(
    action: Action,
    delivery: Delivery,
    history: History,
    *,
    delay: float = 0.0,
    pause: float = 0.0,
    started: bool = True,
) -> Verdict:
    id, stored = delivery.envelope.id, json.encode(history)
    return Verdict(action, delivery.seq, 1, started, id, stored, delay, pause)
