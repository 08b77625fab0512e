"""Handlers that take time, and the rate that a perfect queue would reach with them."""

import heapq
import time
from collections.abc import Callable


def _compute(seconds: float) -> None:
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        pass


#: How each one spends its time, and how long it takes for a given order id.
WORKLOADS: dict[str, tuple[Callable[[float], None], Callable[[int], float]]] = {
    "1 ms of CPU": (_compute, lambda _: 0.001),
    "50 ms of waiting": (time.sleep, lambda _: 0.05),
    "a long tail": (time.sleep, lambda order_id: 0.5 if order_id % 97 == 50 else 0.005),
}


def ideal_rate(workload: str, count: int, concurrency: int) -> float:
    """The drain, from first start to last, if each message starts the instant a slot is free."""
    _, duration = WORKLOADS[workload]
    free_at = [0.0] * concurrency
    for order_id in range(count - 1):
        heapq.heapreplace(free_at, free_at[0] + duration(order_id))
    return (count - 1) / free_at[0]
