"""The inside of a worker process."""

import logging
import os
import signal
import sys
import threading
from multiprocessing.connection import Connection
from typing import Any

from workline import logs, processes
from workline.consumer.board import Board, Phase
from workline.consumer.shift import Shift, Supervision
from workline.errors import WorklineError
from workline.loading import load_app
from workline.supervisor.orders import Orders
from workline.supervisor.relay import remote

log = logging.getLogger("workline")


def work(
    orders: Orders, parent: int, owner: str, memory: Any, stacks: Connection, line: Connection
) -> None:
    """Run one shift, and say on the board how it ended."""
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    processes.become_child(parent, stacks.fileno())
    try:
        app = load_app(orders.target)  # After a fork, it is imported already.
        logs.configure(orders.log_format)
        plan = app.consumer(orders.queues, orders.concurrency).plan()
        board = Board(owner, plan.threads + plan.tasks, memory)
        driver = remote(app.driver, line) if app.driver.relayed else app.driver
        shift = Shift(plan, orders.until, Supervision(board, driver))
        _stop_on_sigterm(shift, orders.grace)
        shift.run()
    except Exception as error:
        log.error("The worker failed: %s", error, exc_info=not isinstance(error, WorklineError))
        sys.exit(1)
    board.phase = Phase.EMPTIED if shift.pump.emptied else Phase.RETIRED


def _stop_on_sigterm(shift: Shift, grace: float) -> None:
    pid = os.getpid()
    asked = threading.Lock()
    asked.acquire()

    def on_sigterm(*_: object) -> None:
        if os.getpid() != pid:  # A process that a handler has forked, and is now terminating.
            os._exit(128 + signal.SIGTERM)
        shift.stop()
        if asked.locked():
            asked.release()

    def end_grace() -> None:
        asked.acquire()
        threading.Event().wait(grace)
        shift.interrupt()

    threading.Thread(target=end_grace, name="workline-grace", daemon=True).start()
    signal.signal(signal.SIGTERM, on_sigterm)
