"""Keeping SQLite connections to one thread at a time, and out of forked children."""

import os
import threading
from collections.abc import Callable
from weakref import WeakSet

_guards: WeakSet["Guard"] = WeakSet()
_held: list["Guard"] = []
# Held from before a fork until after it, so that forks from two threads take turns.
_forking = threading.Lock()


class Guard:
    """A connection's thread lock, which every fork takes, to call `before_fork` under it.

    SQLite remembers its file locks in the process's memory, while the system doesn't pass them to
    a child. A child that inherited an open connection would believe that it holds them, even on a
    new connection, and its commits could be lost.
    """

    def __init__(self, before_fork: Callable[[], None]) -> None:
        self.lock = threading.Lock()
        self.before_fork = before_fork
        with _forking:
            _guards.add(self)


def _take_all() -> None:
    _forking.acquire()
    for guard in list(_guards):
        guard.lock.acquire()
        _held.append(guard)
        guard.before_fork()


def _release_all() -> None:
    while _held:
        _held.pop().lock.release()
    _forking.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_take_all, after_in_parent=_release_all, after_in_child=_release_all)
