"""The SQLite backend."""

from urllib.parse import unquote

from workline.drivers.base import Driver
from workline.drivers.sqlite.driver import SqliteDriver
from workline.errors import UsageError
from workline.urls import redact


def open_driver(url: str, namespace: str) -> Driver:
    """Build the driver for `sqlite:///relative.db` or `sqlite:////absolute.db`."""
    host, _, path = url.removeprefix("sqlite://").partition("/")
    if path == ":memory:":
        raise UsageError(f"{url} would keep nothing on disk. Use memory:// for that.")
    if host or not path or "?" in path:
        raise UsageError(
            f"{redact(url)!r} doesn't name a file. Write sqlite:///relative.db or "
            "sqlite:////absolute.db, with no options."
        )
    return SqliteDriver(unquote(path), namespace)
