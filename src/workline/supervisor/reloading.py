"""`--reload`: starting the whole command afresh when Python files change."""

import logging
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn


def wait_for_change(ended: threading.Event | None = None) -> bool:
    """Wait until a Python file under the current folder has changed, or else `ended` is set."""
    import watchfiles

    logging.getLogger("watchfiles").setLevel(logging.WARNING)
    only_python = watchfiles.PythonFilter()
    return any(watchfiles.watch(os.getcwd(), watch_filter=only_python, stop_event=ended))


@contextmanager
def watching(on_change: Callable[[], None]) -> Iterator[None]:
    """Call back from another thread at the first change."""
    import watchfiles  # noqa: F401 - no thread may be in the middle of an import at a fork.

    ended = threading.Event()

    def watch() -> None:
        if wait_for_change(ended):
            on_change()

    thread = threading.Thread(target=watch, name="workline-reload")
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()  # Its native code would abort an interpreter that exits under it.


def restart() -> NoReturn:
    """Replace this process with a new run of the same command."""
    sys.stdout.flush()
    sys.stderr.flush()
    os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])
