"""The ceiling in memory: a deque."""

from collections import deque

from benchmarks.contenders.bare import encode_all, handle_all
from benchmarks.job import BATCH, Order

ready: deque[bytes] = deque()


def send_many(orders: list[Order]) -> None:
    ready.extend(encode_all(orders))


def work() -> None:
    while ready:
        handle_all([ready.popleft() for _ in range(min(BATCH, len(ready)))])
