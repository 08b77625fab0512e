"""The supervisor's main loop: starting workers, watching them, and shutting down in stages."""

import logging
import multiprocessing
import os
import signal
import sys
import time
from contextlib import nullcontext, suppress
from multiprocessing import resource_tracker
from multiprocessing.context import ForkContext, SpawnContext

from workline.app import App
from workline.consumer.board import Phase
from workline.drivers.membership import refuse_lone_shard
from workline.errors import Unavailable, Unsupported
from workline.metrics import Metrics
from workline.operations.lookout import Lookout
from workline.supervisor import reloading
from workline.supervisor.banner import announce
from workline.supervisor.keeper import Keeper
from workline.supervisor.orders import Orders
from workline.supervisor.restarts import Restarts, failed_to_start
from workline.supervisor.scaler import Scaler
from workline.supervisor.worker import Worker
from workline.system.processes import describe_exit
from workline.system.waiting import Alarm

log = logging.getLogger("workline")

#: Deadlines and deaths are checked this often. Most deaths also wake the loop at once.
_BEAT = 0.1
#: With `--until-empty`, this many failed starts in a row end the command.
_MOST_FAILED_STARTS = 5
#: How long it waits at the end for the backend to take back what the workers left.
_LAST_WAIT = 3.0
#: `timeout` and some launchers deliver one signal twice, within this many seconds.
_ECHO = 0.05


class Supervisor:
    """Keeps the ordered number of workers running until it is told to stop."""

    def __init__(self, app: App, orders: Orders) -> None:
        if not hasattr(os, "fork"):
            raise Unsupported("`workline worker` needs Linux or macOS. Use app.consumer().run().")
        self._app = app
        self._orders = orders
        self._plan = app.consumer(orders.queues, orders.concurrency).plan()
        self._context = _context(orders.start_method)
        self._alarm = Alarm()
        self._workers: list[Worker] = []
        #: How many workers there should be.
        self._wanted = orders.workers
        self._scaler: Scaler | None = None
        self._restarts = Restarts()
        self._beat_at = time.monotonic()
        self._stopping_since: float | None = None
        self._exit_code = 0
        self._hurry = False
        self._dump_asked = False
        self._reload_asked = False

    def run(self) -> int:
        """Supervise until the end, and return the exit code."""
        orders = self._orders
        signal.signal(signal.SIGTERM, self._on_stop_signal)
        signal.signal(signal.SIGINT, self._on_stop_signal)
        signal.signal(signal.SIGUSR1, self._on_dump_signal)
        announce(self._plan, self._app.namespace)
        # First, so that no thread is in the middle of the driver's imports at a fork.
        self._check_backend()
        self._keeper = Keeper(self._plan, self._live_tokens)
        lookout = Lookout(self._app.driver, self._plan.queues)
        if orders.http:
            self._serve_http(*orders.http, lookout)
        if orders.most_workers:
            self._scaler = Scaler(self._plan, orders, lookout, self._pids)
        try:
            with reloading.watching(self._on_change) if orders.reload else nullcontext():
                while self._has_work():
                    self._beat()
        finally:
            for worker in self._workers:
                worker.kill()
        self._wait_for_keeper()
        if self._reload_asked:
            log.info("Reloading, since the code has changed.")
            reloading.restart()
        log.info("Stopped.")
        return self._exit_code

    def _serve_http(self, host: str, port: int, lookout: Lookout) -> None:
        from workline.supervisor import health  # It would add 2 MB to every worker.

        pages = {
            "/live": health.probe(self._why_dead),
            "/ready": health.probe(self._why_unready),
            "/metrics": Metrics(lookout, self._app.namespace).page,
        }
        port = health.serve(host, port, pages)
        log.info("Serving %s on http://%s:%d", ", ".join(pages), host, port)

    def _has_work(self) -> bool:
        to_come = (self._wanted or self._scaler) and self._stopping_since is None
        return bool(self._workers or to_come)

    def _check_backend(self) -> None:
        try:
            for warning in self._app.driver.warnings():
                log.warning("%s", warning)
            refuse_lone_shard(self._app.driver)
        except Unavailable:
            if self._orders.until.empty:
                raise  # Otherwise the workers say so, and wait for it.

    def _beat(self) -> None:
        self._beat_at = time.monotonic()
        for worker in list(self._workers):
            if worker.exit_code is None:
                worker.enforce()
            else:
                self._bury(worker)
        if self._stopping_since is not None:
            self._wind_down()
        else:
            self._resize()
        if self._dump_asked:
            self._dump_asked = False
            for worker in self._workers:
                log.warning("Stacks of worker %d:\n%s", worker.pid, worker.stacks())
        if os.getpid() == 1:
            self._reap_orphans()
        if self._has_work():
            descriptors = [each for worker in self._workers for each in worker.descriptors()]
            self._alarm.sleep(_BEAT, descriptors)

    def _resize(self) -> None:
        if self._scaler:
            self._wanted = self._scaler.wanted
        staying = [worker for worker in self._workers if not worker.retiring]
        # The idle go first. Those that are retiring still count towards the most there may be.
        staying.sort(key=lambda worker: not worker.board.tokens())
        for worker in staying[self._wanted :]:
            worker.retire()
        room = (self._orders.most_workers or self._orders.workers) - len(self._workers)
        for _ in range(min(self._wanted - len(staying), room)):
            held_back = self._stopping_since is not None or self._restarts.wait
            if held_back or not self._start_worker():
                break

    def _start_worker(self) -> bool:
        lanes = self._plan.threads + self._plan.tasks
        try:
            worker = Worker(self._context, self._orders, lanes, self._app.driver)
        except OSError as error:
            self._back_off(f"A worker could not be started ({error})", time.monotonic())
            return False
        self._workers.append(worker)
        log.info("Worker %d started.", worker.pid)
        return True

    def _bury(self, worker: Worker) -> None:
        self._workers.remove(worker)
        phase, remains = worker.board.phase, worker.remains()
        self._keeper.bury(worker.relay, remains)
        news = f"Worker {worker.pid} {describe_exit(remains.exit_code)}"
        told = worker.kill_at is not None
        if phase is Phase.EMPTIED:
            self._wanted -= not worker.retiring
            self._scaler = None  # The others are about to find the same.
        if remains.killed:
            why = "a handler timed out" if remains.timed_out else "it was still busy"
            log.warning("Worker %d was killed, since %s.", worker.pid, why)
        elif (told or phase >= Phase.RETIRED) and remains.exit_code in (0, -signal.SIGTERM):
            log.info("Worker %d has retired.", worker.pid)
        elif not told and failed_to_start(worker, remains.exit_code):
            self._back_off(f"{news} as it started", worker.started_at)
            return
        else:
            log.error("%s.", news)
        self._restarts.failures = 0

    def _back_off(self, news: str, started_at: float) -> None:
        self._restarts.failed(started_at)
        if self._orders.until.empty and self._restarts.failures >= _MOST_FAILED_STARTS:
            log.error("%s. Giving up after %d tries.", news, self._restarts.failures)
            self._exit_code = 1
            self._stop()
        else:
            log.error("%s. The next one starts in %.1f s.", news, self._restarts.wait)

    def _wind_down(self) -> None:
        news = any(worker.kill_at is None for worker in self._workers)
        for worker in self._workers:
            worker.stop(cancels=bool(self._plan.tasks))
            if self._hurry:
                worker.kill()
        if news:
            log.info(
                "Stopping: running handlers have %g s to finish. Signal again to stop at once.",
                self._orders.grace,
            )

    def _wait_for_keeper(self) -> None:
        deadline = time.monotonic() + _LAST_WAIT
        while self._keeper.owes and time.monotonic() < deadline:
            time.sleep(0.005)
        if self._keeper.owes:
            log.warning("Some claims could not be given back. They return when their lease ends.")

    def _reap_orphans(self) -> None:
        """As a container's first process, collect the dead children of others."""
        ours = {worker.pid for worker in self._workers}
        with suppress(ChildProcessError):
            while dead := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                if dead.si_pid in ours:
                    return
                os.waitpid(dead.si_pid, 0)

    def _live_tokens(self) -> list[str]:
        held = [(worker, worker.board.tokens()) for worker in list(self._workers)]
        return [
            each for worker, tokens in held if tokens and not worker.is_frozen() for each in tokens
        ]

    def _pids(self) -> list[int] | None:
        workers = list(self._workers)
        starting = all(worker.board.phase is Phase.STARTING for worker in workers)
        failing = starting and self._wanted and self._restarts.failures
        return None if failing or self._stopping_since else [worker.pid for worker in workers]

    def _why_dead(self) -> str | None:
        return "the supervisor is stuck" if time.monotonic() - self._beat_at > 60 else None

    def _why_unready(self) -> str | None:
        if self._stopping_since is not None:
            return "stopping"
        if not self._keeper.reachable:
            return "the backend is unavailable"
        starting = all(worker.board.phase is Phase.STARTING for worker in list(self._workers))
        # With a MIN of 0, having no worker is in order.
        if starting and (self._orders.workers or (self._wanted and self._restarts.failures)):
            return "no worker has started"
        return None

    def _stop(self) -> None:
        if self._stopping_since is None:
            self._stopping_since = time.monotonic()
        self._alarm.ring()

    def _on_stop_signal(self, number: int, _: object) -> None:
        if self._reload_asked:
            self._reload_asked = False
        elif self._stopping_since is not None and time.monotonic() - self._stopping_since > _ECHO:
            self._hurry, self._exit_code = True, 128 + number
        self._stop()

    def _on_dump_signal(self, *_: object) -> None:
        self._dump_asked = True
        self._alarm.ring()

    def _on_change(self) -> None:
        if self._stopping_since is None:
            self._reload_asked = True
            self._stop()


def _context(method: str | None) -> ForkContext | SpawnContext:
    # Forking without an exec is unsafe on macOS once system libraries have been used.
    method = method or multiprocessing.get_start_method(allow_none=True)
    if method == "fork" or (method is None and sys.platform == "linux"):
        return multiprocessing.get_context("fork")
    resource_tracker.ensure_running()  # Left to the first start, it would unblock signals there.
    return multiprocessing.get_context("spawn")
