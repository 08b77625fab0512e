"""litequeue on SQLite. It has no worker, so this is the loop that its users write."""

import json

from litequeue import LiteQueue

from benchmarks.job import Order
from benchmarks.meter import JOB, handled

queue = LiteQueue(JOB.path)


def send(order_id: int, email: str) -> None:
    queue.put(json.dumps({"order_id": order_id, "email": email}))


def send_many(orders: list[Order]) -> None:
    with queue.transaction("IMMEDIATE"):
        for order in orders:
            send(*order)


def work() -> None:
    while message := queue.pop():
        handled(json.loads(message.data)["order_id"])
        queue.done(message.message_id, claim_id=message.claim_id)
