"""Celery on Redis. The solo pool is its fastest, and `acks_late` makes it crash-safe."""

from celery import Celery

from benchmarks.meter import JOB, handled

app = Celery(broker=JOB.url)
app.conf.update(task_acks_late=True, task_ignore_result=True, worker_prefetch_multiplier=100)


@app.task
def receipt(order_id: int, email: str) -> None:
    handled(order_id)


send = receipt.delay


def work() -> None:
    quiet = ["--without-gossip", "--without-mingle", "--without-heartbeat", "--loglevel=ERROR"]
    app.worker_main(["worker", "--pool=solo", "--concurrency=1", *quiet])
