"""Backing off from workers that fail as they start."""

import signal
import time

from workline.consumer.board import Phase
from workline.supervisor.worker import Worker

#: A worker that dies this soon after its start, with no message to blame, failed to start.
_SETTLING_IN = 5.0
_LONGEST_BACKOFF = 30.0


class Restarts:
    """Counts failed starts in a row, and says when to try again."""

    def __init__(self) -> None:
        self.failures = 0
        self._start_at = 0.0

    @property
    def wait(self) -> float:
        """The seconds until a worker may be started."""
        return max(0.0, self._start_at - time.monotonic())

    def failed(self, started_at: float) -> None:
        """Count a failure. Workers that were started together, and fail together, count as one."""
        if started_at >= self._start_at or not self.failures:
            backoff = min(0.1 * 2 ** min(self.failures, 16), _LONGEST_BACKOFF)
            self.failures += 1
            self._start_at = time.monotonic() + backoff


def failed_to_start(worker: Worker, exit_code: int) -> bool:
    """Whether a worker died in a way that the next one probably will too."""
    phase, young = worker.board.phase, time.monotonic() - worker.started_at < _SETTLING_IN
    from_outside = exit_code == -signal.SIGKILL
    return phase is Phase.STARTING or (phase is Phase.WORKING and young and not from_outside)
