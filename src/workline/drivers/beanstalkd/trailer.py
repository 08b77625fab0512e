"""The trailer, which follows a job's payload when the message has a history.

It is two lines: a `Tag`, then the history. After a payload that other clients may read as JSON,
those lines are spelt in JSON's four whitespace characters, so the job stays the same JSON to them.
"""

from itertools import product

from msgspec import Struct, json
from msgspec.structs import replace

from workline.history import read_history

VERSION = 1

#: What a send leaves free in a job, for a trailer with the start of an error.
_ROOM = 400
_MARK = b'\n{"workline":'
_BLANKS = b" \t\n\r"
_SPELLINGS = [bytes(four) for four in product(_BLANKS, repeat=4)]
_DIGITS = bytes.maketrans(_BLANKS, b"0123")


class Tag(Struct, omit_defaults=True, gc=False):
    """What a message would otherwise lose by becoming a new job."""

    workline: int
    id: str = ""
    #: The server's priority number that it was first put with.
    pri: int = 0
    since: int = 0
    #: It was stored as failed. If it isn't buried, it has been kicked, and starts afresh.
    failed: bool = False
    #: The length of the history.
    size: int = 0


def room(blank: bool) -> int:
    """The least space that a trailer needs."""
    return _ROOM * 4 if blank else _ROOM


def attach(payload: bytes, tag: Tag, history: bytes, blank: bool, limit: int) -> bytes | None:
    """Make a body of at most `limit` bytes, cutting the traceback and then the error to fit."""
    space = (limit - len(payload)) // (4 if blank else 1)
    while True:
        trailer = b"\n%b\n%b" % (json.encode(replace(tag, size=len(history))), history)
        if len(trailer) <= space:
            return payload + (_spell(trailer) if blank else trailer)
        if (shorter := _shorten(history)) is None:
            return None
        history = shorter


def detach(body: bytes) -> tuple[bytes, Tag | None, bytes]:
    """Split a body into payload, tag and history. A damaged trailer is part of the payload."""
    try:
        if (at := body.rfind(_MARK)) >= 0:
            trailer = body[at:]
        elif (at := body.rfind(_BLANK_MARK)) >= 0:
            trailer = int(body[at:].translate(_DIGITS), 4).to_bytes((len(body) - at) // 4)
        else:
            return body, None, b""
        line, _, history = trailer[1:].partition(b"\n")
        tag = json.decode(line, type=Tag)
    except (ValueError, OverflowError, RecursionError):
        return body, None, b""
    if tag.workline > VERSION:
        return body, tag, b""
    sound = tag.size == len(history) and 0 <= tag.pri < 2**32 and 0 <= tag.since < 2**34
    return (body[:at], tag, history) if sound else (body, None, b"")


def _spell(text: bytes) -> bytes:
    return b"".join([_SPELLINGS[byte] for byte in text])


_BLANK_MARK = _spell(_MARK)


def _shorten(stored: bytes) -> bytes | None:
    try:
        history = read_history(stored)
    except ValueError:
        return None
    if text := history.traceback:  # Its end says the most.
        kept = "[...]" + text[len(text) // 4 :] if len(text) > 100 else ""
        return json.encode(replace(history, traceback=kept))
    if text := history.error:
        return json.encode(replace(history, error=text[: len(text) * 3 // 4]))
    return None
