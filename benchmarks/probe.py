"""Run steps of one contender in its own process: `python -m benchmarks.probe STEP...`.

A step is one of the ways of sending below, or a function of the contender's adapter.
"""

import asyncio
import inspect
import random
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from typing import Any

from benchmarks.job import CHUNK, Order
from benchmarks.meter import JOB, rate_of

_name = f"bare_{JOB.backend}" if JOB.contender == "bare" else JOB.contender.replace("-", "_")
adapter = import_module(f"benchmarks.contenders.{_name}")
runner = asyncio.Runner(loop_factory=getattr(adapter, "new_event_loop", None))


def fill() -> None:
    """Send the job's messages as fast as they go. The first connects, and is not timed."""
    padding = random.randbytes(JOB.padding // 2).hex()  # random, or a backend would compress it
    first, *rest = [(n, f"customer{n}@example.com{padding}") for n in range(JOB.count)]
    _send(_calls([first]))
    calls = _calls(rest)
    shares = [calls[n :: JOB.senders] for n in range(JOB.senders)]
    with rate_of("send", len(rest)):
        _send(*shares)


def trickle() -> None:
    """Send single messages to an idle worker, each with the time of sending as its order id."""

    def calls() -> Iterator[Order]:
        gaps = random.Random(0)  # uneven, so that they can't fall in step with a poll
        for _ in range(JOB.count):
            time.sleep(gaps.uniform(0.01, 0.03))
            yield time.monotonic_ns(), "customer@example.com"

    _send(calls())


def steady() -> None:
    """Spread the job's messages evenly over its seconds, in batches of 100."""

    def calls() -> Iterator[tuple[list[Order]]]:
        start = time.monotonic()
        for sent in range(0, JOB.count, 100):
            time.sleep(max(0, start + JOB.seconds * sent / JOB.count - time.monotonic()))
            yield ([(n, f"customer{n}@example.com") for n in range(sent, sent + 100)],)

    _send(calls())


def _calls(orders: list[Order]) -> list[Any]:
    """The arguments of each call that sends these orders."""
    if JOB.way == "send_many":
        return [(orders[n : n + CHUNK],) for n in range(0, len(orders), CHUNK)]
    return orders


def _send(*shares: Iterable[Any]) -> None:
    """Make each share's calls in turn, with a task or a thread for each share."""
    send = getattr(adapter, JOB.way)

    def in_thread(share: Iterable[Any]) -> None:
        for arguments in share:
            send(*arguments)

    async def in_task(share: Iterable[Any]) -> None:
        for arguments in share:
            await send(*arguments)

    async def in_tasks() -> None:
        await asyncio.gather(*map(in_task, shares))

    if inspect.iscoroutinefunction(send):
        runner.run(in_tasks())
    elif len(shares) == 1:
        in_thread(*shares)
    else:
        with ThreadPoolExecutor(len(shares)) as pool:
            list(pool.map(in_thread, shares))


def _run(function: Callable[[], Any]) -> None:
    if inspect.iscoroutine(outcome := function()):
        runner.run(outcome)


if __name__ == "__main__":
    sending = {"fill": fill, "trickle": trickle, "steady": steady}
    if hasattr(adapter, "connect"):
        _run(adapter.connect)
    for step in sys.argv[1:]:
        _run(sending.get(step) or getattr(adapter, step))
