"""The lanes of plain and isolated handlers."""

import threading
from collections.abc import Callable

from workline.consumer.board import DONE
from workline.consumer.calls import Call
from workline.consumer.forker import Forker
from workline.consumer.invoking import refuse_unrun
from workline.consumer.jobs import Job, Setting
from workline.consumer.lanes import Lanes, begin_bare


class ThreadLanes(Lanes):
    """Each is a thread that runs `work`."""

    def __init__(
        self, setting: Setting, numbers: range, hungry: Callable[[], None], forker: Forker
    ) -> None:
        super().__init__(setting, numbers, hungry)
        self._forker = forker
        self._sleepers: list[threading.Lock] = []
        self._waking = threading.Lock()

    @property
    def idle(self) -> int:
        return len(self._sleepers)

    def close(self) -> None:
        """Let each lane end when it finds no job."""
        self._closed = True
        self._wake()

    def work(self, lane: int) -> None:
        """Be a lane until closed."""
        take = self.jobs.popleft
        bed = threading.Lock()
        bed.acquire()
        while True:
            try:
                job = take()
            except IndexError:
                if self._closed:
                    return
                self._rest(bed)
                continue
            if (message := begin_bare(job)) is None:
                self._call(job, lane)
                continue
            try:
                if (result := job.handler.function(message)) is not None:
                    refuse_unrun(result)
            except self._setting.interrupts:
                raise
            except BaseException as exception:
                Call(self._setting, job, lane).fail(exception)
            else:
                job.held.marks[job.index] = DONE

    def _call(self, job: Job, lane: int) -> None:
        call = Call(self._setting, job, lane)
        if not call.begin():
            return
        try:
            if job.handler.isolate:
                ending = self._forker.run(call.invocation, lane, job.held.start_by)
            else:
                ending = call.invocation.run()
        except self._setting.interrupts:
            raise
        except BaseException as exception:
            call.fail(exception)
        else:
            call.end(ending)

    def _rest(self, bed: threading.Lock) -> None:
        with self._waking:
            if self.jobs or self._closed:
                return
            self._sleepers.append(bed)
        self._hungry()
        bed.acquire()

    def _wake(self) -> None:
        with self._waking:
            for _ in range(self.idle if self._closed else min(self.idle, len(self.jobs))):
                self._sleepers.pop().release()
