"""The supervisor's dealings with the backend, in a thread that an outage may hold up."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from workline.consumer.plan import Plan
from workline.errors import BackendError
from workline.supervisor.relay import Relay
from workline.supervisor.remains import Remains

log = logging.getLogger("workline")

#: The backend counts as reachable for this long after it last answered.
_FRESH = 4.0


class Keeper:
    """Renews the living workers' claims, and settles those of the dead."""

    def __init__(self, plan: Plan, live_tokens: Callable[[], list[str]]) -> None:
        self._plan = plan
        self._live_tokens = live_tokens
        self._unsettled: deque[tuple[Relay, Remains]] = deque()
        self._nudge = threading.Event()
        self._answered_at: float | None = None
        threading.Thread(target=self._run, name="workline-keeper", daemon=True).start()

    @property
    def reachable(self) -> bool:
        """Whether the backend is answering."""
        answered_at = self._answered_at
        return answered_at is not None and time.monotonic() - answered_at < _FRESH

    @property
    def owes(self) -> bool:
        """Whether a dead worker's claims are still to be settled."""
        return any(remains.tokens for _, remains in list(self._unsettled))

    def bury(self, relay: Relay, remains: Remains) -> None:
        """Settle a dead worker's claims, as soon as the backend allows."""
        self._unsettled.append((relay, remains))
        self._nudge.set()

    def _run(self) -> None:
        interval = min(1.0, self._plan.backend.lease / 4)
        while True:
            self._nudge.clear()
            try:
                self._round()
                self._answered_at = time.monotonic()
            except BackendError:  # The workers log outages.
                self._answered_at = None
            except Exception:
                log.exception("The supervisor failed to look after its workers' claims.")
                with suppress(IndexError):
                    self._unsettled.popleft()  # Its lease will run out instead.
            self._nudge.wait(interval if self._answered_at else min(interval, 0.2))

    def _round(self) -> None:
        backend = self._plan.backend
        # A dead worker's claims are kept too, or another would recover them knowing less.
        tokens = [token for _, remains in list(self._unsettled) for token in remains.tokens]
        if tokens := tokens + self._live_tokens():
            backend.driver.renew(tokens, backend.lease)
        else:
            backend.driver.stats(self._plan.queues[:1])
        while self._unsettled:
            relay, remains = self._unsettled[0]
            relay.finish()
            if remains.tokens:
                remains.settle(backend.driver, self._plan.registry.handlers)
            self._unsettled.popleft()
