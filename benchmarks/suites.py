"""The suites: which cells are compared, and the target of each comparison."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from benchmarks import measures
from benchmarks.job import Job
from benchmarks.rows import Cell, Row
from benchmarks.trial import BACKENDS, Trial

#: Messages in one of workline's or a bare loop's drains, and in one of their runs of single sends.
BACKLOG = {
    "redis": 1_000_000,
    "sqlite": 1_000_000,
    "postgresql": 300_000,
    "beanstalkd": 100_000,
    "memory": 1_000_000,
}
SINGLES = {"redis": 15_000, "sqlite": 4000, "postgresql": 3000, "beanstalkd": 15_000}


def cell(
    contender: str,
    backend: str,
    count: int,
    measure: Callable[[Trial], measures.Figures] = measures.throughput,
    *,
    label: str = "",
    once: bool = False,
    **options: Any,
) -> Cell:
    return Cell(measure, Job(contender, backend, count, **options), label or contender, once)


ours = partial(cell, "workline")
bare = partial(cell, "bare", label="bare loop")

#: Each peer fills its queue in its fastest way, with what it drains in a few seconds.
DRAINS = {
    "redis": (
        cell("blitzq", "redis", 100_000, handler="async"),
        cell("ardiq", "redis", 25_000, handler="async"),
        cell("dramatiq", "redis", 5000, way="send"),
        cell("taskiq", "redis", 4000, way="send"),
        cell("huey", "redis", 3000, way="send"),
        cell("celery", "redis", 2000, way="send"),
        cell("rq", "redis", 500),
    ),
    "sqlite": (
        cell("huey", "sqlite", 20_000, way="send"),
        cell("taskito", "sqlite", 3000, handler="async"),
        cell("litequeue", "sqlite", 3000),
        cell("persist-queue", "sqlite", 2000, way="send"),
    ),
    "postgresql": (cell("pgqueuer", "postgresql", 60_000),),
    "beanstalkd": (cell("greenstalk", "beanstalkd", 20_000, way="send"),),
}
PLAIN_DRAINS = (
    cell("blitzq", "redis", 20_000, label="blitzq, plain handler"),
    cell("ardiq", "redis", 10_000, label="ardiq, plain handler"),
)


def _varied(peer: Cell, **changes: Any) -> Cell:
    return replace(peer, job=replace(peer.job, **changes))


def _single_senders(backend: str) -> tuple[Cell, ...]:
    """A peer that can't send in batches was already timed singly, as it filled its queue."""
    return tuple(
        peer if peer.job.way == "send" else _varied(peer, way="send", count=4000)
        for peer in DRAINS[backend]
    )


def _batch_senders(backend: str) -> tuple[Cell, ...]:
    """With enough messages to time, which is more than the slow ones can drain."""
    counts = {"rq": 5000, "taskito": 20_000, "litequeue": 50_000}
    return tuple(
        _varied(peer, count=counts.get(peer.label, peer.job.count))
        for peer in DRAINS[backend]
        if peer.job.way == "send_many"
    )


def _drains(backend: str, rivals: tuple[Cell, ...], times: float, *beside: Cell) -> Iterator[Row]:
    beside = (*beside, bare(backend, BACKLOG[backend]))
    yield Row("drain", "drain", ours(backend, BACKLOG[backend]), rivals, times, beside)
    if backend == "redis":
        on_loop = ours(backend, BACKLOG[backend], handler="async")
        yield Row("drain, async handler", "drain", on_loop, rivals, times, beside)
    if backend in ("redis", "sqlite", "postgresql"):  # those that can store a batch as one
        singly = ours(backend, 100_000, way="send", once=True)
        yield Row("drain, sent singly", "drain", singly, rivals, times, beside)


def _send_many(backend: str, times: float) -> Row:
    count, rivals = BACKLOG[backend], _batch_senders(backend) or DRAINS[backend]
    return Row("send_many", "send", ours(backend, count), rivals, times, (bare(backend, count),))


def _sends(backend: str, times: float, *, against_bare: bool = False) -> Iterator[Row]:
    count = SINGLES[backend]
    peers, loop = _single_senders(backend), (bare(backend, count, way="send"),)
    rivals, beside = (loop, peers) if against_bare else (peers, loop)
    yield Row("send", "send", ours(backend, count, way="send"), rivals, times, beside)
    if backend != "redis":
        threads = ours(backend, 5 * count, way="send", senders=16)
        yield Row("send, 16 threads", "send", threads, rivals, 4 * times, beside)


def _pick_up(backend: str, rivals: tuple[Cell, ...], times: float, *beside: Cell) -> Row:
    def idle(*cells: Cell) -> tuple[Cell, ...]:
        return tuple(Cell(measures.pick_up, replace(c.job, count=100), c.label) for c in cells)

    [workline] = idle(ours(backend, 0))
    return Row("idle pick-up", "pick-up", workline, idle(*rivals), times, idle(*beside))


def headline() -> Iterator[Row]:
    """workline's defaults against the best peer on each backend."""
    yield from _drains("redis", DRAINS["redis"] + PLAIN_DRAINS, 15)
    yield _send_many("redis", 4)
    yield from _sends("redis", 2)
    plain = ("redis", 1_000_000, measures.operation)
    loop = bare(*plain, way="put_take")
    yield Row("put_many and take", "rate", ours(*plain, way="put_take"), (loop,), 0.4)
    yield _pick_up("redis", DRAINS["redis"], 1.5, bare("redis", 0))
    waiting = tuple(
        replace(peer, measure=measures.footprint, once=True) for peer in DRAINS["redis"]
    )
    footprint = ours("redis", 100_000, measures.footprint, once=True)
    yield Row("memory per message", "bytes", footprint, waiting, 1)

    huey, taskito, *loops = DRAINS["sqlite"]
    yield from _drains("sqlite", (huey,), 15, taskito, *loops)
    yield _send_many("sqlite", 2)
    yield from _sends("sqlite", 0.85, against_bare=True)
    yield _pick_up("sqlite", (taskito,), 2, huey)  # Huey loses a message if it crashes

    yield from _drains("postgresql", DRAINS["postgresql"], 4)
    yield _send_many("postgresql", 2)
    yield from _sends("postgresql", 1)

    yield from _drains("beanstalkd", DRAINS["beanstalkd"], 2)
    yield _send_many("beanstalkd", 2)

    stored = tuple(ours(name, BACKLOG[name], label=f"workline on {name}") for name in BACKENDS[:2])
    yield from _drains("memory", stored, 1)


def features() -> Iterator[Row]:
    """Each feature against the best peer's drain with no feature."""
    for backend in ("redis", "sqlite"):
        for feature in ("keys", "delays", "signing", "groups", "keep_result", "middleware"):
            yield Row(feature, "drain", ours(backend, 100_000, feature=feature), DRAINS[backend], 2)
        yield Row("8 threads", "drain", ours(backend, 100_000, concurrency=8), DRAINS[backend], 2)


def wide() -> Iterator[Row]:
    """workline alone, varying one thing at a time."""
    for backend in BACKENDS:
        on = partial(ours, backend, once=True)
        many, few = min(BACKLOG[backend] // 4, 100_000), SINGLES.get(backend, 15_000) // 2
        yield Row("send", "send", on(few, way="send"))
        yield Row("asend", "send", on(few, way="asend"))
        yield Row("send, 16 threads", "send", on(2 * few, way="send", senders=16))
        yield Row("asend, 64 tasks", "send", on(2 * few, way="asend", senders=64))
        for name, way in {
            "put_many and take, in plus out": "put_take",
            "claim and ack": "claim_ack",
            "retry_failed": "bulk_retry",
            "import": "bulk_import",
        }.items():
            yield Row(name, "rate", on(many // 2, measures.operation, way=way))
        for name, varied in {
            "60 B": on(many),
            "10 kB": on(10_000, padding=10_000),
            "500 kB": on(200, padding=500_000),
            "200 queues": on(many, queues=200),
        }.items():
            yield Row(f"send_many, {name}", "send", varied)
            yield Row(f"drain, {name}", "drain", varied)
        yield Row("drain, 8 threads", "drain", on(many, concurrency=8))
        yield Row("drain, async handler", "drain", on(many, handler="async"))
        yield Row("drain, batch handler", "drain", on(many, handler="batch"))
        yield Row("drain, isolated handler", "drain", on(300, handler="isolated", trace=True))
        for workload, count, concurrency in (
            ("1 ms of CPU", 2000, 0),
            ("50 ms of waiting", 800, 20),
            ("a long tail", 1600, 8),
        ):
            busy = ours(backend, count, workload=workload, concurrency=concurrency)
            yield Row(f"share of the ideal rate, {workload}", "of ideal", busy, target=95)


def size() -> Iterator[Row]:
    """Large backlogs against a small one, and the cost of doing nothing."""
    for backend in ("redis", "sqlite"):
        at_size = partial(ours, backend, 200_000, measures.at_size)
        small = (at_size(label="small backlog"),)
        for state, ballast in (("ready", 10**7), ("delayed", 10**6), ("blocked", 10**6)):
            large = at_size(ballast=ballast, ballast_state=state)
            yield Row(f"drain, many {state}", "drain", large, small, 0.8)
            yield Row(f"pick-up, many {state}", "pick-up", large, small, 1 / 1.2)
            yield Row(f"worker memory, many {state}", "memory", large, small, 1 / 1.2)
            yield Row(f"stats, many {state}", "stats", large, target=10)
        idle = ours(backend, 1, measures.idle, seconds=10, once=True)
        yield Row("idle CPU", "cpu", idle, target=1)
        yield Row("idle memory", "memory", idle, target=50)
        yield Row("idle memory, supervisor", "supervisor memory", idle)
    yield Row("import", "import", ours("memory", 1, measures.import_time, once=True), target=60)


def soak(seconds: float = 1200) -> Iterator[Row]:
    """5,000 messages a second on each backend in turn, to see that nothing grows."""
    for backend in BACKENDS[:-1]:
        steady = ours(backend, round(5000 * seconds), measures.soak, seconds=seconds, once=True)
        yield Row("steady rate", "drain", steady, target=4750)
        yield Row("memory growth", "memory growth", steady, target=5)
        yield Row("descriptor growth", "descriptors growth", steady, target=0)
        if backend != "beanstalkd":
            yield Row("storage growth", "storage growth", steady, target=20)


SUITES = {suite.__name__: suite for suite in (headline, features, wide, size, soak)}
