"""Learning where a child process is, when it crashes or on request."""

import asyncio
import faulthandler
import os
import signal
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

from workline.system.pipes import PipeReader
from workline.system.waiting import wait_readable

#: How long a child gets to begin its answer, and the silence that counts as the answer's end.
_FIRST_WAIT = 1.0
_SILENCE = 0.1


def report_stacks_to(descriptor: int) -> None:
    """In the child: write the stacks there on a fatal signal, and on SIGUSR2."""

    def write_tasks(*_: object) -> None:
        with suppress(OSError, RuntimeError):  # Without a running loop, there are no tasks.
            os.write(descriptor, _describe_tasks().encode(errors="replace"))

    faulthandler.enable(descriptor)
    faulthandler.unregister(signal.SIGUSR2)  # What it inherited from a worker.
    # Threads are written from C, whatever holds the GIL. Tasks follow if Python gets to run.
    signal.signal(signal.SIGUSR2, write_tasks)
    faulthandler.register(signal.SIGUSR2, descriptor, chain=True)


def ask_for_stacks(pid: int, stacks: PipeReader) -> str:
    """In the parent: get a child's stacks. That works even while it spins in C."""
    stacks.take_text()
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGUSR2)
    wait_readable(stacks.descriptors(), _FIRST_WAIT)
    while stacks.read():
        wait_readable(stacks.descriptors(), _SILENCE)
    return stacks.take_text()


def _describe_tasks() -> str:
    stacks = Counter("".join([*_awaits(task.get_coro())][::-1]) for task in asyncio.all_tasks())
    return "".join(
        f"\n{count} task(s) (most recent call first):\n{stack}" for stack, count in stacks.items()
    )


def _awaits(coroutine: object) -> Iterator[str]:
    while frame := getattr(coroutine, "cr_frame", None):
        code = frame.f_code
        yield f'  File "{code.co_filename}", line {frame.f_lineno} in {code.co_name}\n'
        coroutine = getattr(coroutine, "cr_await", None)
