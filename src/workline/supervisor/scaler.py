"""`--workers MIN:MAX`: a thread that reads forecasts, so that an outage holds up only itself."""

import logging
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from msgspec import json

from workline.claims.recovery import new_owner
from workline.consumer.plan import Plan
from workline.consumer.upkeep import Upkeep
from workline.errors import BackendError
from workline.forecast.forecaster import Reading
from workline.operations.lookout import Lookout
from workline.supervisor.orders import Orders
from workline.supervisor.scaling import Damper, Demand, Fleet, target

log = logging.getLogger("workline")

#: The least seconds between two decisions.
_PACE = 1.0
#: A supervisor that misses this many decisions is no longer counted on by the others.
_MISSED = 5


class Scaler:
    """Keeps `wanted` at the number of workers that the supervisor should have."""

    def __init__(
        self, plan: Plan, orders: Orders, lookout: Lookout, pids: Callable[[], list[int] | None]
    ) -> None:
        """`pids` gives the supervisor's workers, or None while it can't provide any more."""
        self._plan = plan
        self._driver = plan.backend.driver
        self._lookout = lookout
        self._pids = pids
        self._name = new_owner()
        self._least = self.wanted = orders.workers
        self._most = orders.most_workers or orders.workers
        self._damper = Damper(self.wanted, orders.retire_after)
        self._runs: dict[str, int] = {}
        self._pace = _PACE
        self._upkeep: Upkeep | None = None
        threading.Thread(target=self._run, name="workline-scaler", daemon=True).start()

    def _run(self) -> None:
        while True:
            began = time.monotonic()
            # Where it can't see, one worker reports the outage and serves what still answers.
            goal, why = max(1, self.wanted), "the backend is unavailable"
            try:
                self._stand_in()
                if reading := self._lookout.look().reading:
                    goal, why = self._decide(reading)
            except BackendError:
                self._upkeep = None
            except Exception:
                log.exception("The supervisor failed to work out how many workers it needs.")
            wanted = self._damper.follow(goal, time.monotonic())
            if wanted != self.wanted and self._pids() is not None:
                log.info("Scaling from %d to %d: %s.", self.wanted, wanted, why)
            self.wanted = wanted
            # With very many queues a look is dear, and is taken less often.
            self._pace = min(max(_PACE, 10 * (time.monotonic() - began)), 5 * _PACE)
            self._rest(time.monotonic() + self._pace)

    def _rest(self, until: float) -> None:
        while self._upkeep and self._upkeep.due < until:
            time.sleep(max(0.001, self._upkeep.due - time.monotonic()))
            try:
                self._stand_in()
            except Exception:  # The next decision meets it again, and deals with it.
                self._upkeep = None
        time.sleep(max(0.0, until - time.monotonic()))

    def _stand_in(self) -> None:
        """With no worker to do it, send the schedules' ticks and recover abandoned claims."""
        if self.wanted or self._pids() is None:
            self._upkeep = None
            return
        if self._upkeep is None:
            plan = self._plan
            self._upkeep = Upkeep(plan.backend, self._driver, plan.declared, plan.schedules, None)
            self._upkeep.connect()
        now = time.monotonic()
        self._upkeep.renew([], now)
        self._upkeep.do_chores(now)
        self._upkeep.succeeded(now)

    def _decide(self, reading: Reading) -> tuple[int, str]:
        fleets = self._fleets()
        scaled = {worker for fleet in fleets.values() for worker in fleet.workers}
        demands = []
        for queue, forecast in reading.forecasts.items():
            workers = [worker for worker in reading.workers if queue in worker.queues]
            runs = reading.stats[queue].runs
            demand = Demand(
                forecast=forecast,
                lanes=self._plan.lanes_of(queue),
                moved=runs != self._runs.get(queue, runs),
                running=[each for worker in workers for each in worker.running],
                fixed=sum((worker.host, worker.pid) not in scaled for worker in workers),
            )
            demands.append(demand)
            self._runs[queue] = runs
        goal = target(demands, fleets, self._name, self._driver.now())
        if goal <= self.wanted:
            return goal, "the rest are no longer needed"
        busiest = max(reading.forecasts.values(), key=lambda each: each.runnable)
        return goal, f"{busiest.queue} has {busiest.runnable:,} to run"

    def _fleets(self) -> dict[str, Fleet]:
        """Tell the other supervisors of our workers, and hear of theirs."""
        pids, host = self._pids(), socket.gethostname()
        workers = [(host, pid) for pid in pids or ()]
        ours = Fleet(self._plan.queues, self._least, self._most, self.wanted, workers)
        with suppress(BackendError):  # A full backend refuses it, and must still be drained.
            keep = 0 if pids is None else _MISSED * self._pace
            self._driver.note("fleet", self._name, json.encode(ours), keep)
        notes = self._driver.notes("fleet").items()
        return {name: json.decode(note, type=Fleet) for name, note in notes} | {self._name: ours}
