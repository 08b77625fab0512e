"""Hints from polling the tubes' counts.

The protocol's only way to wait is a blocking reserve. That would take a job from every other
client on behalf of a process that may be busy, stalled or no longer asking.
"""

import threading
import time
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from workline.drivers.beanstalkd.address import Address
from workline.drivers.beanstalkd.link import Link, deadline_from_now
from workline.drivers.beanstalkd.reports import TubeReport, on_tubes
from workline.drivers.hints import Hints
from workline.errors import BackendError

#: The pause between polls, just after a change and after a quiet while.
_BRISK, _SLOW = 0.002, 0.03
_PER_TUBE = 0.005
_RECONNECT = 0.25
#: Polling stops when nobody has asked for hints for this long.
_UNWANTED = 3.0


class TubeWatch(Hints):
    """A thread that polls, for as long as someone asks for hints."""

    def __init__(self, address: Address, queues: Sequence[str]) -> None:
        super().__init__(queues)
        self._address = address
        self._tubes = {queue: address.tube(queue) for queue in queues}
        self._interest = threading.Condition()
        self._asked_at = time.monotonic()
        self._link: Link | None = None
        self._seen: dict[str, TubeReport] = {}
        threading.Thread(target=self._run, name="workline-watch", daemon=True).start()

    def descriptors(self) -> Sequence[int]:
        self._note_interest()
        return super().descriptors()

    def collect(self) -> Iterable[str]:
        self._note_interest()
        return super().collect()

    def close(self) -> None:
        super().close()
        self._note_interest()

    def _note_interest(self) -> None:
        with self._interest:
            self._asked_at = time.monotonic()
            self._interest.notify()

    def _wanted(self) -> bool:
        return self.closed or time.monotonic() - self._asked_at < _UNWANTED

    def _run(self) -> None:
        pause, slow = _BRISK, max(_SLOW, _PER_TUBE * len(self._tubes))
        while not self.closed:
            try:
                pause = _BRISK if self._poll() else min(pause * 1.25, slow)
                self.live = True
            except BackendError:
                pause, self.live = _RECONNECT, False
            time.sleep(pause)
            with self._interest:
                self._interest.wait_for(self._wanted)
        if self._link:
            self._link.close()

    def _poll(self) -> bool:
        """Give the hints that are due, and return whether any tube has changed."""
        if self._link is None or self._link.closed:
            self._link = Link(self._address, deadline_from_now())
        self._link.deadline = deadline_from_now()
        reports = on_tubes(self._link, self._tubes.values())
        before = self._seen
        self._seen = {
            queue: replace(report, pause_time_left=0)
            for queue, report in zip(self._tubes, reports, strict=True)
        }
        self.hint(
            queue
            for queue, report in self._seen.items()
            if report.claimable or _waits(report) != _waits(before.get(queue, TubeReport()))
        )
        return self._seen != before


def _waits(report: TubeReport) -> tuple[int, int]:
    """What changes when the next delay or the pause may end sooner."""
    return report.current_jobs_delayed, report.pause
