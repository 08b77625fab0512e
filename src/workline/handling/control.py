"""What a handler raises to choose its message's fate."""

from workline.units import Duration, seconds


class Reject(Exception):
    """Fail this message at once, with no retry. The argument says why."""


class Snooze(Exception):
    """Run this message again after `delay`, without using an attempt."""

    def __init__(self, delay: Duration) -> None:
        super().__init__(delay)
        self.delay = seconds(delay, "Snooze's delay")


class PauseQueue(Exception):
    """Put this message back at the head, and pause its queue for every worker.

    It uses no attempt. Raise it when the trouble is not this message's, such as a service that
    is down or that answered 429.
    """

    def __init__(self, duration: Duration) -> None:
        super().__init__(duration)
        self.duration = seconds(duration, "PauseQueue's duration")
