"""RQ on Redis, with the worker that doesn't fork for each job."""

from redis import Redis
from rq import Queue, SimpleWorker

from benchmarks.job import Order
from benchmarks.meter import JOB, handled

queue = Queue(connection=Redis.from_url(JOB.url))


def receipt(order_id: int, email: str) -> None:
    handled(order_id)


def send(order_id: int, email: str) -> None:
    queue.enqueue_call(receipt, (order_id, email), result_ttl=0)


def send_many(orders: list[Order]) -> None:
    queue.enqueue_many([Queue.prepare_data(receipt, order, result_ttl=0) for order in orders])


def work() -> None:
    SimpleWorker([queue], connection=queue.connection).work(logging_level="ERROR")
