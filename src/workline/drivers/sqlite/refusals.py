"""What SQLite's errors mean to the user."""

import errno
import os
import sqlite3

from workline.drivers.base import PATIENCE
from workline.errors import BackendError, Unavailable


def result_code(error: Exception) -> int:
    """SQLite's primary result code, or 0 for an error that isn't SQLite's."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def explain(error: Exception, path: str) -> BackendError:
    """Turn SQLite's error, or the system's, into ours."""
    code, number = result_code(error), getattr(error, "errno", None)
    if code == sqlite3.SQLITE_BUSY or isinstance(error, TimeoutError):
        return Unavailable(
            f"Another process has kept {path} to itself for {PATIENCE:g} s. "
            "End its transaction, or resume it if it is stopped. "
            "If this process was forked during that transaction, restart it."
        )
    if code == sqlite3.SQLITE_FULL or number in (errno.ENOSPC, errno.EDQUOT):
        return Unavailable(f"The disk that holds {path} is full. Free some space.")
    if code == sqlite3.SQLITE_IOERR:
        return Unavailable(f"Can't write {path}: {error}. Check that its disk isn't full.")
    if code == sqlite3.SQLITE_NOTADB or number == errno.EISDIR or os.path.isdir(path):
        return BackendError(f"{path} is not an SQLite database. Name another file in the URL.")
    if number in (errno.ENOENT, errno.ENOTDIR):
        folder = os.path.dirname(path)
        return BackendError(f"The folder {folder} does not exist. Create it or change the URL.")
    if code in (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN) or number is not None:
        return BackendError(
            f"Can't write {path} ({getattr(error, 'strerror', error)}). Make the file and "
            "its folder writable for this user, or name another file in the URL."
        )
    return BackendError(f"SQLite failed on {path}: {error}. Try PRAGMA integrity_check on it.")
