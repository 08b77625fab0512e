"""Child processes that run handlers: tying them to their parent, and learning how they ended."""

import io
import logging
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

_PR_SET_PDEATHSIG = 1


def _handled_signals() -> set[signal.Signals]:
    return {signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2}


@contextmanager
def signals_held() -> Iterator[None]:
    """Start children in here, so that signals wait until `become_child` has made them ready."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, _handled_signals())
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def become_child(parent: int) -> None:
    """In a new child: die with the parent, and leave it to the parent what signals mean.

    On Linux the parent is the thread that forked, so that thread must outlive the child.
    """
    _unlock_streams()
    signal.set_wakeup_fd(-1)
    # A terminal's Ctrl-C reaches the whole process group, but the parent decides what it means.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGUSR1, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _handled_signals())
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    else:
        threading.Thread(target=_follow, args=(parent,), daemon=True).start()
    if os.getppid() != parent:
        os._exit(1)


def fork(work: Callable[[], object]) -> int:
    """Do `work` in a child that ends with it, and leaves SIGTERM to its parent. Returns the pid."""
    parent = os.getpid()
    flush_streams()
    with signals_held():
        if pid := os.fork():
            return pid
        try:
            on_sigterm(lambda: None)
            become_child(parent)
            work()
        finally:
            os._exit(0)


def hang_up(descriptor: int) -> None:
    """End a socket's stream. Closing wouldn't, while a process that a handler forked has a copy."""
    with suppress(OSError), socket.fromfd(descriptor, 0, 0) as duplicate:
        duplicate.shutdown(socket.SHUT_RDWR)


def flush_streams() -> None:
    """Write out buffered output, which a fork would repeat and `os._exit` would lose."""
    for stream in (sys.stdout, sys.stderr):
        with suppress(AttributeError, OSError, ValueError):
            stream.flush()


def end_stray_child(exception: BaseException) -> NoReturn:
    """End a process that a handler forked and that has left it by raising, as Python would."""
    code = exception.code if isinstance(exception, SystemExit) else 1
    try:
        if not isinstance(exception, SystemExit):
            sys.excepthook(type(exception), exception, exception.__traceback__)
        flush_streams()
    finally:
        os._exit(code if isinstance(code, int) else int(code is not None))


def _follow(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)


def _unlock_streams() -> None:
    """A thread that was printing or logging at the fork has left its buffer locked for good."""
    loggers = [logging.root, *logging.root.manager.loggerDict.values()]
    handlers = [handler for each in loggers for handler in getattr(each, "handlers", ())]
    for stream in (sys.stdout, sys.stderr, *(getattr(each, "stream", None) for each in handlers)):
        if type(buffer := getattr(stream, "buffer", None)) is io.BufferedWriter:
            with suppress(OSError, ValueError):
                io.BufferedWriter.__init__(buffer, buffer.raw)  # A new lock, and nothing to write.


def on_sigterm(callback: Callable[[], None]) -> None:
    """Handle SIGTERM in this process, but let it end those that a handler forks."""
    pid = os.getpid()

    def handle(*_: object) -> None:
        if os.getpid() != pid:
            os._exit(128 + signal.SIGTERM)
        callback()

    signal.signal(signal.SIGTERM, handle)


def kill_tree(pid: int) -> None:
    """Kill a child, and every process that it has started."""
    import psutil

    with suppress(psutil.Error):
        root = psutil.Process(pid)
        root.suspend()  # So that it starts no more, and doesn't react to their deaths.
        for process in [*root.children(recursive=True), root]:
            with suppress(psutil.Error):
                process.kill()


def describe_exit(code: int) -> str:
    """Put an exit code, which is negative for a signal, in words."""
    if code >= 0:
        return f"exited with status {code}"
    names = {each.value: each.name for each in signal.Signals}
    hint = ", perhaps for using too much memory" if -code == signal.SIGKILL else ""
    return f"was killed by {names.get(-code, f'signal {-code}')}{hint}"
