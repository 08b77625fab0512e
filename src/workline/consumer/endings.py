"""How a handler's call ended, in a form that can cross from an isolated child."""

from msgspec import Struct

from workline.claims.verdicts import Trouble
from workline.drivers.records import Entry
from workline.handling.control import PauseQueue, Reject, Snooze


class Succeeded(Struct, tag=True):
    """It returned."""

    follow_ups: list[Entry] = []
    #: Its return value as JSON, or why that can't be kept. Only with `keep_result`.
    result: bytes = b"null"
    result_error: str = ""


class Raised(Struct, tag=True):
    """It raised an exception, or timed out."""

    trouble: Trouble
    rejected: bool = False


class Snoozed(Struct, tag=True):
    """It raised `Snooze`."""

    delay: float


class Paused(Struct, tag=True):
    """It raised `PauseQueue`."""

    duration: float


class Crashed(Struct, tag=True):
    """Its isolated child died."""

    trouble: Trouble


class Late(Struct, tag=True):
    """It missed its place under the rate limit, and did not start."""


Ending = Late | Succeeded | Raised | Snoozed | Paused | Crashed


def ending_for(exception: BaseException) -> Ending:
    """Say what an exception from a handler means."""
    cause = exception
    while isinstance(cause, BaseExceptionGroup) and len(cause.exceptions) == 1:
        cause = cause.exceptions[0]  # A task group wraps even a lone exception.
    if isinstance(cause, Snooze):
        return Snoozed(cause.delay)
    if isinstance(cause, PauseQueue):
        return Paused(cause.duration)
    if isinstance(cause, Reject):
        return Raised(Trouble.of(cause), rejected=True)
    return Raised(Trouble.of(exception))
