"""workline, through its public interface and on its default settings."""

import os
import sys
import sysconfig
import time
from collections.abc import Iterator
from itertools import cycle, starmap
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.job import BATCH, Order
from benchmarks.meter import JOB, handled, rate_of, report
from benchmarks.workloads import WORKLOADS
from workline import App, Context, Message
from workline.errors import UsageError

KEYS = 1000
DELAY = 1
CLASS_OPTIONS: dict[str, dict[str, Any]] = {
    "keys": {"ordered_by": "email"},
    "keep_result": {"keep_result": 600},
    "side queue": {"queue": "side"},
}


class Receipt(Message, **CLASS_OPTIONS.get(JOB.feature, {})):
    order_id: int
    email: str


class Done(Message):
    """Follows a group."""


try:
    app = App(JOB.url, secret="a secret for benchmarks only" if JOB.feature == "signing" else None)
    queue = app.queue("default")
    queue.stats()
except UsageError as error:
    sys.exit(f"refused: {error}")


def plain(msg: Receipt) -> None:
    handled(msg.order_id)


async def on_loop(msg: Receipt) -> None:
    handled(msg.order_id)


def in_batches(msgs: list[Receipt]) -> None:
    for msg in msgs:
        handled(msg.order_id)


def busy(msg: Receipt) -> None:
    handled(msg.order_id)
    spend, duration = WORKLOADS[JOB.workload]
    spend(duration(msg.order_id))


def done(msg: Done) -> None:
    pass


def passing(msg: Message, ctx: Context) -> Iterator[None]:
    yield


HANDLERS: dict[str, tuple[Any, dict[str, Any]]] = {
    "plain": (busy if JOB.workload else plain, {}),
    "async": (on_loop, {}),
    "batch": (in_batches, {"batch": 100}),
    "isolated": (plain, {"isolate": True}),
}
handler, options = HANDLERS[JOB.handler]
app.handler(**options)(handler)
if JOB.feature == "groups":
    app.handler(done)
if JOB.feature == "middleware":
    app.middleware(passing)

QUEUES = [f"queue{n}" for n in range(JOB.queues)] if JOB.queues > 1 else []
turns = cycle(QUEUES)


def send(order_id: int, email: str) -> None:
    app.send(Receipt(order_id, email))


async def asend(order_id: int, email: str) -> None:
    await app.asend(Receipt(order_id, email))


def send_many(orders: list[Order]) -> None:
    if JOB.feature == "keys":
        orders = [(n, f"customer{n % KEYS}@example.com") for n, _ in orders]
    msgs = list(starmap(Receipt, orders))
    if JOB.feature == "groups":
        app.send_group(msgs, then=Done())
    elif JOB.feature == "delays":
        app.send_many(msgs, delay=DELAY)
    elif QUEUES:
        for start in range(0, len(msgs), 100):
            app.send_many(msgs[start : start + 100], queue=next(turns))
    else:
        app.send_many(msgs)


def work() -> None:
    if JOB.feature == "delays":
        time.sleep(DELAY)  # so that the drain times making them ready, and not waiting for them
    if JOB.backend == "memory":  # no other process can reach it
        app.consumer(QUEUES or None, concurrency=JOB.concurrency or None).run()
        return
    command = [str(Path(sysconfig.get_path("scripts"), "workline")), "worker", f"{__name__}:app"]
    command += [f"--queue={name}" for name in QUEUES]
    if JOB.concurrency:
        command.append(f"--concurrency={JOB.concurrency}")
    os.execv(command[0], command)


def _put() -> int:
    """Put the job's count of plain values, in whole batches, and return how many."""
    values = [{"order_id": n, "email": f"customer{n}@example.com"} for n in range(BATCH)]
    for _ in range(batches := JOB.count // BATCH):
        queue.put_many(values)
    return batches * BATCH


def _expect(found: int, count: int) -> None:
    if found != count:
        sys.exit(f"{found} of {count} items came out")


def put_take() -> None:
    """Items in plus items out."""
    with rate_of("rate", 2 * (JOB.count // BATCH * BATCH)):
        count = _put()
        _expect(sum(map(len, iter(lambda: queue.take(BATCH), []))), count)


def claim_ack() -> None:
    count, acked = _put(), 0
    with rate_of("rate", count):
        while items := queue.claim(BATCH):
            queue.ack(items)
            acked += len(items)
    _expect(acked, count)


def bulk_retry() -> None:
    count = _put()
    while items := queue.claim(BATCH):
        queue.fail(items, "failed in order to be retried")
    with rate_of("rate", count):
        queue.retry_failed()
    _expect(queue.stats().ready, count)


def bulk_import() -> None:
    """The work of `workline import`, on an export of a backlog that was then purged."""
    from tempfile import TemporaryFile

    from workline.operations import exporting, importing

    count = _put()
    with TemporaryFile() as file:
        exporting.export(app.driver, None, file.write)
        queue.purge()
        file.seek(0)
        with rate_of("rate", count):
            importing.import_backlog(app.driver, file)
    _expect(queue.stats().ready, count)


def add_ballast() -> None:
    """Leave the job's ballast in the default queue, in its state."""
    kind: type[Message] = Receipt
    if JOB.ballast_state == "blocked":

        class Ordered(Message, ordered_by="email"):
            order_id: int
            email: str

        kind = Ordered
        app.send(Ordered(0, "customer@example.com"), delay=86400)  # a delayed head blocks its key
    delay = 86400 if JOB.ballast_state == "delayed" else None
    for start in range(0, JOB.ballast, 10_000):
        numbers = range(start, min(start + 10_000, JOB.ballast))
        app.send_many([kind(n, "customer@example.com") for n in numbers], delay=delay)
    if JOB.ballast:
        _expect(getattr(queue.stats(), JOB.ballast_state), JOB.ballast)


def time_stats() -> None:
    times = []
    for _ in range(9):
        start = time.perf_counter()
        queue.stats()
        times.append(time.perf_counter() - start)
    report("stats", 1000 * median(times))
