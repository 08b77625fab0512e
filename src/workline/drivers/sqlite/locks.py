"""The locks around a connection, for threads and for processes, and what a fork does to them."""

import os
import sqlite3
import sys
import threading
import time
from collections.abc import Callable
from weakref import WeakSet

from workline.errors import BackendError
from workline.system.forks import PerProcess
from workline.system.inherited import retake_sqlite_locks

if sys.platform == "win32":
    import msvcrt

    _BUSY = PermissionError

    def _lock(descriptor: int) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)

    def _unlock(descriptor: int) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_UNLCK, 1)

else:
    import fcntl

    _BUSY = BlockingIOError

    def _lock(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)

    def _unlock(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_UN)


class WriteLock:
    """Goes around every write. It is on a file of its own, and ends when its holder dies.

    SQLite before 3.51.3 can lose commits in WAL mode when one connection checkpoints while another
    writes. Automatic checkpoints run inside the commit, so this lock keeps the two apart.
    """

    def __init__(self, path: str, mode: int) -> None:
        self._descriptor = os.open(path, os.O_RDONLY | os.O_CREAT, mode)

    def acquire(self, deadline: float) -> None:
        """Take the lock, or raise `TimeoutError` at this monotonic time."""
        # A blocking flock can't time out, and its holder may be a stopped process.
        pause = 0.00005
        while True:
            try:
                return _lock(self._descriptor)
            except _BUSY:
                if time.monotonic() > deadline:
                    raise TimeoutError from None
                time.sleep(pause)
                pause = min(pause * 1.5, 0.001)

    def release(self) -> None:
        """Let the next process write."""
        _unlock(self._descriptor)

    def close(self) -> None:
        """Close the lock's file."""
        os.close(self._descriptor)


_thread_locks: WeakSet["ThreadLock"] = WeakSet()
_held: list["ThreadLock"] = []
# Held from before a fork until after it, so that forks from two threads take turns.
_forking = threading.Lock()


class ThreadLock:
    """A connection's thread lock, which every fork takes, to call `before_fork` under it.

    SQLite remembers its file locks in the process's memory, while the system doesn't pass them to
    a child. A child that inherited an open connection would believe that it holds them, even on a
    new connection, and its commits could be lost.
    """

    def __init__(self, before_fork: Callable[[], None]) -> None:
        self.lock = threading.Lock()
        self.before_fork = before_fork
        with _forking:
            _thread_locks.add(self)


_secured: PerProcess[set[str]] = PerProcess(set)


def secure_after_fork(cursor: sqlite3.Cursor, path: str) -> None:
    """Before a process's first write, allow for an application's connection that it inherited."""
    if path in _secured.get():
        return
    modes = [
        cursor.execute(f"PRAGMA {each}_mode").fetchall()[0][0] for each in ("journal", "locking")
    ]
    if modes == ["wal", "normal"] and not retake_sqlite_locks(path):
        raise BackendError(
            f"This process was forked while the application had a connection open to {path}, "
            "so its writes would be lost. Close that before the fork."
        )
    _secured.get().add(path)


def _take_all() -> None:
    _forking.acquire()
    for each in list(_thread_locks):
        each.lock.acquire()
        _held.append(each)
        each.before_fork()


def _release_all() -> None:
    while _held:
        _held.pop().lock.release()
    _forking.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_take_all, after_in_parent=_release_all, after_in_child=_release_all)
