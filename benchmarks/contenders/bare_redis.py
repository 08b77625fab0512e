"""The ceiling on Redis: a list, and one script that acks a batch and claims the next."""

from typing import Any

import hiredis
import redis

from benchmarks.contenders.bare import encode, encode_all, handle_all
from benchmarks.job import BATCH, Order
from benchmarks.meter import JOB, rate_of

EXCHANGE = """
redis.call('DEL', 'claimed')
local bodies = redis.call('LPOP', 'ready', ARGV[1])
if bodies then redis.call('SET', 'claimed', cmsgpack.pack(bodies)) end
return bodies
"""

connection = redis.ConnectionPool.from_url(JOB.url).get_connection()


def call(*command: Any) -> Any:
    """Skip redis-py's client, which costs as much as the round trip."""
    connection.send_packed_command([hiredis.pack_command(command)], check_health=False)
    return connection.read_response()


def send(order_id: int, email: str) -> None:
    call("RPUSH", "ready", encode(order_id, email))


def send_many(orders: list[Order]) -> None:
    call("RPUSH", "ready", *encode_all(orders))


def work() -> None:
    while JOB.trace:  # The floor of a pick-up: no claim, and nothing to ack.
        handle_all(call("BLPOP", "ready", 0)[1:])
    script = call("SCRIPT", "LOAD", EXCHANGE)
    while bodies := call("EVALSHA", script, 0, BATCH):
        handle_all(bodies)


def put_take() -> None:
    """Raw bytes in and out, with no encoding and no claim."""
    bodies = encode_all([(n, f"customer{n}@example.com") for n in range(BATCH)])
    batches = range(JOB.count // BATCH)
    with rate_of("rate", 2 * BATCH * len(batches)):
        for _ in batches:
            call("RPUSH", "ready", *bodies)
        for _ in batches:
            call("LPOP", "ready", BATCH)
