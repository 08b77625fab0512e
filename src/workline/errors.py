"""Every exception that workline raises. Each says what happened, to what, and what to do."""

from collections.abc import Sequence


class WorklineError(Exception):
    """The base of every error that workline raises."""

    #: When `send_many` or `put_many` fails part-way, the ids of what it had already stored.
    sent: Sequence[str] = ()


class UsageError(WorklineError, ValueError):
    """An option, name, URL or declaration is wrong. Nothing was changed."""


class Unsupported(UsageError):
    """This backend or platform has no place for a feature. Nothing was changed."""


class InvalidMessage(WorklineError, ValueError):
    """A message would not read back as it was sent, so it was not sent."""


class BackendError(WorklineError):
    """The backend can't be used as it is set up: a wrong password, a newer format, eviction."""


class Unavailable(BackendError):
    """The backend is down, silent, locked or full. The call may or may not have taken effect."""


class NotConfirmed(Unavailable):
    """A send was not confirmed. It may still have been stored, so sending again may repeat it."""


class NoResult(WorklineError):
    """A message has no return value to give: it is unfinished, failed, unknown or not kept."""


class MessageFailed(NoResult):
    """The message has failed, so it has no return value unless someone retries it."""


class NotFinished(NoResult, TimeoutError):
    """The message was still waiting or running when the wait for its result ended."""
