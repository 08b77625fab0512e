"""Forking isolated calls from a copy of the worker in which nothing else is running.

A lock that some thread holds at a fork stays locked in the child for good, and C libraries are full
of locks. So the *forker* is forked once, before any handler runs. For each lane that needs one it
forks a *minder*, which forks and watches that lane's children, one at a time.
"""

import asyncio
import os
import signal
import socket
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection

from workline.claims.verdicts import Trouble
from workline.consumer.endings import Crashed, Ending, Late, ending_for
from workline.consumer.held import is_late
from workline.consumer.invoking import Invocation
from workline.consumer.isolate import run_isolated
from workline.consumer.jobs import Setting
from workline.handling.registry import Handler
from workline.system import inherited, processes

_VANISHED = Crashed(Trouble("Its process was killed, together with the one that had forked it."))


class Forker:
    """The worker's end. Each lane uses it from its own thread."""

    def __init__(self, setting: Setting, handlers: Mapping[str, Handler]) -> None:
        self._setting = setting
        self._handlers = handlers
        self._lock = threading.Lock()
        self._process: tuple[int, socket.socket] | None = None
        self._minders: dict[int, Connection] = {}

    def start(self) -> socket.socket:
        """Fork the forker, unless it is there. Returns the socket that it takes requests on."""
        if self._process is None:
            import psutil  # noqa: F401 - the forker's first step needs it, and must not be late.

            ours, theirs = _socket_pair()
            with theirs:
                self._process = processes.fork(partial(self._serve, theirs)), ours
        return self._process[1]

    def run(self, invocation: Invocation, lane: int, start_by: float) -> Ending:
        """Have a child make this call, unless it would start too late for a rate limit."""
        minder = self._minders.get(lane)
        if minder is None or minder.poll():  # It has nothing to say, so it has died.
            minder = self._hire(lane)
        messages = list(zip(invocation.deliveries, invocation.metas, strict=True))
        try:
            minder.send((lane, invocation.handler.spec.name, messages, start_by))
            ending: Ending = minder.recv()
        except (EOFError, OSError):
            return _VANISHED
        except BaseException:
            self._dismiss(lane)
            raise
        return ending

    def close(self) -> None:
        """End all its processes, and wait for that. No lane may be using it."""
        for lane in list(self._minders):
            self._dismiss(lane)
        self._end()

    def _hire(self, lane: int) -> Connection:
        self._dismiss(lane)
        with self._lock:
            try:
                self._minders[lane] = self._ask_for_minder()
            except ConnectionError:  # Someone has killed the forker.
                self._end()
                self._minders[lane] = self._ask_for_minder()
        return self._minders[lane]

    def _ask_for_minder(self) -> Connection:
        requests = self.start()  # First, so that it doesn't inherit the new line.
        ours, theirs = _socket_pair()
        with ours, theirs:
            socket.send_fds(requests, [b"!"], [theirs.fileno()])
            return Connection(ours.detach())

    def _dismiss(self, lane: int) -> None:
        if minder := self._minders.pop(lane, None):
            processes.hang_up(minder.fileno())
            minder.close()

    def _end(self) -> None:
        if self._process:
            (pid, requests), self._process = self._process, None
            processes.hang_up(requests.fileno())
            requests.close()
            with suppress(ChildProcessError):  # The application may reap its children itself.
                os.waitpid(pid, 0)

    def _serve(self, requests: socket.socket) -> None:
        """Be the forker."""
        inherited.stand_alone()
        if sys.version_info < (3, 12):  # Which is when a child began to forget its parent's loop.
            asyncio.set_event_loop_policy(type(asyncio.get_event_loop_policy())())
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # Which reaps the minders.
        while descriptors := socket.recv_fds(requests, 1, 1)[1]:
            with Connection(descriptors[0]) as line, suppress(OSError):
                processes.fork(partial(self._mind, line, requests))
        with suppress(ChildProcessError):
            os.wait()  # With SIGCHLD ignored, that lasts until all have ended.

    def _mind(self, line: Connection, requests: socket.socket) -> None:
        """Be a minder."""
        requests.close()
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        os.set_inheritable(line.fileno(), False)

        def time_left() -> float:
            if line.poll():
                raise EOFError  # The lane has hung up, and its child must end.
            return invocation.time_left()

        def call() -> Ending:
            line.close()
            for delivery, meta in messages:
                invocation.add(delivery, meta)
            if is_late(start_by):  # A fork takes its time.
                return Late()
            is_async = invocation.handler.is_async
            return asyncio.run(invocation.arun()) if is_async else invocation.run()

        while True:
            lane, name, messages, start_by = line.recv()
            invocation = Invocation(self._setting, self._handlers[name], lane)
            try:
                ending = run_isolated(call, time_left, invocation.handler.timeout)
            except OSError as error:
                ending = ending_for(error)
            line.send(ending)


def _socket_pair() -> tuple[socket.socket, socket.socket]:
    pair = socket.socketpair()
    for end in pair:
        end.setblocking(True)  # Whatever the application's default timeout is.
    return pair
