"""Bringing back the messages of claims whose lease has run out. Any consumer does it for all."""

import logging
import os
import time

from workline import envelope
from workline.claims.opened import Delivery, Opened, in_order
from workline.claims.verdicts import Judge, Trouble
from workline.drivers.base import Driver
from workline.drivers.records import Claim, Settlement, Verdict
from workline.errors import BackendError

log = logging.getLogger("workline")

#: Ends the token of a claim that was the only one in its process.
ALONE = "!"

_VANISHED = Trouble("Its worker died or stopped answering while it ran alone.")


def new_owner() -> str:
    """Make a prefix for tokens that no other process uses."""
    return os.urandom(10).hex()


def lapsed(judge: Judge, token: str, delivery: Delivery) -> Verdict:
    """Judge a message of a dead claim, when nobody knows whether it was running."""
    if delivery.envelope.name == envelope.VALUE:
        return judge.released(delivery)
    if token.endswith(ALONE) and delivery.history.suspect:
        return judge.crashed(delivery, _VANISHED)
    return judge.suspected(delivery)


class Sweeper:
    """Looks for expired claims now and then, but not just after an outage."""

    def __init__(self, driver: Driver, lease: float) -> None:
        self._driver = driver
        self._lease = lease
        #: The monotonic time of the next sweep.
        self.due = 0.0
        self._ahead = 0.0

    def hold_off(self) -> None:
        """Give the other workers time to renew: the backend may have been away for them too."""
        self.due = time.monotonic() + self._lease

    def sweep(self) -> set[str]:
        """Recover expired claims if it is time to, and return their queues."""
        began = time.monotonic()
        ahead = self._driver.now() - time.time()  # A test may move the memory backend's clock.
        if began < self.due and ahead - self._ahead < 1:
            return set()
        self._ahead = ahead
        self.due = began + min(1.0, self._lease / 4)
        try:
            claims = self._driver.abandoned()
        except BackendError:
            self.hold_off()
            raise
        if claims and time.monotonic() - began > max(self._lease / 3, 0.25):
            self.hold_off()
            return set()
        if claims:
            self.due = 0.0  # There may be more.
        return {claim.queue for claim in claims if self._recover(claim)}

    def _recover(self, claim: Claim) -> bool:
        opened, judge = Opened(claim, None), Judge(self._driver.now())
        count = len(opened.seqs)
        verdicts = [lapsed(judge, claim.token, opened.delivery(index)) for index in range(count)]
        settlement = Settlement(claim.token, in_order(verdicts), if_expired=True)
        if self._driver.exchange(claim.queue, [settlement]).lost:
            return False
        log.warning("Recovered %d message(s) on %s whose lease had run out.", count, claim.queue)
        return True
