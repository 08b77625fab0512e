"""The public face of running handlers in this process."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import inf

from workline import units
from workline.consumer.plan import Plan
from workline.consumer.shift import Shift
from workline.consumer.until import Until
from workline.units import Duration


class Consumer:
    """Claims messages from some queues and calls their handlers. Get one from `App.consumer`.

    In production, prefer `workline worker`, which adds a supervisor.
    """

    def __init__(self, plan: Callable[[], Plan]) -> None:
        #: Works out what a run would do, from the handlers that are registered by then.
        self.plan = plan
        self._shifts: list[Shift] = []
        self._stop_asked = False

    def once(self, wait: Duration = 0) -> bool:
        """Handle one message or batch, waiting up to `wait` for it. Returns whether one came."""
        with self._shift(Until(once=units.seconds(wait, "wait="))) as shift:
            shift.run()
        return shift.quota.found

    def run(
        self,
        until_empty: bool = False,
        max_messages: int | None = None,
        max_seconds: Duration | None = None,
    ) -> None:
        """Handle messages until `stop` is called or a limit is reached. It waits out outages.

        `until_empty` ends it when its unpaused queues hold nothing ready or claimed. Handlers that
        are running at a limit finish first. At concurrency 1, plain handlers run in this thread.
        """
        with self._shift(make_until(until_empty, max_messages, max_seconds)) as shift:
            shift.run()

    async def arun(
        self,
        until_empty: bool = False,
        max_messages: int | None = None,
        max_seconds: Duration | None = None,
    ) -> None:
        """Like `run`, on the running event loop. It blocks that only to fork once, for `isolate`.

        Cancelling it cancels the async handlers and gives back their messages, using no attempt.
        """
        with self._shift(make_until(until_empty, max_messages, max_seconds)) as shift:
            await shift.arun()

    def stop(self) -> None:
        """End the current run once its running handlers have finished, or else the next run.

        It returns at once, and may be called from a handler, a thread or a signal handler.
        """
        self._stop_asked = True
        for shift in list(self._shifts):
            shift.stop()

    @contextmanager
    def _shift(self, until: Until) -> Iterator[Shift]:
        shift = Shift(self.plan(), until)
        self._shifts.append(shift)
        try:
            if self._stop_asked:
                shift.stop()
            yield shift
        finally:
            self._shifts.remove(shift)
            self._stop_asked = False


def make_until(
    empty: bool, messages: int | None, seconds: Duration | None, memory: int | None = None
) -> Until:
    """Check the limits of a run."""
    return Until(
        empty=empty,
        messages=inf if messages is None else units.whole(messages, "max_messages", 0, 2**62),
        seconds=inf if seconds is None else units.seconds(seconds, "max_seconds"),
        memory=memory,
    )
