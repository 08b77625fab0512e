"""What tracers and error reporters need from the core."""

import sys
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager

from msgspec import Struct

from workline.message import Message
from workline.producer.protocol import SendOptions
from workline.system.forks import PerProcess

#: How long an ending process waits for each reporter.
FLUSH_SECONDS = 2


class Send(Struct):
    """One call that sends. A tracer may replace its options, and finds its ids afterwards."""

    messages: Iterable[Message]
    options: SendOptions
    ids: list[str] = []


#: Wraps a send, and gives it back to `with`. `nullcontext` is the one that does nothing.
Tracer = Callable[[Send], AbstractContextManager[Send]]

#: Each exports what a tracer still holds in memory.
flushes: list[Callable[[], object]] = []


def flush() -> None:
    """Let reporters send what they hold. They rely on `atexit`, which a forked child skips."""
    for each in flushes:
        each()
    if sentry := sys.modules.get("sentry_sdk"):
        sentry.flush(FLUSH_SECONDS)


def _flush_at_exit() -> None:
    if (multiprocessing := sys.modules.get("multiprocessing")) and multiprocessing.parent_process():
        from multiprocessing.util import Finalize

        Finalize(None, flush, exitpriority=0)


#: If this is a child of `multiprocessing`, as workers are, have it `flush` as it ends.
flush_at_exit = PerProcess(_flush_at_exit).get
