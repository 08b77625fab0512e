"""What has happened to a message so far. Drivers store it beside the envelope, as JSON."""

from msgspec import Struct, json

#: A message fails at this many crashes.
MAX_CRASHES = 3


class History(Struct, frozen=True, omit_defaults=True, gc=False):
    """A message's attempts and its last error. Times are Unix seconds."""

    attempts: int = 0
    #: How often its process died while it alone was running.
    crashes: int = 0
    #: It may have killed its process, so it must run with nothing beside it.
    suspect: bool = False
    #: Its batch raised, so it must be a batch of its own.
    single: bool = False
    error: str = ""
    traceback: str = ""
    error_at: float | None = None
    #: Since when no worker has been able to read it.
    unknown_since: float | None = None
    #: Since when it has done nothing but pause its queue.
    pausing_since: float | None = None


BLANK = History()


def read_history(data: bytes) -> History:
    """Decode a stored history, which is empty for a new message."""
    return _decode(data) if data else BLANK


_decode = json.Decoder(History).decode
