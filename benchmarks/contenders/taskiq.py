"""taskiq on Redis. Of its brokers, only the one on streams acknowledges messages."""

import asyncio

import uvloop
from taskiq.receiver import Receiver
from taskiq_redis import RedisStreamBroker

from benchmarks.meter import JOB, handled

new_event_loop = uvloop.new_event_loop
broker = RedisStreamBroker(JOB.url)
connect = broker.startup


@broker.task
async def receipt(order_id: int, email: str) -> None:
    handled(order_id)


send = receipt.kiq


async def work() -> None:
    receiver = Receiver(broker, max_async_tasks=50, validate_params=False, run_startup=False)
    await receiver.listen(asyncio.Event())
