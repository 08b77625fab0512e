"""A worker process, as its supervisor sees it."""

import os
import signal
import time
from contextlib import suppress
from math import inf
from multiprocessing.context import ForkContext, SpawnContext
from multiprocessing.heap import Arena

import psutil

from workline.claims.recovery import new_owner
from workline.consumer.board import Board, Phase
from workline.drivers.base import Driver
from workline.supervisor import child
from workline.supervisor.orders import Orders
from workline.supervisor.relay import Relay
from workline.supervisor.remains import Place, Remains
from workline.system import processes
from workline.system.pipes import PipeReader
from workline.system.stacks import ask_for_stacks

#: After the grace, a worker has this long to cancel its async handlers before it is killed.
_LAST_MOMENT = 1.0


class Worker:
    """Starts a worker, and watches it until it has ended."""

    def __init__(
        self, context: ForkContext | SpawnContext, orders: Orders, lanes: int, driver: Driver
    ) -> None:
        memory = Arena(Board.size(lanes))  # Unlike a RawArray, it takes up only what is used.
        self.board = Board(new_owner(), lanes, memory.buffer)
        stacks, their_stacks = context.Pipe(duplex=False)
        line, their_line = context.Pipe()
        their_notice, self._notice = context.Pipe(duplex=False)
        theirs = their_stacks, their_line, their_notice
        arguments = orders, os.getpid(), self.board.owner, memory, *theirs
        self._process = context.Process(target=child.work, args=arguments, name="workline-worker")
        with stacks, their_stacks, their_line, their_notice, processes.signals_held():
            self._process.start()
            self._stacks = PipeReader(os.dup(stacks.fileno()))
        self.pid = self._process.pid or 0
        self.started_at = time.monotonic()
        self.relay = Relay(driver, line)
        self._grace = orders.grace
        #: When it will be killed, once it has been asked to stop.
        self.kill_at: float | None = None
        #: Whether it has been asked to end once its handlers have.
        self.retiring = False
        self._exit_by = inf
        self._killed = False
        self._timed_out: set[Place] = set()
        self._stuck_in = ""

    @property
    def exit_code(self) -> int | None:
        """How it ended, or None while it lives. It is negative for a signal."""
        return self._process.exitcode

    def descriptors(self) -> list[int]:
        """What becomes readable when it dies or writes its stacks."""
        return [self._process.sentinel, *self._stacks.descriptors()]

    def is_frozen(self) -> bool:
        """Whether a signal has stopped it. It then loses its claims as a dead one would."""
        try:
            return psutil.Process(self.pid).status() == psutil.STATUS_STOPPED
        except psutil.Error:
            return False

    def stacks(self) -> str:
        """Ask it what its threads and tasks are doing."""
        return ask_for_stacks(self.pid, self._stacks)

    def retire(self) -> None:
        """Ask it to claim no more, and to end when its handlers have, however long they take."""
        self.retiring = True
        with suppress(BrokenPipeError):
            self._notice.send_bytes(b"")

    def stop(self, cancels: bool) -> None:
        """Ask it to stop within the grace. `cancels` says that it can end handlers by itself."""
        if self.kill_at is None:
            self.kill_at = time.monotonic() + self._grace + (_LAST_MOMENT if cancels else 0)
            self.board.stop()
            with suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGTERM)

    def kill(self) -> None:
        """End it now, along with any processes that its handlers have started."""
        self._killed = True
        processes.kill_tree(self.pid)

    def enforce(self) -> None:
        """Kill it if a handler has run past its timeout, or the grace has ended."""
        self._stacks.read()
        now = time.monotonic()
        if self._killed:
            return
        if self.board.phase >= Phase.RETIRED:
            # Its lifespan, or a thread that a handler left behind, may keep it from exiting.
            self._exit_by = min(self._exit_by, now + self._grace + _LAST_MOMENT)
        if overdue := set(self.board.overdue(now)):
            self._stuck_in = self.stacks()
            if still_overdue := overdue & set(self.board.overdue(now)):
                self._timed_out = still_overdue
                self.kill()
        elif now >= min(self._exit_by, self.kill_at or inf):
            self.kill()

    def remains(self) -> Remains:
        """Once it has ended, gather what it left and free the rest."""
        stacks = self._stacks.take_text()
        code = self.exit_code or 0
        self._stacks.close()
        self._notice.close()
        self._process.close()
        return Remains(
            self.board.tokens(),
            self.board.marks(),
            code,
            self._stuck_in if self._killed else stacks,
            self._killed,
            self._timed_out,
        )
