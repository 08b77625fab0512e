"""One append-only file that all of a run's processes write to.

A record is a single unbuffered write, so SIGKILL loses none. Its size divides a page's, so none
is torn. Times are on the monotonic clock, which the whole machine shares.
"""

import os
import struct
import time
from enum import IntEnum

from tests.chaos.messages import TYPES, Plain

_RECORD = struct.Struct("<BBHIqd40s")
_CODES = {cls: code for code, cls in enumerate(TYPES)}


class Event(IntEnum):
    """What a record says. Each has a type, a count, a pid, a number, a time and a tag."""

    #: A producer is about to send `count` messages from `number` on.
    TRIED = 0
    #: That send has returned. The tag is the first id.
    CONFIRMED = 1
    #: A handler has begun attempt `count`. The tag is the message's id, if it has a context.
    STARTED = 2
    #: It is about to return or raise. The tag is its follow-up's id, or its return value.
    RETURNED = 3
    RAISED = 4
    #: A supervisor or worker is up. The number is its parent's pid.
    BORN = 5
    #: It is being scheduled, and the backend is answering it: at once, or with a count, slowly.
    PULSE = 6
    #: A worker has ended in good order.
    LEFT = 7
    #: A fault has been caused. The tag is its name.
    FAULT = 8
    #: The process whose pid is `number` was sent SIGKILL, no sooner than this time.
    KILLED = 9
    #: A server was away from this time to the one in the tag.
    OUTAGE = 10
    #: In such a time, a connection of the process `number` broke. With 0, everyone's may have.
    CUT = 11
    #: Afterwards: this message had failed by crashes, and was retried.
    REVIVED = 12
    #: Afterwards: the tag is this message's kept result.
    RESULT = 13
    #: Afterwards: this message is sent to an empty backend, so nothing may turn it away.
    PROBE = 14


class Ledger:
    """Appends records, from any thread and on both sides of a fork."""

    def __init__(self, path):
        self._descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)

    def write(self, event, cls=Plain, number=0, count=0, tag="", *, at=None, pid=None):
        """Append one record, by default of this process and this moment."""
        at = time.monotonic() if at is None else at
        fields = event, _CODES[cls], count, pid or os.getpid(), number, at, tag.encode()
        os.write(self._descriptor, _RECORD.pack(*fields))

    def write_span(self, event, since, number=0):
        """Append a record of something that lasted from `since` until now."""
        self.write(event, number=number, tag=str(time.monotonic()), at=since)

    def close(self):
        os.close(self._descriptor)


def tally(path, event):
    """Yield how many records of an event there are so far, as often as asked."""
    total = 0
    with open(path, "rb") as file:
        while True:
            total += file.read()[:: _RECORD.size].count(event)
            yield total


def read(path):
    """Yield (event, type, number, count, tag, time, pid) in the order written."""
    events = list(Event)
    with open(path, "rb") as file:
        while block := file.read(_RECORD.size * 2**14):
            for event, code, count, pid, number, at, tag in _RECORD.iter_unpack(block):
                yield events[event], TYPES[code], number, count, tag.rstrip(b"\0").decode(), at, pid
