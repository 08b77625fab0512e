"""The application object: where the backend is, and which handlers, queues and schedules exist."""

import os
import sys
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any, Literal, TypeVar, Unpack, overload
from zoneinfo import ZoneInfo

from msgspec import UNSET, UnsetType, structs

from workline import telemetry, units
from workline.backend import Backend
from workline.claims.verdicts import Backoff, default_backoff
from workline.drivers import open_driver, open_shards
from workline.drivers.base import Driver
from workline.drivers.records import Limits
from workline.envelope import VALUE, Signer
from workline.errors import UsageError
from workline.handling.context import Context
from workline.handling.registry import HandlerOptions, Registry
from workline.message import Message, spec_of
from workline.queue import Queue
from workline.scheduler import Cron, Every, Schedule, Schedules
from workline.sender import Sender
from workline.units import Duration

if TYPE_CHECKING:
    from workline.consumer.consumer import Consumer
    from workline.handling.protocols import M, P, R, Register, TakesMessage, TakesMessageAndContext

W = TypeVar("W", bound=Callable[[Any, Context], Iterator[None]])
L = TypeVar("L", bound=Callable[[], Iterator[object] | AsyncIterator[object]])

DEFAULT_URL = "sqlite:///workline.db"


class App(Sender):
    """Sends messages, and knows their handlers. Building one opens no file and no connection.

    One app can be shared by threads, event loops and both sides of a fork.

    - `url`: the backend. The default is `$WORKLINE_URL`, or else `sqlite:///workline.db`.
      A list of URLs, separated by spaces in the variable, is a set of shards.
    - `lease`: how long after its worker falls silent a claim is recovered.
    - `secret`: signs messages, and refuses others. While rotating, give a list with the one to
      sign with first. The default is `$WORKLINE_SECRET`, where commas separate a list.
    - `namespace`: keeps apps on one backend apart. The default is `$WORKLINE_NAMESPACE`, or else
      "workline".
    - `include`: modules with handlers, which only consumers import.
    """

    def __init__(
        self,
        url: str | Sequence[str] | Driver | None = None,
        *,
        lease: Duration = 15,
        secret: str | bytes | Sequence[str | bytes] | None = None,
        namespace: str | None = None,
        include: str | Sequence[str] = (),
    ) -> None:
        if namespace is None:
            namespace = os.environ.get("WORKLINE_NAMESPACE") or "workline"
        if secret is None and (listed := os.environ.get("WORKLINE_SECRET", "").strip()):
            secret = [each.strip() for each in listed.split(",")]
        secrets: Any = secret if isinstance(secret, list | tuple) else [secret]
        self.namespace = units.name(namespace, "namespace", longest=64)
        self.backend = Backend(
            url if isinstance(url, Driver) else _open(url, self.namespace),
            None if secret is None else Signer(secrets),
            units.seconds(lease, "lease=", positive=True),
        )
        self.registry = Registry()
        self.schedules = Schedules()
        #: What a consumer takes by default, besides the queues that its handlers' messages name.
        self.more_queues: list[str] = []
        self._include = [include] if isinstance(include, str) else list(include)
        self._queues: dict[str, Queue] = {}

    @property
    def driver(self) -> Driver:
        """The driver of its backend."""
        return self.backend.driver

    @overload
    def handler(
        self, function: "TakesMessageAndContext[M, P, R]", /, **options: Unpack[HandlerOptions]
    ) -> "Callable[P, R]": ...

    @overload
    def handler(
        self, function: "TakesMessage[M, P, R]", /, **options: Unpack[HandlerOptions]
    ) -> "Callable[P, R]": ...

    @overload
    def handler(self, /, **options: Unpack[HandlerOptions]) -> "Register": ...

    def handler(
        self,
        function: Any = None,
        /,
        *,
        max_attempts: int = 20,
        backoff: Backoff = default_backoff,
        timeout: Duration | None = None,
        isolate: bool = False,
        batch: int | None = None,
    ) -> Any:
        """Register a plain or async callable for the messages that its first annotation names.

        It may take a `Context` second. Returning is success, and an exception is a retry.

        - `max_attempts`: how often it may raise before the message fails.
        - `backoff`: the wait before a retry, or a function from the failed attempt's number to
          that. The default is 1 s, doubling up to 1 h, with jitter.
        - `timeout`: stop it after this long, which counts as an exception.
        - `isolate`: run each call in a forked child.
        - `batch`: call it with a list of up to this many messages.
        """
        # For a postponed annotation that names a class defined in the caller's own function.
        scope = sys._getframe(1).f_locals

        def register(function: Any) -> Any:
            self.registry.add_handler(
                function,
                scope,
                max_attempts=max_attempts,
                backoff=backoff,
                timeout=timeout,
                isolate=isolate,
                batch=batch,
                require=self.driver.require,
            )
            return function

        return register if function is None else register(function)

    def middleware(self, function: W, /) -> W:
        """Register a generator `(msg, ctx)` whose one `yield` runs the handler, plain or async.

        The handler's exception is raised at the `yield`. The first registered is the outermost.
        Around a batch, it is entered once for each message.
        """
        self.registry.add_middleware(function)
        return function

    def lifespan(self, function: L, /) -> L:
        """Register a plain or async generator that wraps a worker's run, and yields `ctx.state`."""
        self.registry.set_lifespan(function)
        return function

    def queue(
        self,
        name: str,
        rate: str | UnsetType | None = UNSET,
        max_running: int | UnsetType | None = UNSET,
        order: Literal["fifo", "lifo"] | UnsetType = UNSET,
        *,
        bare: type[Message] | bool = False,
    ) -> Queue:
        """Return a queue. Given any setting, even None, also declare its settings.

        A consumer stores them in the backend as it starts, and then they bind every process. One
        that this app has never given is stored as "no limit", or "fifo".

        - `rate`: such as "20/minute": the most starts in any window, on all workers together.
        - `max_running`: no more messages than that claimed at once.
        - `order`: "fifo" for the oldest first, or "lifo" for the newest.

        `bare` shares a beanstalkd tube with other clients: its jobs are JSON bodies with no
        envelope, of this message class, or plain values if it is True.
        """
        name = units.name(name, "queue")
        queue = self._queues.get(name) or self._queues.setdefault(name, Queue(self.backend, name))
        if bare:
            if self.backend.signer:
                raise UsageError(
                    f"Bare bodies can't be signed. Use {name} from an app with no secret."
                )
            self.driver.use_bare_bodies(name, VALUE if bare is True else spec_of(bare).name)
        if (rate, max_running, order) == (UNSET, UNSET, UNSET):
            return queue
        starts, period, most, lifo = structs.astuple(queue.declared or Limits())
        if rate is not UNSET:
            starts, period = (None, None) if rate is None else units.parse_rate(rate)
        if max_running is not UNSET:
            most = None if max_running is None else units.whole(max_running, "max_running=")
        if order is not UNSET:
            if order not in ("fifo", "lifo"):
                raise UsageError(f"order= is {order!r}. Choose 'fifo' or 'lifo'.")
            lifo = order == "lifo" or None
        for feature, used in (("rate", starts), ("max_running", most), ("lifo", lifo)):
            if used:
                self.driver.require(feature)
        queue.declared = Limits(starts, period, most, lifo)
        return queue

    def declared(self) -> dict[str, Limits]:
        """The settings that this app gives its queues, by name."""
        return {q.name: q.declared for q in self._queues.values() if q.declared is not None}

    def schedule(
        self,
        message: Message,
        /,
        *,
        every: Duration | None = None,
        cron: str | None = None,
        tz: str | ZoneInfo = "UTC",
        name: str | None = None,
    ) -> Schedule:
        """Have a message sent once per tick, by whichever workers are up.

        Give either `every`, whose ticks are its multiples since 1970, or a `cron` expression in the
        time zone `tz`. Missed ticks collapse into one. The backend remembers the last tick under
        `name`, which by default is made of the message's type and the timing.
        """
        if cron is not None and every is None:
            timing: Every | Cron = Cron(cron, tz)
        elif every is not None and cron is None:
            if str(tz) != "UTC":
                raise UsageError("every= knows no time zone. Drop tz=, or use cron= with it.")
            timing = Every(every)
        else:
            raise UsageError("A schedule needs either every= or cron=. Give one of them.")
        self.driver.require("schedule")
        self.backend.packer.message(message, {})  # A bad one is refused now.
        return self.schedules.add(name, message, timing)

    def consumer(
        self, queues: str | Sequence[str] | None = None, concurrency: int | None = None
    ) -> "Consumer":
        """Make a consumer of these queues, or else of those that the handlers' messages name.

        `concurrency` is how many handlers run at once: by default 1 plain one and 20 async ones.
        """
        # Producers don't pay for importing all of this.
        from workline.consumer.consumer import Consumer
        from workline.consumer.plan import Plan, checked_concurrency, checked_queues

        for module in self._include:
            import_module(module)
        names, lanes = checked_queues(queues), checked_concurrency(concurrency)

        def plan() -> Plan:
            telemetry.flush_at_exit()
            schedules = list(self.schedules.values())
            handled = [handler.spec.queue for handler in self.registry.handlers.values()]
            queues = names or (handled and handled + self.more_queues)
            return Plan(self.backend, self.registry, self.declared(), schedules, queues, lanes)

        return Consumer(plan)

    def close(self) -> None:
        """Close this process's connections. The app opens new ones if it is used again."""
        for queue in list(self._queues.values()):
            queue.close()
        self.driver.close()

    def __repr__(self) -> str:
        return f"<App {self.namespace} on {self.driver.location}>"


def _open(url: str | Sequence[str] | None, namespace: str) -> Driver:
    if url is None:
        url = os.environ.get("WORKLINE_URL", "").strip() or DEFAULT_URL
    if isinstance(url, str) and url.split() and all("://" in each for each in url.split()):
        url = url.split()
    urls = [url] if isinstance(url, str) else url
    if not (isinstance(urls, list | tuple) and urls and all(isinstance(u, str) for u in urls)):
        raise UsageError("The backend's URL is not text. Give a string, or a list of one or more.")
    return open_driver(urls[0], namespace) if len(urls) == 1 else open_shards(urls, namespace)
