"""What predicts scale-out: CPU per message on servers and client, and the balance over shards.

Run `python -m benchmarks.scaling`. It starts its own servers, and prints Markdown.
"""

import argparse
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from math import ceil
from statistics import median
from typing import Any

from tests.support.servers.redis_sets import RedisCluster, RedisShards
from workline import App, Message
from workline.drivers.redis.cluster import slots

GOAL = 10_000_000
#: The projection keeps each core this busy.
LOAD = 0.5


class Receipt(Message):
    """About 60 bytes."""

    order_id: int
    email: str


@dataclass
class Run:
    """One fill and drain. Rates are per second, and CPU is in seconds per message."""

    sends: float
    drains: float
    producer_cpu: float
    worker_cpu: float
    server_cpu: float
    #: How far the fullest or emptiest server was from an equal share.
    imbalance: float


def server_cpu(servers: Sequence[Any]) -> float:
    """The CPU seconds that these servers have used."""
    infos = [server.admin.info("cpu") for server in servers]
    return float(sum(info["used_cpu_sys"] + info["used_cpu_user"] for info in infos))


def stored(server: Any) -> int:
    """How many messages a server holds, counted without workline."""
    runs = (run for key in server.admin.keys("*:data:default") for run in server.admin.hvals(key))
    return sum(run.count(b"\n") + 1 for run in runs)


def measure(url: str, servers: Sequence[Any], count: int, namespace: str) -> Run:
    """Send `count` messages in batches, then drain them with a handler that does nothing."""
    with closing(App(url.split(), namespace=namespace)) as app:

        @app.handler
        def handle(msg: Receipt) -> None:
            pass

        messages = [Receipt(n, f"customer{n}@example.com") for n in range(count)]
        app.queue("default").stats()
        spent, began, cpu = -server_cpu(servers), time.perf_counter(), time.process_time()
        app.send_many(messages)
        sending, producing = time.perf_counter() - began, time.process_time() - cpu
        spent += server_cpu(servers)
        del messages
        shares = [share for share in map(stored, servers) if share]

        spent -= server_cpu(servers)
        began, cpu = time.perf_counter(), time.process_time()
        app.consumer().run(max_messages=count)
        draining, working = time.perf_counter() - began, time.process_time() - cpu
        spent += server_cpu(servers)
        if not sum(shares) == app.queue("default").stats().done == count:
            raise SystemExit(f"Not every message was stored and handled once on {url}.")
    imbalance = max(abs(share * len(servers) / count - 1) for share in shares)
    costs = (seconds / count for seconds in (producing, working, spent))
    return Run(count / sending, count / draining, *costs, imbalance=imbalance)


def report(results: dict[str, Run], count: int, rounds: int) -> str:
    """The table, whose first row is the unsharded one, and the projection from its worst costs."""
    single, *sharded = results.values()
    lines = [
        "| set-up | `send_many` /s | drain /s | drain lost to sharding "
        "| worker CPU per message | server CPU per message | worst imbalance |",
        "|---|--:|--:|--:|--:|--:|--:|",
        *(
            f"| {name} | {run.sends:,.0f} | {run.drains:,.0f} "
            f"| {1 - run.drains / single.drains:.0%} | {run.worker_cpu * 1e6:.2f} µs "
            f"| {run.server_cpu * 1e6:.2f} µs | {run.imbalance:.1%} |"
            for name, run in results.items()
        ),
    ]
    primaries, producers, workers = (
        ceil(GOAL * max(getattr(run, cost) for run in sharded) / LOAD)
        for cost in ("server_cpu", "producer_cpu", "worker_cpu")
    )
    return "\n".join(lines) + (
        f"\n\nMedians of {rounds} rounds of {count:,} messages, with one producer and one worker."
        f"\n\n**A projection, not a measurement:** at the highest of the sharded costs and with "
        f"each core {LOAD:.0%} busy, {GOAL:,} messages a second take {primaries} primaries, "
        f"{producers} producer cores and {workers} worker cores. That leaves out the handlers' own "
        "work, the network, replication and persistence."
    )


def main() -> None:
    """Measure each set-up in turn, round after round, so that noise hits them alike."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=600_000, help="messages in each run")
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    if options.count < 1 or options.rounds < 1:
        parser.error("--count and --rounds must be 1 or more.")
    with RedisShards(count=6) as shards, RedisCluster() as cluster:
        set_ups = {
            f"{n} server{'s' * (n > 1)}": (" ".join(shards.url.split()[:n]), shards.servers[:n])
            for n in (1, 3, 6)
        }
        set_ups["cluster, `shards=1`"] = cluster.url, [cluster.owner(slots("default", 1)[0])]
        for n in (3, 6):
            set_ups[f"cluster, `shards={n}`"] = f"{cluster.url}?shards={n}", cluster.servers
        runs: dict[str, list[Run]] = {name: [] for name in set_ups}
        for _ in range(options.rounds):
            for number, (name, (url, servers)) in enumerate(set_ups.items()):
                runs[name].append(measure(url, servers, options.count, f"set{number}"))
                for server in (*shards.servers, *cluster.servers):
                    server.admin.flushall()
    medians = {
        name: Run(*map(median, zip(*(vars(run).values() for run in each), strict=True)))
        for name, each in runs.items()
    }
    print(report(medians, options.count, options.rounds))


if __name__ == "__main__":
    main()
