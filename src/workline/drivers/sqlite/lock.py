"""One lock around every write to a database, across processes.

SQLite before 3.51.3 can lose commits in WAL mode when one connection checkpoints while another
writes. Automatic checkpoints run inside the commit, so this lock keeps the two apart.
"""

import os
import sys
import time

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
    """A lock on a file of its own, which the system releases when its holder dies."""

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
