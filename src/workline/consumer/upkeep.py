"""The pump's regular chores: leases, recovery, schedules and the worker's presence."""

import logging
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from math import inf

from workline.backend import Backend
from workline.claims.recovery import Sweeper
from workline.consumer.held import Held
from workline.drivers.base import Driver
from workline.drivers.membership import refuse_lone_shard
from workline.drivers.records import Limits
from workline.errors import BackendError
from workline.forecast.presence import BEAT, Presence, Running
from workline.scheduler import Schedule, Scheduler

log = logging.getLogger("workline")


class Upkeep:
    """Does each chore when it is due, and keeps track of outages."""

    def __init__(
        self,
        backend: Backend,
        driver: Driver,
        declared: Mapping[str, Limits],
        schedules: Iterable[Schedule],
        presence: Presence | None,
    ) -> None:
        self._driver = driver
        self._lease = backend.lease
        self._undeclared = dict(declared)
        self._sweeper = Sweeper(driver, backend.lease)
        self._scheduler = Scheduler(backend, driver, schedules)
        self._presence = presence
        self._presence_at = 0.0 if presence else inf
        self._renew_at = 0.0
        #: No claim's lease can run out before this monotonic time.
        self.leased_until = 0.0
        self._schedules_at = 0.0
        self._ticks_refused = False
        #: Whether the backend has ever answered.
        self.connected = False
        #: When the present outage began, on the monotonic clock.
        self.outage_since: float | None = None

    @property
    def due(self) -> float:
        """The monotonic time of the next chore."""
        return min(self._renew_at, self._sweeper.due, self._schedules_at, self._presence_at)

    def connect(self) -> None:
        """Make sure that the backend answers, and store the queues' settings."""
        self._driver.warnings()
        refuse_lone_shard(self._driver)
        for queue, limits in list(self._undeclared.items()):
            self._driver.configure(queue, "declared", limits)
            del self._undeclared[queue]
        self.connected = True

    def renew(self, tokens: list[str], now: float) -> list[str]:
        """Renew these claims if it is time to, and return the ones that turn out to be lost."""
        if now < self._renew_at:
            return []
        lost = self._driver.renew(tokens, self._lease) if tokens else []
        self._renew_at = now + self._lease / 3
        if not lost:
            self.leased_until = now + self._lease
        return lost

    def do_chores(self, now: float) -> set[str]:
        """Do what else is due, and return the queues that got messages back."""
        if now >= self._schedules_at:
            # Looking again each second follows a wall clock that is set forward.
            self._schedules_at = now + min(self._send_ticks(), 1.0)
        self._hold_off_if_away(now)
        return self._sweeper.sweep()

    def show_presence(self, claims: Iterable[Held], now: float) -> None:
        """Tell operators what the worker is running, if it is time to."""
        if self._presence and now >= self._presence_at:
            self._presence_at = now + BEAT
            to_wall = self._driver.now() - now
            running = [
                Running(each.name, each.id, held.queue, held.began + to_wall)
                for held in claims
                for each in held.running()
            ]
            with suppress(BackendError):  # A full backend refuses it, and must still be drained.
                self._presence.publish(running)

    def leave(self) -> None:
        """Withdraw the worker's presence, unless that means waiting for the backend."""
        if self._presence and self.connected and self.outage_since is None:
            with suppress(BackendError):
                self._presence.withdraw()

    def failed(self, error: BackendError) -> float:
        """Note that the backend has failed, and return how long to wait before trying again."""
        now = time.monotonic()
        if self.outage_since is None:
            self.outage_since = now
            log.error("The backend is unavailable, and this worker waits for it: %s", error)
        self._renew_at = 0.0
        self._sweeper.hold_off()
        return min(max(0.05, (now - self.outage_since) / 4), 1.0, self._lease / 4)

    def succeeded(self, began: float) -> None:
        """Note that a round of calls, begun at this monotonic time, has gone through."""
        self._hold_off_if_away(began)
        if self.outage_since is not None:
            log.warning("The backend is back after %.1f s.", time.monotonic() - self.outage_since)
        self.outage_since = None

    def _hold_off_if_away(self, began: float) -> None:
        """A frozen backend fails no call, but answers late, and leases run out meanwhile."""
        if self.outage_since is not None or time.monotonic() - began > max(self._lease / 3, 0.25):
            self._sweeper.hold_off()

    def _send_ticks(self) -> float:
        """Send what schedules are due, and return the seconds until the next."""
        try:
            wait = self._scheduler.send_due()
        except BackendError as error:
            self._driver.notes("worker", "")  # If it answers, it is only full, and needs draining.
            if not self._ticks_refused:
                log.error("Schedules can't send for now: %s", error)
            self._ticks_refused = True
            return inf
        self._ticks_refused = False
        return wait
