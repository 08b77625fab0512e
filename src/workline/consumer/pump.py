"""The pump: the one thread of a shift that talks to the backend.

Each step settles what the lanes have finished and, if a lane is idle, claims more in the same
exchange. A step that fails changes nothing here, so the next one simply says it all again.
"""

import logging
import time
from collections.abc import Sequence
from itertools import count

from msgspec import Struct

from workline.backend import Backend
from workline.consumer.board import Board, Phase
from workline.consumer.dispatch import Dispatcher
from workline.consumer.held import Held, Report
from workline.consumer.pace import Pace
from workline.consumer.sources import Rota, Source
from workline.consumer.suspects import Suspects
from workline.consumer.until import Quota
from workline.consumer.upkeep import Upkeep
from workline.drivers.base import Driver, PartlyExchanged
from workline.drivers.records import Reply, Want
from workline.errors import BackendError
from workline.system.waiting import Alarm

log = logging.getLogger("workline")

#: While jobs are in line, those that have finished are settled this often.
_TICK = 0.03
#: What a rate limit allows for getting from the last check into the handler.
_START_MARGIN = 0.015
#: How long a shift that is ending waits for the backend to take its last settlements.
_LAST_WAIT = 10.0


class _Request(Struct):
    """A claim that has been asked for. Until the backend answers, it is asked for again."""

    source: Source
    want: Want
    slot: int
    alone: bool
    start_by: float


class Pump:
    """Claims for idle lanes, and settles for them."""

    def __init__(
        self,
        backend: Backend,
        driver: Driver,
        board: Board,
        dispatcher: Dispatcher,
        rota: Rota,
        upkeep: Upkeep,
        quota: Quota,
        alarm: Alarm,
    ) -> None:
        self._backend = backend
        self._driver = driver
        self._board = board
        self._dispatcher = dispatcher
        self._rota = rota
        self._upkeep = upkeep
        self._quota = quota
        self._alarm = alarm
        self._suspects = Suspects()
        self._numbers = count(1)
        self._free_slots = list(range(board.slots))[::-1]
        self._held: dict[str, Held] = {}
        self._request: _Request | None = None
        self._pace = Pace()
        self._deserted = False

    def run(self, patient: bool) -> None:
        """Pump until the shift is over. Unless `patient`, a backend that never answers raises."""
        upkeep = self._upkeep
        while not self._is_over():
            began = time.monotonic()
            try:
                ticking = self._step(began)
            except BackendError as error:
                in_vain = not self._held and began >= self._quota.waits_until + _LAST_WAIT
                if in_vain or not (patient or upkeep.connected):
                    raise
                self._alarm.sleep(upkeep.failed(error))
            else:
                upkeep.succeeded(began)
                if not self._is_over():
                    self._sleep(ticking)
        upkeep.leave()
        self._board.phase = Phase.EMPTIED if self._quota.emptied else Phase.RETIRED

    def desert(self) -> None:
        """Say that the lanes have ended, so that whatever they left is given back."""
        self._deserted = True
        self._alarm.ring()

    def _step(self, now: float) -> bool:
        """Settle and claim. Returns whether there were jobs in line, which may finish unseen."""
        if self._board.stopping() or self._quota.out_of_time(now):
            self._close()
        self._give_back(now)
        if not self._upkeep.connected or self._upkeep.outage_since is not None:
            self._upkeep.connect()
            self._rota.wake(self._rota.sources)
        # A request whose reply was lost may have made a claim, which it will be given again.
        asked = [self._request.want.token] if self._request else []
        for token in self._upkeep.renew([*self._held, *asked], now):
            if token in self._held:
                self._lose(self._held[token])
        if self._quota.open:
            self._rota.wake(self._upkeep.do_chores(now))

        ticking = any(lanes.jobs for lanes in self._dispatcher.lanes)
        reports = self._gather(now)
        request = self._request = self._request or self._choose(now, reports)
        with_request = reports.pop(request.source.name, []) if request else []
        for queue, settling in reports.items():
            self._exchange(queue, settling, None)
        if request:
            reply = self._exchange(request.source.name, with_request, request.want)
            self._request = None
            ticking |= self._receive(request, reply)
        self._upkeep.show_presence(self._held.values(), now)
        if not self._held:
            self._quota.close_if_done(self._driver, self._rota)
        return ticking

    def _gather(self, now: float) -> dict[str, list[Report]]:
        reports: dict[str, list[Report]] = {}
        for held in self._held.values():
            if report := held.report(now):
                reports.setdefault(held.queue, []).append(report)
                source = self._rota.sources[held.queue]
                source.look_at = 0.0  # Settling may release a key, a group or a limit.
                source.handled += held.newly_handled(report)
                if report.last:
                    source.measure(held, now, self._pace.span(limited=bool(held.start_by)))
        return reports

    def _choose(self, now: float, reports: dict[str, list[Report]]) -> _Request | None:
        """Decide on the next claim, if it is time for one."""
        if not self._may_claim():
            return None
        alone = False
        if source := self._suspects.source:
            ending = sum(report.last for each in reports.values() for report in each)
            alone = ending == len(self._held)
            if now < self._suspects.due(alone):
                return None
            size = 1
        elif source := self._rota.next(now):
            size = source.batch if self._quota.once else source.count()
        else:
            return None
        if self._quota.out_of_memory():
            self._close()
            return None
        slot = self._free_slots.pop()
        token = self._board.reserve(slot, next(self._numbers), alone)
        within = self._pace.start_within(source.lag)
        want = Want(token, int(min(size, self._quota.allowance)), self._backend.lease)
        want.slack, want.declared = within + _START_MARGIN, source.declared
        return _Request(source, want, slot, alone, time.monotonic() + within)

    def _may_claim(self) -> bool:
        return self._quota.open and self._quota.allowance > 0 and bool(self._free_slots)

    def _exchange(self, queue: str, reports: list[Report], want: Want | None) -> Reply:
        began = time.monotonic()
        try:
            reply = self._driver.exchange(queue, [report.settlement for report in reports], want)
        except PartlyExchanged as partly:
            if not (self._quota.open or want):
                raise
            reply = partly.reply
            reports = [report for report in reports if report.held.token not in partly.unreached]
        self._pace.note(time.monotonic() - began)
        for report in reports:
            held = report.held
            self._quota.allowance += report.unstarted
            if held.token in reply.lost:
                self._lose(held)
            if report.last:
                del self._held[held.token]
                self._release(held.slot)
            else:
                held.confirm(report)
        return reply

    def _receive(self, request: _Request, reply: Reply) -> bool:
        """Hand a new claim to the lanes. Returns whether there was one."""
        source, now = request.source, time.monotonic()
        self._rota.looked(source, now, reply.retry_in)
        self._suspects.source = None
        if reply.claim is None:
            self._release(request.slot)
            source.size = 1  # What comes after a lull may be slow, however fast the rush was.
            return False
        held = Held(reply.claim, self._backend.signer, self._board, request.slot, request.start_by)
        self._held[held.token] = held
        held.handled_before = source.handled
        quota = self._quota
        quota.allowance -= len(held.seqs)
        runnable = 0
        if quota.open and not self._board.stopping():
            runnable = self._suspects.screen(source, held, request.alone, now)
        if runnable:
            quota.found = True
            self._board.phase = Phase.PROVEN
            if quota.once:
                quota.close()
        self._dispatcher.dispatch(held, runnable, 1 if quota.once else None)
        if self._board.stopping():
            self._dispatcher.recall()
        if not held.width or runnable < len(held.seqs):
            self._alarm.ring()  # No lane will, for what has its verdict already.
        return True

    def _release(self, slot: int) -> None:
        self._board.free(slot)
        self._free_slots.append(slot)

    def _lose(self, held: Held) -> None:
        if held.lost:
            return
        held.lost = True
        # A claim is also gone if its last settlement got through, and was sent again.
        if time.monotonic() >= self._upkeep.leased_until or not held.finished():
            log.warning("A claim on %s was lost, so its messages may run again.", held.queue)
        self._dispatcher.recall()

    def _give_back(self, now: float) -> None:
        for lanes in self._dispatcher.lanes:
            overdue = now >= lanes.offered_at + self._pace.patience
            if lanes.jobs and overdue and not self._quota.once:
                for queue in lanes.recall():
                    source = self._rota.sources[queue]
                    source.size, source.stuck_on = 1, lanes
        if self._deserted:
            for held in self._held.values():
                held.give_back_the_rest()

    def _close(self) -> None:
        self._dispatcher.recall()
        self._quota.close()

    def _is_over(self) -> bool:
        if (closed_at := self._quota.closed_at) is None:
            return False
        outage = self._upkeep.outage_since
        if not self._held and (outage is not None or not self._request):
            return True
        now = time.monotonic()
        if outage is None or now - max(outage, closed_at) < _LAST_WAIT:
            return False
        if not all(held.finished() for held in self._held.values()):
            return False
        log.warning("Stopping before the backend has the last acks. Those messages may run again.")
        return True

    def _sleep(self, ticking: bool) -> None:
        now, idle = time.monotonic(), not self._held
        wake = now + 1.0
        if ticking:
            waiting = [lanes.offered_at for lanes in self._dispatcher.lanes if lanes.jobs]
            wake = min(now + _TICK, min(waiting, default=now) + self._pace.patience)
        descriptors: Sequence[int] = ()
        if self._may_claim():
            if self._suspects.source:
                wake = min(wake, self._suspects.due(idle))
            else:
                descriptors = self._rota.listen(now)
                wake = min(wake, self._rota.due())
        if self._quota.open:
            wake = min(wake, self._upkeep.due, self._quota.due(now, idle))
        else:
            wake = min(wake, now + self._backend.lease / 6)
        if wake > now:
            self._alarm.sleep(wake - now, descriptors)
