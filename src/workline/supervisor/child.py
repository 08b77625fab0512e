"""The inside of a worker process."""

import logging
import signal
import sys
import threading
from multiprocessing.connection import Connection
from multiprocessing.heap import Arena

from workline import logs
from workline.consumer.board import Board
from workline.consumer.shift import Shift, Supervision
from workline.errors import WorklineError
from workline.loading import load_app
from workline.supervisor.orders import Orders
from workline.supervisor.relay import remote
from workline.system import processes
from workline.system.stacks import report_stacks_to

log = logging.getLogger("workline")


def work(
    orders: Orders,
    parent: int,
    owner: str,
    memory: Arena,
    stacks: Connection,
    line: Connection,
    notice: Connection,
) -> None:
    """Run one shift. The board says how far it came."""
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    report_stacks_to(stacks.fileno())
    processes.become_child(parent)
    try:
        app = load_app(orders.target)  # After a fork, it is imported already.
        logs.configure(orders.log_format)
        plan = app.consumer(orders.queues, orders.concurrency).plan()
        board = Board(owner, plan.threads + plan.tasks, memory.buffer)
        driver = remote(app.driver, line) if app.driver.relayed else app.driver
        shift = Shift(plan, orders.until, Supervision(board, driver))
        _stop_on_sigterm(shift, orders.grace)
        if orders.most_workers:
            _retire_on_notice(shift, notice)
        shift.run()
    except Exception as error:
        log.error("The worker failed: %s", error, exc_info=not isinstance(error, WorklineError))
        sys.exit(1)


def _retire_on_notice(shift: Shift, notice: Connection) -> None:
    """Only stop claiming. Unlike SIGTERM it sets no deadline, and handlers aren't told."""

    def retire() -> None:
        notice.poll(None)
        shift.quota.close()

    threading.Thread(target=retire, name="workline-notice", daemon=True).start()


def _stop_on_sigterm(shift: Shift, grace: float) -> None:
    asked = threading.Lock()
    asked.acquire()

    def on_sigterm() -> None:
        shift.stop()
        if asked.locked():
            asked.release()

    def end_grace() -> None:
        asked.acquire()
        threading.Event().wait(grace)
        shift.interrupt()

    threading.Thread(target=end_grace, name="workline-grace", daemon=True).start()
    processes.on_sigterm(on_sigterm)
