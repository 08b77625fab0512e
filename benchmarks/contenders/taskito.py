"""taskito on SQLite: a Rust core that polls."""

from taskito import Queue

from benchmarks.job import Order
from benchmarks.meter import JOB, handled

queue = Queue(JOB.path, workers=64, scheduler_poll_interval_ms=1, scheduler_batch_size=100)


def plain(order_id: int, email: str) -> None:
    handled(order_id)


async def on_loop(order_id: int, email: str) -> None:
    handled(order_id)


send = queue.task(name="receipt")(on_loop if JOB.handler == "async" else plain).delay
work = queue.run_worker


def send_many(orders: list[Order]) -> None:
    queue.enqueue_many("receipt", orders)
