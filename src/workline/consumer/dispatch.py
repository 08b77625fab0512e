"""Turning a claim into jobs for the lanes."""

from collections.abc import Mapping

from workline.claims.verdicts import Judge
from workline.consumer.board import UNSTARTED
from workline.consumer.held import Held
from workline.consumer.jobs import Job, Setting
from workline.consumer.lanes import Lanes
from workline.handling.registry import Handler
from workline.history import BLANK


class Dispatcher:
    """Knows each message type's handler, and each handler's lanes."""

    def __init__(
        self,
        setting: Setting,
        handlers: Mapping[str, Handler],
        threads: Lanes,
        tasks: Lanes,
    ) -> None:
        self._setting = setting
        self._handlers = handlers
        self._threads = threads
        self._tasks = tasks
        self.lanes: list[Lanes] = [lanes for lanes in (threads, tasks) if lanes.numbers]

    def dispatch(self, held: Held, count: int, most_calls: int | None = None) -> None:
        """Offer the first `count` messages of a claim to their lanes, and give back the others."""
        handlers = self._handlers
        bare = not (self._setting.middleware or held.start_by)
        plain: list[Job] = []
        awaited: list[Job] = []
        batches: dict[Handler, list[int]] = {}
        for index, each in enumerate(held.envelopes[:count]):
            handler = handlers.get(each.name)
            if handler is None:
                held.judge(index, Judge(self._setting.driver.now()).unhandled(held.delivery(index)))
            elif not handler.batch:
                job = Job(handler, held, index, bare and handler.bare and not each.meta)
                (awaited if handler.on_loop else plain).append(job)
            elif job_of_its_own := self._join_batch(handler, held, index, batches):
                (awaited if handler.on_loop else plain).append(job_of_its_own)
        for index in range(count, len(held.envelopes)):
            held.marks[index] = UNSTARTED
        if most_calls is not None:
            first = sorted(plain + awaited, key=lambda job: job.index)
            for job in first[most_calls:]:
                (awaited if job.handler.on_loop else plain).remove(job)
                for index in (job.index, *job.more):
                    held.marks[index] = UNSTARTED
        offers = [(self._threads, plain), (self._tasks, awaited)]
        held.width = sum([min(len(lanes.numbers), len(jobs)) for lanes, jobs in offers])
        for lanes, jobs in offers:
            if jobs:
                lanes.offer(jobs)

    def recall(self) -> None:
        """Give back every job that hasn't started."""
        for lanes in self.lanes:
            lanes.recall()

    @staticmethod
    def _join_batch(
        handler: Handler, held: Held, index: int, batches: dict[Handler, list[int]]
    ) -> Job | None:
        """Add a message to its handler's open batch, or else return a new job for it."""
        if held.histories.get(index, BLANK).single:
            return Job(handler, held, index, False)
        if (more := batches.get(handler)) is not None and len(more) + 1 != handler.batch:
            more.append(index)
            return None
        batches[handler] = []
        return Job(handler, held, index, False, batches[handler])
