"""Running one call in a forked child, which may crash, leak or hang without harm to the worker."""

import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import closing
from typing import NoReturn

from msgspec import DecodeError, msgpack

from workline import processes
from workline.consumer.endings import Crashed, Ending, Raised
from workline.stacks import ask_for_stacks
from workline.waiting import Inbox, wait_readable

# One fork at a time, so that no child inherits the writing end of another's pipes.
_forking = threading.Lock()
_decode = msgpack.Decoder(Ending).decode


def run_isolated(
    call: Callable[[], Ending], time_left: Callable[[], float], timeout: float | None
) -> Ending:
    """Make a call in a child, and kill that once `time_left` says that its `timeout` is over."""
    pid, answer, stacks = _fork(call)
    with closing(answer), closing(stacks):
        code = None
        try:
            while (code := _exit_code(pid)) is None:
                if (left := time_left()) <= 0:
                    return Raised(processes.overrun(timeout, ask_for_stacks(pid, stacks)))
                pipes = answer.descriptors() + stacks.descriptors()
                wait_readable(pipes, min(left, 0.1 if pipes else 0.0005))
                answer.read()
                stacks.read()
        finally:
            if code is None:
                processes.kill_tree(pid)
                os.waitpid(pid, 0)
        answer.read()
        try:
            ending: Ending = _decode(answer.data)
        except DecodeError:
            ending = Crashed(processes.crash(code, stacks.take_text()))
        return ending


def _exit_code(pid: int) -> int | None:
    ended, status = os.waitpid(pid, os.WNOHANG)
    return os.waitstatus_to_exitcode(status) if ended else None


def _fork(call: Callable[[], Ending]) -> tuple[int, Inbox, Inbox]:
    if sys.platform == "linux":
        import ctypes  # noqa: F401 - each child needs it, and would take longer to import it.
    parent = os.getpid()
    processes.flush_streams()
    with _forking, processes.signals_held():
        answer, stacks = os.pipe(), os.pipe()
        try:
            if not (pid := os.fork()):
                _be_child(call, parent, answer[1], stacks[1])
        except OSError:
            os.close(answer[0])
            os.close(stacks[0])
            raise
        finally:
            os.close(answer[1])
            os.close(stacks[1])
    return pid, Inbox(answer[0]), Inbox(stacks[0])


def _be_child(call: Callable[[], Ending], parent: int, answer: int, stacks: int) -> NoReturn:
    try:
        signal.set_wakeup_fd(-1)
        processes.on_sigterm(lambda: None)  # Its worker lets it finish, or kills it.
        processes.become_child(parent, stacks)
        encoded = msgpack.encode(call())
        processes.flush_streams()
        with open(answer, "wb", closefd=False) as pipe:
            pipe.write(encoded)
    finally:
        os._exit(0)
