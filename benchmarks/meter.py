"""What a contender's process measures with: its job, a count of handler calls, and a report."""

import itertools
import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

from benchmarks.job import VARIABLE, Job

JOB = Job(**json.loads(os.environ[VARIABLE]))

_calls = itertools.count(1)
_ends = {1: "first", JOB.count: "last"}


def report(name: str, value: float) -> None:
    """Tell the harness a number, past any redirection of `sys.stdout`."""
    os.write(1, f"\nfigure {name} {value}\n".encode())


@contextmanager
def rate_of(name: str, count: int) -> Iterator[None]:
    """Report how many a second the block does, given that it does `count`."""
    start = time.perf_counter()
    yield
    report(name, count / (time.perf_counter() - start))


def _count(order_id: int) -> None:
    if (call := next(_calls)) in _ends:
        report(_ends[call], time.monotonic_ns())


def _trace(order_id: int) -> None:
    """Keep no state, so that it also works in a child that is forked for one message."""
    now = time.monotonic_ns()
    report("delay", now - order_id)
    report("call", now)


#: Every contender's handler calls this, with the message's order id, and does nothing else.
handled = _trace if JOB.trace else _count
