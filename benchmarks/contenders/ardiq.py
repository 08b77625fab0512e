"""ardiq on Redis: a Rust core on streams, which acks after the handler."""

import uvloop
from ardiq import Ardiq

from benchmarks.job import Order
from benchmarks.meter import JOB, handled

new_event_loop = uvloop.new_event_loop
app = Ardiq(JOB.url, concurrency=256, result_ttl_ms=0)


def plain(order_id: int, email: str) -> None:
    handled(order_id)


async def on_loop(order_id: int, email: str) -> None:
    handled(order_id)


receipt = app.task(on_loop if JOB.handler == "async" else plain, name="receipt")
send = receipt.enqueue
work = app.run


async def send_many(orders: list[Order]) -> None:
    await app.enqueue_many([receipt.prepare(*order) for order in orders])
