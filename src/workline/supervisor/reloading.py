"""`--reload`: starting the whole command afresh when Python files change."""

import os
import sys
import threading
from collections.abc import Callable
from typing import NoReturn


def wait_for_change() -> None:
    """Return when a Python file under the current folder has changed."""
    import logging

    import watchfiles

    logging.getLogger("watchfiles").setLevel(logging.WARNING)
    next(watchfiles.watch(os.getcwd(), watch_filter=watchfiles.PythonFilter()))


def on_change(callback: Callable[[], None]) -> None:
    """Call back from another thread at the first change."""
    import watchfiles  # noqa: F401 - no thread may be in the middle of an import at a fork.

    def watch() -> None:
        wait_for_change()
        callback()

    threading.Thread(target=watch, name="workline-reload", daemon=True).start()


def restart() -> NoReturn:
    """Replace this process with a new run of the same command."""
    sys.stdout.flush()
    sys.stderr.flush()
    os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])
