"""Changes to many messages, which go on after the request that began them."""

import logging
import secrets
import threading
from collections.abc import Callable

from workline.errors import UsageError, WorklineError
from workline.operations import OnProgress

log = logging.getLogger("workline")

#: A request waits this long for its errand, so that a small one is simply done.
_PATIENCE = 1.5
_REMEMBERED = 50


class Errand:
    """One change. `count` is how many messages it reached, once it has ended well."""

    def __init__(self, change: str, work: Callable[[OnProgress], int]) -> None:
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

    def _run(self, work: Callable[[OnProgress], int]) -> None:
        try:
            self.count = work(self._progress)
        except WorklineError as error:
            self.error = str(error)
        except Exception:
            log.exception("The dashboard failed to %s messages.", self.change)
            self.error = "The dashboard's log has the cause."

    def _progress(self, done: int, total: int) -> None:
        self.done, self.total = done, total


class Errands:
    """Runs one errand at a time, and remembers how the last ones ended."""

    def __init__(self, on_end: Callable[[], None]) -> None:
        self._on_end = on_end
        self._errands: list[Errand] = []
        self._lock = threading.Lock()

    def run(self, change: str, work: Callable[[OnProgress], int]) -> Errand:
        """Start an errand, and wait a moment for its end."""
        with self._lock:
            if self.to_show(None):
                raise UsageError("Another change is still under way. Try again once it has ended.")
            errand = Errand(change, work)
            errand.thread.start()
            self._errands = [*self._errands[-_REMEMBERED:], errand]
        errand.thread.join(_PATIENCE)
        self._on_end()
        return errand

    def to_show(self, asked: str | None) -> Errand | None:
        """The errand that is running, or else the one with this id."""
        return next(
            (errand for errand in self._errands[::-1] if errand.running or errand.id == asked), None
        )
