"""pgqueuer on PostgreSQL, with its default, durable tables."""

import json

import asyncpg
import uvloop
from pgqueuer import AsyncpgDriver, Job, Queries, QueueManager

from benchmarks.job import Order
from benchmarks.meter import JOB, handled

new_event_loop = uvloop.new_event_loop
queries: Queries


async def connect() -> None:
    global queries
    queries = Queries(AsyncpgDriver(await asyncpg.connect(JOB.url)))
    if not await queries.schema_is_installed():
        await queries.install()


def encode(order_id: int, email: str) -> bytes:
    return json.dumps({"order_id": order_id, "email": email}).encode()


async def send(order_id: int, email: str) -> None:
    await queries.enqueue("receipt", encode(order_id, email))


async def send_many(orders: list[Order]) -> None:
    bodies = [encode(*order) for order in orders]
    await queries.enqueue(["receipt"] * len(bodies), bodies, [0] * len(bodies))


async def work() -> None:
    manager = QueueManager(queries)

    @manager.entrypoint("receipt")
    async def receipt(job: Job) -> None:
        handled(json.loads(job.payload)["order_id"])

    await manager.run(batch_size=1000)
