"""Dramatiq on Redis, which always acks after the handler."""

import threading

import dramatiq
from dramatiq.brokers.redis import RedisBroker

from benchmarks.meter import JOB, handled

broker = RedisBroker(url=JOB.url)


@dramatiq.actor(broker=broker)
def receipt(order_id: int, email: str) -> None:
    handled(order_id)


send = receipt.send


def work() -> None:
    broker.emit_after("process_boot")
    worker = dramatiq.Worker(broker, worker_threads=1)
    worker.queue_prefetch = 1000
    worker.start()
    threading.Event().wait()
