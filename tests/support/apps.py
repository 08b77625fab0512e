"""Short ways to drive an `App` in tests."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from workline import Context, Message
from workline.drivers.records import STATES, Entry

#: A delay that no test outlasts.
LONG = 100_000


class Job(Message):
    n: int


def record(app, kind=Job, then=lambda msg, ctx: None, **options):
    """Handle `kind` by listing each message and calling `then`. Returns the list."""
    seen = []

    def handle(msg: kind, ctx: Context):
        seen.append(msg)
        return then(msg, ctx)

    app.handler(handle, **options)
    return seen


def raising(exception, when=lambda msg, ctx: True):
    """A `then` for `record` that raises."""

    def then(msg, ctx):
        if when(msg, ctx):
            raise exception

    return then


def numbers(messages):
    """The `n` of each message."""
    return [message.n for message in messages]


def drain(app, queues=None, concurrency=None):
    """Handle all that can run now."""
    app.consumer(queues, concurrency).run(until_empty=True, max_seconds=60)


def counts(app, queue="default"):
    """How many messages each state has, leaving out the empty ones."""
    stats = app.queue(queue).stats()
    return {state: getattr(stats, state) for state in STATES if getattr(stats, state)}


def put_bytes(app, data, queue="default"):
    """Store a line as a producer in another language might."""
    app.driver.put([Entry(queue, data)])


@contextmanager
def running(*consumers):
    """Run each consumer in a thread for the length of a `with` block."""
    with ThreadPoolExecutor(len(consumers)) as pool:
        runs = [pool.submit(consumer.run, max_seconds=90) for consumer in consumers]
        try:
            yield
        finally:
            for consumer in consumers:
                consumer.stop()
        for run in runs:
            run.result()
