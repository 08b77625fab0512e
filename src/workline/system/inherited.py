"""Putting right what a forked process has inherited."""

import os
import sys
from contextlib import suppress

#: The shared locks of an idle SQLite connection in WAL mode, as (length, start): one in the
#: `-shm` file, and one in the database. They are part of the file format.
_SQLITE_LOCKS = {"-shm": (1, 128), "": (510, 2**30 + 2)}
_DESCRIPTORS = "/proc/self/fd" if sys.platform == "linux" else "/dev/fd"


def stand_alone() -> None:
    """Prepare to outlast the parent's connections, whoever has opened them."""
    import psutil

    process = psutil.Process()
    with suppress(psutil.Error):
        for file in process.open_files():
            if file.path.endswith("-shm"):
                retake_sqlite_locks(file.path.removesuffix("-shm"))
    # TCP sockets must end when the parent closes them.
    with suppress(psutil.Error, OSError), open(os.devnull, "rb") as nothing:
        for connection in process.net_connections("tcp"):
            if connection.fd > 2:  # Its number stays taken, since some object still has it.
                os.dup2(nothing.fileno(), connection.fd, inheritable=False)


def retake_sqlite_locks(database: str) -> bool:
    """Take the locks that SQLite believes it has on an open database. False means too late.

    A fork passes on SQLite's record of its locks, but not the locks. So even a new connection in
    the child takes none, and when the parent's last one closes, it deletes the write-ahead log
    that the child goes on committing to.
    """
    # Opening the files anew won't do: closing one ends all of this process's locks on it.
    descriptors = {suffix: _descriptor_of(database + suffix) for suffix in _SQLITE_LOCKS}
    if descriptors[""] is None:
        return True  # This system doesn't show them, and most processes inherit no connection.
    import fcntl

    for suffix, (length, start) in _SQLITE_LOCKS.items():
        if (descriptor := descriptors[suffix]) is None:
            return False
        try:
            fcntl.lockf(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB, length, start)
        except OSError:
            return False
    return True


def _descriptor_of(path: str) -> int | None:
    with suppress(OSError):
        wanted = os.stat(path)
        for descriptor in map(int, os.listdir(_DESCRIPTORS)):
            with suppress(OSError):
                if os.path.samestat(os.fstat(descriptor), wanted):
                    return descriptor
    return None
