"""Huey. On Redis `acks` makes it crash-safe; on SQLite nothing does, so it runs unsynced."""

from huey import RedisHuey, SqliteHuey

from benchmarks.meter import JOB, handled

if JOB.backend == "redis":
    huey = RedisHuey(url=JOB.url, results=False, acks=True)
else:
    huey = SqliteHuey(filename=JOB.path, results=False, fsync=False)


@huey.task()
def send(order_id: int, email: str) -> None:
    """Calling a Huey task sends it; this body runs in the worker."""
    handled(order_id)


def work() -> None:
    huey.create_consumer(workers=1, periodic=False, initial_delay=0.001, max_delay=0.001).run()
