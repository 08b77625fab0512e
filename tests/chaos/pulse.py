"""Records when a process is in touch with the backend.

The promises' times hold while a process runs and its backend answers. Measuring that, instead of
guessing it from the faults, keeps the checker strict on an idle machine and right on a busy one.
"""

import os
import threading
import time

from tests.chaos.ledger import Event

PERIOD = 0.01
#: A wait of this part of a lease holds up acks, but is too short to endanger a renewal.
HARMLESS = 0.1
_CALLS = (
    "put",
    "exchange",
    "renew",
    "abandoned",
    "configure",
    "stats",
    "note",
    "notes",
    "warnings",
)


class Pulse:
    """Beats in the ledger, except while a driver call hangs or has just failed."""

    def __init__(self, ledger, driver, lease):
        self._ledger = ledger
        # After a failed call, a worker may pause this long before it tries again.
        self._pause = lease / 4
        self._slowest = HARMLESS * lease
        self._pid = None
        for name in _CALLS:
            setattr(driver, name, self._timed(getattr(driver, name)))

    def start(self):
        """Begin in this process, unless it has begun."""
        if self._pid != os.getpid():
            self._pid, self._calls, self._quiet_until = os.getpid(), {}, 0.0
            self._ledger.write(Event.BORN, number=os.getppid())
            threading.Thread(target=self._beat, daemon=True).start()

    def _timed(self, method):
        def call(*arguments, **options):
            self._calls[key := object()] = time.monotonic()
            try:
                return method(*arguments, **options)
            except Exception:
                self._quiet_until = time.monotonic() + self._pause
                raise
            finally:
                del self._calls[key]

        return call

    def _beat(self):
        while True:
            time.sleep(PERIOD)
            now = time.monotonic()
            oldest = min(self._calls.copy().values(), default=now)
            if now - oldest < self._slowest and now > self._quiet_until:
                self._ledger.write(Event.PULSE, count=now - oldest > PERIOD, at=now)
