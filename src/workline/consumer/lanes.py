"""Lanes call handlers, one job at a time each. They are `threads` or `tasks`."""

import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from workline.consumer.board import RUNNING, UNSTARTED
from workline.consumer.jobs import Job, Setting


class Lanes:
    """A line of jobs, to which subclasses add the lanes. Whoever pops a job owns its messages."""

    def __init__(self, setting: Setting, numbers: range, hungry: Callable[[], None]) -> None:
        self.numbers = numbers
        self.jobs: deque[Job] = deque()
        #: When the oldest job in line was offered, on the monotonic clock.
        self.offered_at = 0.0
        self._setting = setting
        self._hungry = hungry
        self._closed = False

    @property
    def idle(self) -> int:
        """How many lanes are waiting for a job, with none in line for them."""
        return 0

    def _wake(self) -> None:
        """Wake lanes for the jobs in line."""

    def offer(self, jobs: list[Job]) -> None:
        """Add jobs to the line."""
        if not self.jobs:
            self.offered_at = time.monotonic()
        self.jobs.extend(jobs)
        self._wake()

    def recall(self) -> set[str]:
        """Give back the jobs in line, and return their queues. It takes no lock."""
        queues = set()
        with suppress(IndexError):
            while job := self.jobs.popleft():
                queues.add(job.held.queue)
                for index in (job.index, *job.more):
                    job.held.marks[index] = UNSTARTED
        return queues


def begin_bare(job: Job) -> object:
    """Mark a bare job as running and return its message, or else None: it needs a `Call`."""
    if not job.bare:
        return None
    held = job.held
    held.marks[job.index] = RUNNING
    try:
        return job.handler.decode(held.envelopes[job.index].body)
    except Exception:
        return None  # The call meets the same error, and knows what to do.
