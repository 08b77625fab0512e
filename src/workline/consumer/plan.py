"""What a consumer will do, worked out and checked before it starts."""

from collections.abc import Mapping, Sequence

from workline import units
from workline.backend import Backend
from workline.drivers.records import Limits
from workline.errors import UsageError
from workline.handling.registry import Handler, Registry
from workline.scheduler import Schedule

_DEFAULT_TASKS = 20
_MAX_CONCURRENCY = 10_000


class Plan:
    """A consumer's queues, handlers and lanes."""

    def __init__(
        self,
        backend: Backend,
        registry: Registry,
        declared: Mapping[str, Limits],
        schedules: Sequence[Schedule],
        queues: Sequence[str] | None,
        concurrency: int | None,
    ) -> None:
        self.backend = backend
        self.registry = registry
        self.declared = declared
        self.schedules = schedules
        everything = list(registry.handlers.values())
        self.queues = list(dict.fromkeys(queues or [each.spec.queue for each in everything]))
        if not (self.queues or schedules):
            raise UsageError(
                "The app has no handlers, so there is nothing to consume. "
                "Import the modules that define them, or name those in App(include=[...])."
            )
        awaited = sum(handler.on_loop for handler in everything)
        self.tasks = (concurrency or _DEFAULT_TASKS) if awaited else 0
        self.threads = 0 if awaited and awaited == len(everything) else concurrency or 1

    def handlers_of(self, queue: str) -> list[Handler]:
        """The handlers whose messages go to a queue, or all if `queue=` alone sends any there."""
        everything = list(self.registry.handlers.values())
        return [handler for handler in everything if handler.spec.queue == queue] or everything

    def lanes_of(self, queue: str) -> int:
        """How many of a queue's messages can run at once, whichever of its handlers they need."""
        kinds = [self.tasks if each.on_loop else self.threads for each in self.handlers_of(queue)]
        return min(kinds, default=1)

    def handlers(self, supervised: bool) -> dict[str, Handler]:
        """The handlers that can run here, by the name of their message type."""
        usable = {}
        for name, handler in self.registry.handlers.items():
            if supervised or not handler.timeout or handler.is_async or handler.isolate:
                usable[name] = handler
            elif any(handler in self.handlers_of(queue) for queue in self.queues):
                raise UsageError(
                    f"Nothing here could stop {handler.title} at its timeout=, since a thread "
                    "can't be killed. Add isolate=True, or run it under `workline worker`."
                )
        return usable


def checked_queues(queues: str | Sequence[str] | None) -> list[str] | None:
    """Check a consumer's `queues`."""
    if queues is None:
        return None
    if not queues:
        raise UsageError("The list of queues is empty. Name one, or give None for all.")
    return [units.name(name, "queue") for name in ([queues] if isinstance(queues, str) else queues)]


def checked_concurrency(concurrency: int | None) -> int | None:
    """Check a consumer's `concurrency`."""
    if concurrency is None:
        return None
    return units.whole(concurrency, "concurrency", most=_MAX_CONCURRENCY)
