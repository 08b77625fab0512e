"""What a worker is doing, in memory that its supervisor and its forked children share.

It outlives the worker, so after a crash the supervisor knows what was running and what was done.
"""

import mmap
from array import array
from collections.abc import Iterator, Sequence
from enum import IntEnum
from typing import Final

from workline.claims.opened import MAX_CLAIM
from workline.claims.recovery import ALONE

# Each claimed message has a mark of one byte.
WAITING: Final = ord(".")
RUNNING: Final = ord("r")
#: Running in one call with others.
BATCHED: Final = ord("b")
#: To be acked, with nothing more.
DONE: Final = ord("d")
#: To be settled by a verdict that only the worker knows.
JUDGED: Final = ord("j")
#: To be given back unstarted.
UNSTARTED: Final = ord("u")
SETTLED: Final = ord("s")

_STOPPING, _PHASE, _FLAGS = range(3)


def _slots(lanes: int) -> int:
    """Room for a claim in each lane, and as many again whose settlement has yet to get through."""
    return 2 * lanes + 4


class Phase(IntEnum):
    """How far a worker has come."""

    STARTING = 0
    WORKING = 1
    #: It has been given a message.
    PROVEN = 2
    #: Its work has ended in good order: it was told to stop, or reached a limit.
    RETIRED = 3
    #: Its work has ended in good order, having emptied its queues.
    EMPTIED = 4


class Board:
    """A slot for each open claim, and a deadline for each lane."""

    def __init__(self, owner: str, lanes: int, memory: mmap.mmap | None = None) -> None:
        self.owner = owner
        self.slots = slots = _slots(lanes)
        rest = memoryview(mmap.mmap(-1, self.size(lanes)) if memory is None else memory)

        def carve(count: int) -> memoryview:
            nonlocal rest
            part, rest = rest[: 8 * count], rest[8 * count :]
            return part

        self._flags = carve(_FLAGS).cast("q")
        #: By lane, the monotonic time at which its process must be killed, or 0.
        self.deadlines = carve(lanes).cast("d")
        self._timed = carve(lanes).cast("q")
        # By slot. A number is 0 while the slot is free, and negative for a claim that is alone.
        self._numbers = carve(slots).cast("q")
        self._counts = carve(slots).cast("q")
        self._seqs = carve(slots * MAX_CLAIM).cast("q")
        self._marks = rest

    @staticmethod
    def size(lanes: int) -> int:
        """The bytes that a board needs."""
        slots = _slots(lanes)
        return 8 * (_FLAGS + 2 * lanes + 2 * slots) + 9 * slots * MAX_CLAIM

    @property
    def phase(self) -> Phase:
        """How far the worker has come."""
        return Phase(self._flags[_PHASE])

    @phase.setter
    def phase(self, phase: Phase) -> None:
        self._flags[_PHASE] = phase

    def stopping(self) -> bool:
        """Whether the worker has been told to stop."""
        return bool(self._flags[_STOPPING])

    def stop(self) -> None:
        """Tell the worker to stop."""
        self._flags[_STOPPING] = 1

    def reserve(self, slot: int, number: int, alone: bool) -> str:
        """Announce a claim before asking for it, and return its token."""
        self._counts[slot] = 0
        self._numbers[slot] = number = -number if alone else number
        return self._token(number)

    def fill(self, slot: int, seqs: Sequence[int]) -> memoryview:
        """List a claim's messages, and return their marks."""
        start, count = slot * MAX_CLAIM, len(seqs)
        self._seqs[start : start + count] = array("q", seqs)
        marks = self._marks[start : start + count]
        marks[:] = bytes([WAITING]) * count
        self._counts[slot] = count
        return marks

    def free(self, slot: int) -> None:
        """Forget a claim that has ended."""
        self._numbers[slot] = 0

    def time(self, lane: int, slot: int, index: int) -> None:
        """Say which message a lane's deadline will be for."""
        self._timed[lane] = slot * MAX_CLAIM + index

    def tokens(self) -> list[str]:
        """The open claims."""
        return [self._token(number) for number in self._numbers.tolist() if number]

    def marks(self) -> dict[tuple[str, int], int]:
        """The mark of each claimed message, by token and seq."""
        return {
            (self._token(number), self._seqs[at]): self._marks[at]
            for slot, number in enumerate(self._numbers.tolist())
            if number
            for at in range(slot * MAX_CLAIM, slot * MAX_CLAIM + self._counts[slot])
        }

    def overdue(self, now: float) -> Iterator[tuple[str, int]]:
        """The token and seq of each message that has run past its deadline."""
        for lane, deadline in enumerate(self.deadlines):
            if 0 < deadline <= now:
                at = self._timed[lane]
                yield self._token(self._numbers[at // MAX_CLAIM]), self._seqs[at]

    def _token(self, number: int) -> str:
        return f"{self.owner}.{abs(number)}{ALONE if number < 0 else ''}"
