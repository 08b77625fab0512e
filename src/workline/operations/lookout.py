"""Forecasts for servers: many threads share one look, and an outage is an answer like any other."""

import threading
import time
from collections.abc import Sequence

from msgspec import Struct

from workline.drivers.base import Driver
from workline.errors import BackendError
from workline.forecast.forecaster import Forecaster, Reading
from workline.operations.finding import absence

#: A look is shared for this many seconds.
_FRESH = 0.5


class Look(Struct, frozen=True):
    """A reading, or else why there is none."""

    reading: Reading | None
    outage: str = ""
    #: As `Driver.shards` gives them. The reading leaves out what is on those that are down.
    shards: dict[str, str | None] = {}


class Lookout:
    """Looks at some queues, or else at all, for any number of threads."""

    def __init__(self, driver: Driver, queues: Sequence[str] | None = None) -> None:
        self._driver = driver
        self._queues = queues
        self._forecaster = Forecaster(driver)
        self._lock = threading.Lock()
        self._last = Look(None)
        self._fresh_until = 0.0

    def look(self) -> Look:
        """Return a look that ended within the last half second. It may wait for the backend."""
        with self._lock:
            if time.monotonic() >= self._fresh_until:
                self._last = self._read()
                self._fresh_until = time.monotonic() + _FRESH
            return self._last

    def forget(self) -> None:
        """After a change, have the next look show it."""
        with self._lock:
            self._fresh_until = 0.0

    def _read(self) -> Look:
        if missing := absence(self._driver):
            return Look(None, missing)
        shards: dict[str, str | None] = {}
        try:
            shards = self._driver.shards()  # First, so that the reading waits for no silent one.
            reading = self._forecaster.read(self._queues)
            lost_meanwhile = {where: why for where, why in self._driver.shards().items() if why}
        except BackendError as error:
            return Look(None, str(error), shards)
        return Look(reading, "", shards | lost_meanwhile)
