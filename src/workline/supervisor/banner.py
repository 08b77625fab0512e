"""What a supervisor says as it starts."""

import logging
from collections.abc import Iterator

from workline.consumer.plan import Plan
from workline.drivers.records import Limits
from workline.message import Message

log = logging.getLogger("workline")


def announce(plan: Plan, namespace: str) -> None:
    """Log the backend, the queues and the handlers, and warn of messages that have no handler."""
    handlers = plan.registry.handlers
    lanes = [f"{n} {kind}" for kind, n in (("plain", plan.threads), ("async", plan.tasks)) if n]
    log.info("Backend: %s (namespace %s)", plan.backend.driver.location, namespace)
    log.info("Concurrency: %s per worker", " and ".join(lanes))
    for queue in plan.queues:
        routes = [f"{name} -> {h.title}" for name, h in handlers.items() if h.spec.queue == queue]
        limits = plan.declared.get(queue, Limits())
        about = ", ".join([queue, *limits.in_words(), *["newest first"] * bool(limits.lifo)])
        log.info("Queue %s: %s", about, "; ".join(routes) or "what queue= sends to it")
    for schedule in plan.schedules:
        log.info("Schedule %s: %s", schedule.name, schedule.timing)
    for name in sorted({cls.__workline__.name for cls in _leaves(Message)} - handlers.keys()):
        log.warning("%s has no handler here, so its messages wait for a worker with one.", name)


def _leaves(base: type[Message]) -> Iterator[type[Message]]:
    """The message classes that aren't just bases of others."""
    for cls in base.__subclasses__():
        yield from _leaves(cls) if cls.__subclasses__() else [cls]
