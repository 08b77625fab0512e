"""A progress bar on a terminal, for work that turns out to be long."""

import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from workline.operations import OnProgress

if TYPE_CHECKING:
    from rich.progress import Progress as Bar

#: Work that is over within these seconds shows nothing.
_QUIET = 0.3


@contextmanager
def meter(label: str) -> Iterator[OnProgress]:
    """Yield what draws the progress on stderr, and clear it afterwards. A total of 0 is unknown."""
    shows_at = time.monotonic() + _QUIET
    bars: list[Bar] = []
    with ExitStack() as stack:

        def update(done: int, total: int) -> None:
            if not bars and time.monotonic() > shows_at and sys.stderr.isatty():
                bars.append(stack.enter_context(_bar()))
                bars[0].add_task(label, total=None)
            for bar in bars:
                bar.update(bar.task_ids[0], completed=done, total=total or None)

        yield update


def _bar() -> "Bar":
    from rich.console import Console
    from rich.progress import Progress as Bar

    return Bar(console=Console(stderr=True), transient=True, redirect_stdout=False)
