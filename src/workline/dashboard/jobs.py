"""Changes to many messages, which go on after the request that began them."""

import logging
import secrets
import threading
from collections.abc import Callable

from workline.errors import UsageError, WorklineError
from workline.operations import Progress

log = logging.getLogger("workline")

#: A request waits this long for its job, so that a small one is simply done.
_PATIENCE = 1.5
_REMEMBERED = 50


class Job:
    """One change. `count` is how many messages it reached, once it has ended well."""

    def __init__(self, change: str, work: Callable[[Progress], int]) -> None:
        self.id = secrets.token_hex(6)
        self.change = change
        self.done = self.total = self.count = 0
        self.error = ""
        self.thread = threading.Thread(
            target=self._run, args=(work,), name="workline-change", daemon=True
        )

    @property
    def running(self) -> bool:
        """Whether it has yet to end."""
        return self.thread.is_alive()

    def _run(self, work: Callable[[Progress], int]) -> None:
        try:
            self.count = work(self._progress)
        except WorklineError as error:
            self.error = str(error)
        except Exception:
            log.exception("The dashboard failed to %s messages.", self.change)
            self.error = "The dashboard's log has the cause."

    def _progress(self, done: int, total: int) -> None:
        self.done, self.total = done, total


class Jobs:
    """Runs one job at a time, and remembers how the last ones ended."""

    def __init__(self, on_end: Callable[[], None]) -> None:
        self._on_end = on_end
        self._jobs: list[Job] = []
        self._lock = threading.Lock()

    def run(self, change: str, work: Callable[[Progress], int]) -> Job:
        """Start a job, and wait a moment for its end."""
        with self._lock:
            if self.to_show(None):
                raise UsageError("Another change is still under way. Try again once it has ended.")
            job = Job(change, work)
            job.thread.start()
            self._jobs = [*self._jobs[-_REMEMBERED:], job]
        job.thread.join(_PATIENCE)
        self._on_end()
        return job

    def to_show(self, asked: str | None) -> Job | None:
        """The job that is running, or else the one with this id."""
        return next((job for job in self._jobs[::-1] if job.running or job.id == asked), None)
