"""blitzq on Redis, in its at-least-once mode."""

import uvloop
from blitzq import Queue, Worker

from benchmarks.meter import JOB, handled

new_event_loop = uvloop.new_event_loop
queue = Queue(redis_url=JOB.url, mode="reliable", store_results=False)


def plain(order_id: int, email: str) -> None:
    handled(order_id)


async def on_loop(order_id: int, email: str) -> None:
    handled(order_id)


receipt = queue.task(on_loop if JOB.handler == "async" else plain, name="receipt")
send = receipt.enqueue
send_many = receipt.enqueue_many


async def work() -> None:
    await Worker(queue, concurrency=1000, batch_size=500).run()
